#pragma once

#include "formats/files.h"
#include "formats/tensorflow/message.h"
#include "model/saved_model/graph_loader.h"
#include "runtime/call.h"

namespace capstan::testing {

// A session's answer, which comes from the graph and not from the object graph.
inline Tensor RunInSession(const std::string& path, const Tensors& inputs) {
  const ModelFiles files(path, Names{"serve"});
  const auto graph = New<DefGraph>();
  const auto session = New<Session>(graph);
  LoadSession(files, *graph, *session);
  const auto* found = FindEntry(files.meta().signature_def(), "serving_default");
  Check(found != nullptr && !found->outputs().empty(), "there is no default signature");
  const proto::SignatureDef& signature = *found;
  RunSpec spec{.fetches = {graph->OutputNamed(signature.outputs(0).value().name())}};
  for (const auto& input : signature.inputs()) {
    spec.feeds.push_back(graph->OutputNamed(input.value().name()));
  }
  return session->Run(spec, inputs)[0];
}

inline Tensor Serve(const Model& model, const Tensors& inputs) {
  const Tensors results = model.GetSignature("serving_default")->Call(CurrentFrame(), {}, inputs);
  Check(!results.empty(), "the default signature has no result");
  return results[0];
}

// A new model whose one function is `f`.
inline Ref<Model> ModelOf(const Program& f, const std::vector<TensorType>& signature,
                          const std::optional<Names>& inputs = {},
                          const std::optional<Names>& outputs = {}) {
  const auto function = New<TracedFunction>(CallbackOf(f), "f", false);
  function->SetSignature(signature);
  Ref<Model> model = Model::Empty();
  model->AddFunction("f", *function, inputs, outputs);
  return model;
}

inline void CopyModel(const std::string& from, const std::string& to) {
  for (const std::string& name : FilesUnder(from)) {
    SetContents(JoinPath(to, name), Contents(JoinPath(from, name)));
  }
}

}  // namespace capstan::testing
