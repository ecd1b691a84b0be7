// Each target reads its input, and then uses whatever it got.

#include <sys/stat.h>

#include <algorithm>
#include <cstdio>
#include <memory>

#include "abi/boundary.h"
#include "autodiff/tape.h"
#include "capstan/capstan.h"
#include "compiler/run.h"
#include "formats/files/crc32c.h"
#include "formats/onnx/model_file.h"
#include "formats/tensorflow/checkpoint/bundle.h"
#include "formats/tensorflow/checkpoint/table.h"
#include "formats/tensorflow/functions/function_library.h"
#include "formats/tensorflow/message.h"
#include "model/model.h"
#include "model/onnx/value.h"
#include "proto/graph.pb.h"
#include "runtime/call.h"
#include "runtime/context.h"
#include "runtime/table/op_context.h"
#include "runtime/variable.h"
#include "targets.h"

namespace capstan::fuzz {
namespace {

template <typename T>
auto Owned(T* object, void (*release)(T*)) {
  return std::unique_ptr<T, void (*)(T*)>(object, release);
}

void DeleteSession(TF_Session* session) { TF_DeleteSession(session, nullptr); }

bool Succeeded(const TF_Status& status) {
  ExpectRefusal(static_cast<int>(status.code), status.message);
  return status.code == Code::kOk;
}

// A plausible value of that type.
Tensor Example(const TensorType& type) {
  if (const TensorType* held = type.held(); held != nullptr && type.dtype == DType::kResource) {
    const Tensor value = Example(*held);
    const auto variable = New<Variable>(value.dtype(), value.shape());
    variable->Assign(value);
    return variable->NewHandle();
  }
  Dims dims = type.shape.dims();
  std::ranges::replace(dims, kUnknownDim, 2);
  if (!kPlain.Contains(type.dtype)) return Tensor::Allocate(type.dtype, dims);
  const Tensor ones = Tensor::Allocate(DType::kInt8, dims);
  std::ranges::fill(ones.elements<int8_t>(), 1);
  return Converted(ones, type.dtype);
}

// Feeds every placeholder, and fetches and differentiates the first few loose ends.
void UseGraph(TF_Graph* graph, TF_Session* session) {
  TF_Status status;
  std::vector<TF_Output> feeds;
  std::vector<TF_Tensor*> values;
  std::vector<std::shared_ptr<TF_Tensor>> owners;
  std::vector<TF_Output> ends;
  size_t position = 0;
  while (TF_Operation* node = TF_GraphNextOperation(graph, &position)) {
    const TF_Output output = {node, 0};
    if (TF_OperationNumOutputs(node) == 0) continue;
    if (std::string_view(TF_OperationOpType(node)) == "Placeholder") {
      const auto symbolic =
          Owned(Capstan_GraphTensor(graph, output, &status), TFE_DeleteTensorHandle);
      if (!Succeeded(status)) continue;
      TFE_TensorHandle* const handle = symbolic.get();
      const auto value =
          Owned(abi::ToHandle(Example(abi::Borrow(handle).type())), TFE_DeleteTensorHandle);
      feeds.push_back(output);
      values.push_back(TFE_TensorHandleResolve(value.get(), &status));
      owners.emplace_back(values.back(), TF_DeleteTensor);
    } else if (ends.size() < 3 && TF_OperationNumInputs(node) > 0 &&
               TF_OperationOutputNumConsumers(output) == 0) {
      ends.push_back(output);
    }
  }
  const auto run = [&](TF_Output fetch) {
    TF_Tensor* result = nullptr;
    TF_SessionRun(session, nullptr, feeds.data(), values.data(), static_cast<int>(feeds.size()),
                  &fetch, &result, 1, nullptr, 0, nullptr, &status);
    TF_DeleteTensor(result);
    return Succeeded(status);
  };
  for (TF_Output end : ends) {
    if (run(end)) run(end);  // The second run prepares weights.
    TF_Output gradient = {};
    if (feeds.empty()) continue;
    TF_AddGradients(graph, &end, 1, feeds.data(), 1, nullptr, &status, &gradient);
    if (Succeeded(status)) run(gradient);
  }
  TF_GraphToGraphDef(graph, Owned(TF_NewBuffer(), TF_DeleteBuffer).get(), &status);
  Succeeded(status);
}

void Write(const std::string& path, std::string_view bytes) {
  std::FILE* const file = std::fopen(path.c_str(), "we");
  if (file == nullptr) ReportFinding("cannot write " + path);
  std::fwrite(bytes.data(), 1, bytes.size(), file);
  std::fclose(file);
}

// A checkpoint is given as {1: repeated {1: key, 2: value}, 2: repeated shard, 3: index}. With no
// index, one is made from the entries with right checksums, so that edits get past those.
void WriteCheckpoint(const std::string& prefix, std::string_view input) {
  std::vector<std::string> shards = FieldsOf(input, 2);
  shards.resize(std::min<size_t>(shards.size(), 4));
  const int num_shards = static_cast<int>(shards.size());
  for (int i = 0; i < num_shards; ++i) Write(DataFileOf(prefix, i, num_shards), shards[i]);
  Table table;
  for (const std::string& row : FieldsOf(input, 1)) {
    const std::vector<std::string> key = FieldsOf(row, 1);
    std::string& value = table[key.empty() ? "" : key[0]];
    for (const std::string& given : FieldsOf(row, 2)) value = given;
    proto::BundleEntryProto entry;
    if (key.empty() || key[0].empty() || !TryParseMessage(value, entry)) continue;
    if (entry.shard_id() < 0 || entry.shard_id() >= num_shards) continue;
    const std::string_view shard = shards[entry.shard_id()];
    if (entry.dtype() == proto::DT_STRING || size_t(entry.offset()) > shard.size()) continue;
    entry.set_crc32c(MaskCrc(Crc32c(shard.substr(entry.offset(), entry.size()))));
    value = Serialize(entry);
  }
  const std::vector<std::string> index = FieldsOf(input, 3);
  Write(IndexFileOf(prefix), index.empty() ? EncodeTable(table) : index[0]);
}

// Calls `use` with each name in a string tensor, which it deletes.
template <typename Use>
void ForEachName(TFE_TensorHandle* names, int64_t most, const Use& use) {
  const auto owner = Owned(names, TFE_DeleteTensorHandle);
  for (int64_t i = 0; names != nullptr && i < std::min(abi::Borrow(names).size(), most); ++i) {
    const auto name = Owned(Capstan_ReadString(names, i, nullptr), TF_DeleteBuffer);
    if (name) use(std::string(static_cast<const char*>(name->data), name->length).c_str());
  }
}

void CallWithExamples(Capstan_ModelFunction* function) {
  const auto owner = Owned(function, Capstan_DeleteModelFunction);
  Tensors inputs;
  for (int i = 0; Capstan_ModelFunctionInputType(function, i) != 0; ++i) {
    Dims dims(kMaxRank, 0);
    dims.resize(std::max(Capstan_ModelFunctionInputShape(function, i, dims.data(), kMaxRank), 0));
    inputs.push_back(Example({DTypeFromCode(Capstan_ModelFunctionInputType(function, i)), dims}));
  }
  TF_Status status;
  Capstan_DeleteTensorList(Capstan_ModelFunctionCall(
      nullptr, function, nullptr, reinterpret_cast<TFE_TensorHandle**>(inputs.data()),
      static_cast<int>(inputs.size()), &status));
  Succeeded(status);
}

}  // namespace

void ReadGraph(std::string_view input) {
  TF_Status status;
  const auto graph = Owned(TF_NewGraph(), TF_DeleteGraph);
  const auto options = Owned(TF_NewImportGraphDefOptions(), TF_DeleteImportGraphDefOptions);
  const TF_Buffer bytes = {input.data(), input.size(), nullptr};
  TF_GraphImportGraphDef(graph.get(), &bytes, options.get(), &status);
  if (!Succeeded(status)) return;
  const auto settings = Owned(TF_NewSessionOptions(), TF_DeleteSessionOptions);
  UseGraph(graph.get(),
           Owned(TF_NewSession(graph.get(), settings.get(), &status), DeleteSession).get());
}

// The input is a FunctionDefLibrary, whose last function is run.
void ReadFunctions(std::string_view input) {
  proto::FunctionDefLibrary defs;
  ParseMessage(input, defs);
  if (defs.function().empty()) return;
  const proto::FunctionDef& last = *defs.function().rbegin();
  TF_Status status;
  const std::string bytes = Serialize(last);
  TF_DeleteFunction(TF_FunctionImportFunctionDef(bytes.data(), bytes.size(), &status));
  Succeeded(status);

  const auto library = std::make_shared<FunctionLibrary>();
  library->Add(defs);
  const Ref<const Function> function = library->Get(last.signature().name());
  Tensors arguments;
  for (int i = 0; i < function->num_arguments(); ++i) {
    arguments.push_back(Example(function->value(i).type()));
  }
  // The second run prepares weights.
  for (int run = 0; run < 2; ++run)
    RunFunction(*function, EmptyFrame(), Context::Default(), arguments);
  const auto tape = New<Tape>();
  const Frame frame = tape->Start(EmptyFrame());
  for (const Tensor& argument : arguments) tape->Watch(argument);
  const Tensors results = RunFunction(*function, frame, Context::Default(), arguments);
  tape->Differentiate({results, arguments});
}

void ReadCheckpoint(std::string_view input) {
  const std::string prefix = ScratchDirectory() + "/model";
  WriteCheckpoint(prefix, input);
  const BundleReader reader(prefix);
  for (const std::string& key : reader.Keys()) {
    TF_Status status;
    abi::Guard(&status, [&] { reader.Read(key); });
    Succeeded(status);
    abi::Guard(&status, [&] { reader.Verify(key); });
    Succeeded(status);
  }
}

// The input is {1: saved_model.pb, 2: checkpoint}.
void ReadModel(std::string_view input) {
  const std::string& directory = ScratchDirectory();
  for (const std::string& bytes : FieldsOf(input, 1)) Write(directory + "/saved_model.pb", bytes);
  for (const std::string& checkpoint : FieldsOf(input, 2)) {
    mkdir((directory + "/variables").c_str(), 0700);
    WriteCheckpoint(directory + "/variables/variables", checkpoint);
  }
  TF_Status status;
  if (input.size() % 4 == 0) {
    const auto graph = Owned(TF_NewGraph(), TF_DeleteGraph);
    const auto settings = Owned(TF_NewSessionOptions(), TF_DeleteSessionOptions);
    const char* const tag = "serve";
    const auto session =
        Owned(TF_LoadSessionFromSavedModel(settings.get(), nullptr, directory.c_str(), &tag, 1,
                                           graph.get(), nullptr, &status),
              DeleteSession);
    if (Succeeded(status)) UseGraph(graph.get(), session.get());
    return;
  }
  const auto model =
      Owned(Capstan_LoadModel(directory.c_str(), nullptr, &status), Capstan_DeleteModel);
  if (!Succeeded(status)) return;
  ForEachName(Capstan_ModelSignatureNames(model.get(), nullptr), 3, [&](const char* name) {
    CallWithExamples(Capstan_ModelGetSignature(model.get(), name, &status));
  });
  ForEachName(Capstan_ModelFunctionNames(model.get(), nullptr), 3, [&](const char* name) {
    CallWithExamples(Capstan_ModelGetFunction(model.get(), name, &status));
  });
}

// The input is {1: the model, 2: a model whose initializers named "input" are its inputs}. The
// second is also there as external data.
void ReadOnnx(std::string_view input) {
  const std::string path = ScratchDirectory() + "/model.onnx";
  for (const std::string& bytes : FieldsOf(input, 1)) Write(path, bytes);
  for (const std::string& bytes : FieldsOf(input, 2)) Write(path + ".data", bytes);
  const Ref<Model> model = Model::Load(path);
  const onnx::Document data = onnx::ReadModelFile(path + ".data");
  Tensors inputs;
  for (const onnx::StoredTensor& stored : data.graph.initializers) {
    if (stored.name == "input") inputs.push_back(onnx::Value::Of(stored).tensor());
  }
  const Ref<const ModelFunction> signature = model->GetSignature(kDefaultSignature);
  // The second run prepares weights.
  for (int run = 0; run < 2; ++run) signature->Call(EmptyFrame(), std::nullopt, inputs);
  const auto tape = New<Tape>();
  const Frame frame = tape->Start(EmptyFrame());
  for (const Tensor& x : inputs) {
    if (kFloating.Contains(x.dtype())) tape->Watch(x);
  }
  tape->Differentiate({signature->Call(frame, std::nullopt, inputs), inputs});
}

}  // namespace capstan::fuzz
