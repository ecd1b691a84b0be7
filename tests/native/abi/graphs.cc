#include "abi/graphs.h"

#include <atomic>

#include "formats/tensorflow/message.h"
#include "proto/graph.pb.h"

namespace capstan::testing {
namespace {

template <typename Message>
std::string FromText(std::string_view text) {
  Message message;
  ParseTextMessage(text, message);
  return Serialize(message);
}

}  // namespace

TF_Output Builder::Add(const std::string& type, const Outputs& inputs, const SetAttrs& attrs,
                       TF_Status* status) const {
  static std::atomic<int> count = 0;
  const size_t equals = type.find('=');
  const std::string name =
      equals == std::string::npos ? type + std::to_string(++count) : type.substr(0, equals);
  TF_OperationDescription* description =
      TF_NewOperation(graph_, type.substr(equals + 1).c_str(), name.c_str());
  for (const TF_Output input : inputs) TF_AddInput(description, input);
  if (attrs) attrs(description);
  return {TF_FinishOperation(description, status), 0};
}

TF_Output Builder::Input(const std::string& name, TF_DataType dtype) const {
  return Add(name + "=Placeholder", {}, [&](auto* node) { TF_SetAttrType(node, "dtype", dtype); });
}

TF_Output Builder::Constant(TF_Tensor* value) const {
  return Add("Const", {}, [&](auto* node) {
    TF_SetAttrType(node, "dtype", TF_TensorType(value));
    TF_SetAttrTensor(node, "value", value, Ok());
  });
}

TF_Output Builder::Gradient(TF_Output y, TF_Output x, TF_Status* status) const {
  TF_Output gradient = {};
  TF_AddGradients(graph_, &y, 1, &x, 1, nullptr, status, &gradient);
  return gradient;
}

GraphFunction Builder::ToFunction(const char* name, const Outputs& inputs,
                                  const Outputs& outputs) const {
  return TF_GraphToFunction(graph_, name, 0, -1, nullptr, static_cast<int>(inputs.size()),
                            inputs.data(), static_cast<int>(outputs.size()), outputs.data(),
                            nullptr, nullptr, nullptr, Ok());
}

std::string Builder::Export() const {
  const Buffer bytes = TF_NewBuffer();
  TF_GraphToGraphDef(graph_, bytes, Ok());
  return std::string(BytesOf(bytes));
}

void Builder::Import(std::string_view bytes, TF_Status* status) const {
  const TF_Buffer buffer = {bytes.data(), bytes.size(), nullptr};
  TF_GraphImportGraphDef(graph_, &buffer, ImportSettings(TF_NewImportGraphDefOptions()), status);
}

Floats TestGraph::Run(const Outputs& fetches, const Feeds& feeds, TF_Status* status) const {
  Outputs inputs;
  std::vector<TF_Tensor*> values;
  for (const auto& [input, value] : feeds) {
    inputs.push_back(input);
    values.push_back(value);
  }
  std::vector<TF_Tensor*> results(fetches.size());
  TF_SessionRun(session.get(), nullptr, inputs.data(), values.data(),
                static_cast<int>(inputs.size()), fetches.data(), results.data(),
                static_cast<int>(fetches.size()), nullptr, 0, nullptr, status);
  const std::vector<HostTensor> owned(results.begin(), results.end());
  return owned.empty() || results[0] == nullptr ? Floats() : FloatsOf(results[0]);
}

std::string GraphDefOf(std::string_view text) { return FromText<proto::GraphDef>(text); }

std::string FunctionDefOf(std::string_view text) { return FromText<proto::FunctionDef>(text); }

}  // namespace capstan::testing
