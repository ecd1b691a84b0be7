#pragma once

#include "model/model.h"

// New models that are an ONNX model with other ends, and share its variables. These fail with
// kFailedPrecondition for a model of another format.

namespace capstan::onnx {

class Runnable;
struct Graph;

const Runnable& RunnableOf(const Model& model);

// Those that can be outputs: the inputs, and then what each node makes, in the file's order.
Names ValueNamesOf(const Model& model);

// It has only the nodes, weights and inputs that these values need.
Ref<Model> WithOutputs(const Model& model, const Names& outputs);

// For a file that fixes a length, such as its batch size. The graph must really allow the new
// shape: one that has the old length written into a Reshape fails when it is called.
Ref<Model> WithInputShape(const Model& model, const std::string& input, const Shape& shape);
// The same change, in a graph that has this input.
void SetInputShape(Graph& graph, const std::string& input, const Shape& shape);

}  // namespace capstan::onnx
