// What a loaded ONNX model is saved as.

#include <algorithm>
#include <set>

#include "formats/tensorflow/model_files.h"
#include "model/onnx/onnx_model.h"

namespace capstan::onnx {
namespace {

// Each character that is not `allowed` becomes an underscore, and a repeat gets a number.
Names Respelled(const Names& names, bool (*allowed)(unsigned char), std::set<std::string> taken) {
  Names respelled;
  for (std::string stem : names) {
    std::ranges::replace_if(stem, std::not_fn(allowed), '_');
    std::string name = stem;
    for (size_t n = respelled.size(); !taken.insert(name).second; ++n) {
      name = fmt::format("{}_{}", stem, n);
    }
    respelled.push_back(name);
  }
  return respelled;
}

// TensorFlow makes each one a parameter of a Python function.
Names AsParameters(Names inputs) {
  for (std::string& name : inputs) {
    if (name.empty() || (name[0] >= '0' && name[0] <= '9')) name.insert(0, "input_");
  }
  const auto allowed = [](unsigned char c) { return c < 128 && std::isalnum(c) != 0; };
  return Respelled(inputs, allowed, {"self", "in", "is", "lambda", "class"});
}

// In a key, a slash leads to a part of an object.
Names AsKeys(const Names& variables) {
  return Respelled(variables, [](unsigned char c) { return c != '/'; },
                   {"", "signatures", kInitSignature, kDefaultSignature});
}

}  // namespace

Document OnnxModel::DocumentToSave() const {
  Document document = runnable_->document();
  std::vector<ValueInfo>& outputs = document.graph.outputs;
  const auto is_typed = [](const ValueInfo& info) {
    return !info.stated_type.empty() || info.type != ElementType::kUndefined;
  };
  if (std::ranges::all_of(outputs, is_typed)) return document;
  const Trace::Closure closure =
      New<TracedFunction>(runnable_, kDefaultSignature, false)
          ->ClosureFor(EmptyFrame(), GetSignature(kDefaultSignature)->first().input_types);
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (is_typed(outputs[i])) continue;
    const TensorType type = closure.function->result(static_cast<int>(i)).type();
    outputs[i].type = ElementTypeOf(type.dtype);
    outputs[i].shape = type.shape;
  }
  return document;
}

void OnnxModel::Save(const std::string& directory) const {
  const ModelFunction::Overload& signature = GetSignature(kDefaultSignature)->first();
  const auto function = New<TracedFunction>(runnable_, kDefaultSignature, false);
  function->SetSignature(signature.input_types);
  const Ref<Model> twin = Model::Empty();
  const Contents own = contents();
  twin->AddVariables(AsKeys(own.keys), own.variables, false);
  twin->AddFunction(kDefaultSignature, *function, AsParameters(signature.input_names),
                    signature.output_names);
  twin->Save(directory);
}

}  // namespace capstan::onnx
