#include <algorithm>

#include "abi/capstan/nn/handles.h"
#include "abi/capstan/traced_function_handle.h"
#include "abi/frames.h"
#include "abi/name_lists.h"
#include "abi/tensorflow/graph/graph_handles.h"
#include "abi/tensors.h"
#include "capstan/saving.h"
#include "formats/tensorflow/message.h"
#include "model/model_layer.h"
#include "model/onnx/any_batch.h"
#include "model/onnx/cut.h"
#include "model/saved_model/graph_loader.h"
#include "model/storage.h"

using namespace capstan;
using namespace capstan::abi;

struct Capstan_Model {
  Ref<ModelLayer> layer;
};

struct Capstan_ModelFunction {
  Ref<const ModelFunction> function;
};

namespace {

Model& ModelOf(Capstan_Model* model) { return Require(model, "model").layer->model(); }

Capstan_Model* NewModelHandle(Ref<Model> model) {
  return new Capstan_Model{New<ModelLayer>(std::move(model))};
}

const ModelFunction& FunctionOf(Capstan_ModelFunction* function) {
  return *Require(function, "function").function;
}

std::optional<Names> OptionalNames(TFE_TensorHandle* names, const char* role) {
  return names != nullptr ? std::optional(RequireNames(names, role)) : std::nullopt;
}

std::optional<Names> SplitTags(const char* tags) {
  if (tags == nullptr) return std::nullopt;
  Names split(*tags != '\0' ? 1 : 0);
  for (const char letter : std::string_view(tags)) {
    letter == ',' ? void(split.emplace_back()) : split.back().push_back(letter);
  }
  return split;
}

TFE_TensorHandle* NamesOf(const Model::Functions& functions) {
  Names names;
  for (const auto& [name, function] : functions) names.push_back(name);
  return NamesToHandle(names);
}

// Null if there is no such input.
const TensorType* InputType(Capstan_ModelFunction* function, int index) {
  if (function == nullptr) return nullptr;
  const std::vector<TensorType>& types = function->function->first().input_types;
  return index >= 0 && index < std::ssize(types) ? &types[index] : nullptr;
}

}  // namespace

TF_Session* TF_LoadSessionFromSavedModel(const TF_SessionOptions* session_options,
                                         const TF_Buffer* /*run_options*/, const char* export_dir,
                                         const char* const* tags, int tags_len, TF_Graph* graph,
                                         TF_Buffer* meta_graph_def, TF_Status* status) {
  return Guard(status, [&] {
    Check(Require(graph, "graph").num_nodes() == 0, "the graph to load into must be empty");
    Names wanted;
    for (const char* tag : RequireArray(tags, tags_len, "tags")) {
      wanted.emplace_back(RequireText(tag, "a tag"));
    }
    const ModelFiles files(&Require(export_dir, "export_dir"), wanted);
    Ref<TF_Session> session = New<TF_Session>(graph);
    if (session_options != nullptr) session->timeout_ms = session_options->timeout_ms;
    LoadSession(files, *graph, *session);
    if (meta_graph_def != nullptr) FillBuffer(meta_graph_def, Serialize(files.meta()));
    return session.Detach();
  });
}

Capstan_Model* Capstan_LoadModel(const char* path, const char* tags, TF_Status* status) {
  return Guard(
      status, [&] { return NewModelHandle(Model::Load(&Require(path, "path"), SplitTags(tags))); });
}

Capstan_Model* Capstan_LoadModelFromBytes(const void* data, size_t num_bytes, const char* tags,
                                          TF_Status* status) {
  return Guard(status, [&] {
    return NewModelHandle(
        LoadModelFromBytes(RequireBytes(data, num_bytes, "data"), SplitTags(tags)));
  });
}

TFE_TensorHandle* Capstan_ModelValueNames(Capstan_Model* model, TF_Status* status) {
  return Guard(status, [&] { return NamesToHandle(onnx::ValueNamesOf(ModelOf(model))); });
}

Capstan_Model* Capstan_ModelWithOutputs(Capstan_Model* model, TFE_TensorHandle* names,
                                        TF_Status* status) {
  return Guard(status, [&] {
    return NewModelHandle(onnx::WithOutputs(ModelOf(model), RequireNames(names, "names")));
  });
}

Capstan_Model* Capstan_ModelWithInputShape(Capstan_Model* model, const char* input,
                                           const int64_t* dims, int num_dims, TF_Status* status) {
  return Guard(status, [&] {
    return NewModelHandle(onnx::WithInputShape(ModelOf(model), &Require(input, "input"),
                                               PartialShape(dims, num_dims)));
  });
}

Capstan_Model* Capstan_ModelWithAnyBatch(Capstan_Model* model, TF_Status* status) {
  return Guard(status, [&] { return NewModelHandle(onnx::WithAnyBatch(ModelOf(model))); });
}

Capstan_Model* Capstan_NewModel(TF_Status* status) {
  return Guard(status, [&] { return NewModelHandle(Model::Empty()); });
}

void Capstan_ModelAddVariable(Capstan_Model* model, const char* key, TFE_TensorHandle* variable,
                              TF_Status* status) {
  Guard(status, [&] {
    ModelOf(model).AddVariable(&Require(key, "key"), RequireTensor(variable, "variable"));
    model->layer->Refresh();
  });
}

void Capstan_ModelAddLayer(Capstan_Model* model, const char* key, Capstan_Layer* layer,
                           TF_Status* status) {
  Guard(status, [&] {
    const Ref<ModelLayer> held = Require(model, "model").layer;
    held->AddVariablesOf(&Require(key, "key"), *HeldLayer(layer));
  });
}

Capstan_Layer* Capstan_ModelAsLayer(Capstan_Model* model, TF_Status* status) {
  return Guard(status, [&] { return new Capstan_Layer{Require(model, "model").layer}; });
}

void Capstan_ModelAddFunction(Capstan_Model* model, const char* name, Capstan_Function* function,
                              TFE_TensorHandle* input_names, TFE_TensorHandle* output_names,
                              TF_Status* status) {
  Guard(status, [&] {
    ModelOf(model).AddFunction(&Require(name, "name"), *Require(function, "function").function,
                               OptionalNames(input_names, "input_names"),
                               OptionalNames(output_names, "output_names"));
    model->layer->Refresh();
  });
}

void Capstan_SaveModel(Capstan_Model* model, const char* path, TF_Status* status) {
  Guard(status, [&] { SaveModel(ModelOf(model), &Require(path, "path")); });
}

void Capstan_DeleteModel(Capstan_Model* model) { delete model; }

Capstan_TensorList* Capstan_ModelVariables(Capstan_Model* model, TF_Status* status) {
  return Guard(status, [&] { return new Capstan_TensorList{ModelOf(model).contents().variables}; });
}

TFE_TensorHandle* Capstan_ModelVariableKeys(Capstan_Model* model, TF_Status* status) {
  return Guard(status, [&] { return NamesToHandle(ModelOf(model).contents().keys); });
}

TFE_TensorHandle* Capstan_ModelGetVariable(Capstan_Model* model, const char* key,
                                           TF_Status* status) {
  return Guard(status, [&] { return ToHandle(ModelOf(model).GetVariable(&Require(key, "key"))); });
}

TFE_TensorHandle* Capstan_ModelSignatureNames(Capstan_Model* model, TF_Status* status) {
  return Guard(status, [&] { return NamesOf(ModelOf(model).contents().signatures); });
}

TFE_TensorHandle* Capstan_ModelFunctionNames(Capstan_Model* model, TF_Status* status) {
  return Guard(status, [&] { return NamesOf(ModelOf(model).contents().functions); });
}

Capstan_ModelFunction* Capstan_ModelGetSignature(Capstan_Model* model, const char* name,
                                                 TF_Status* status) {
  return Guard(status, [&] {
    return new Capstan_ModelFunction{ModelOf(model).GetSignature(&Require(name, "name"))};
  });
}

Capstan_ModelFunction* Capstan_ModelGetFunction(Capstan_Model* model, const char* name,
                                                TF_Status* status) {
  return Guard(status, [&] {
    return new Capstan_ModelFunction{ModelOf(model).GetFunction(&Require(name, "name"))};
  });
}

TFE_TensorHandle* Capstan_ModelFunctionInputNames(Capstan_ModelFunction* function,
                                                  TF_Status* status) {
  return Guard(status, [&] { return NamesToHandle(FunctionOf(function).first().input_names); });
}

TFE_TensorHandle* Capstan_ModelFunctionOutputNames(Capstan_ModelFunction* function,
                                                   TF_Status* status) {
  return Guard(status, [&] { return NamesToHandle(FunctionOf(function).first().output_names); });
}

TFE_TensorHandle* Capstan_ModelFunctionOutputNamesFor(Capstan_ModelFunction* function,
                                                      TFE_TensorHandle* input_names,
                                                      TFE_TensorHandle** inputs, int num_inputs,
                                                      TF_Status* status) {
  return Guard(status, [&] {
    return NamesToHandle(FunctionOf(function)
                             .For(OptionalNames(input_names, "input_names"),
                                  RequireTensors(inputs, num_inputs, "inputs"))
                             .output_names);
  });
}

TF_DataType Capstan_ModelFunctionInputType(Capstan_ModelFunction* function, int index) {
  const TensorType* type = InputType(function, index);
  return static_cast<TF_DataType>(type != nullptr ? type->dtype : DType::kInvalid);
}

int Capstan_ModelFunctionInputShape(Capstan_ModelFunction* function, int index, int64_t* dims,
                                    int max_dims) {
  const TensorType* type = InputType(function, index);
  if (type == nullptr) return -1;
  const int count = std::min(max_dims, type->shape.rank());
  if (dims != nullptr && count > 0) std::copy_n(type->shape.dims().begin(), count, dims);
  return type->shape.rank();
}

Capstan_TensorList* Capstan_ModelFunctionCall(Capstan_Frame* frame, Capstan_ModelFunction* function,
                                              TFE_TensorHandle* input_names,
                                              TFE_TensorHandle** inputs, int num_inputs,
                                              TF_Status* status) {
  return Guard(status, [&] {
    return new Capstan_TensorList{
        FunctionOf(function).Call(FrameOf(frame), OptionalNames(input_names, "input_names"),
                                  RequireTensors(inputs, num_inputs, "inputs"))};
  });
}

Capstan_ModelFunction* Capstan_ModelFunctionWithFlag(Capstan_ModelFunction* function,
                                                     const char* name, unsigned char value,
                                                     TF_Status* status) {
  return Guard(status, [&] {
    return new Capstan_ModelFunction{
        FunctionOf(function).WithFlag(&Require(name, "name"), value != 0)};
  });
}

void Capstan_DeleteModelFunction(Capstan_ModelFunction* function) { delete function; }
