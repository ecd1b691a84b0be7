#pragma once

#include <functional>
#include <map>
#include <string>

#include "model/onnx/onnx_model.h"
#include "support/programs.h"

// The corpus of tests/onnx.

namespace capstan::testing {

struct OnnxCase {
  bool Has(const std::string& trait) const { return traits.contains(trait); }
  onnx::Document Read() const;
  Ref<onnx::OnnxModel> Load() const { return onnx::OnnxModel::From(Read()); }

  std::string name;  // family/name
  std::map<std::string, std::string> traits;
  std::string model;
  Tensors inputs;
  Tensors outputs;
};

// Runs `check` on each case that `applies`, and reports by name each one for which it throws.
void ForEachOnnxCase(const std::function<bool(const OnnxCase&)>& applies,
                     const std::function<void(const OnnxCase&)>& check);
// Throws, saying where they differ.
void RequireOutputs(const OnnxCase& c, const Tensors& got);

onnx::Document ReadOnnx(std::string bytes);
Tensors Serve(const Model& model, const Tensors& inputs);
// Translates a graph from the float32 "x" to "y", in the frame of each call.
Program ProgramOfNodes(std::vector<onnx::Node> nodes, std::vector<onnx::StoredTensor> stored = {});

}  // namespace capstan::testing
