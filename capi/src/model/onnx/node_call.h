#pragma once

#include <optional>
#include <string>
#include <vector>

#include "model/onnx/value.h"

namespace capstan::onnx {

struct Step;
class Scope;

// A node and its inputs, as its translator sees them. Nothing in a node can be trusted, so each of
// these fails, with the name, for an input or attribute that is missing or of the wrong kind.
class NodeCall {
 public:
  NodeCall(const Step& step, const Scope& scope, Values inputs)
      : step_(step), scope_(scope), inputs_(std::move(inputs)) {}

  // The same node and attributes, on other inputs.
  NodeCall WithInputs(Values inputs) const { return {step_, scope_, std::move(inputs)}; }

  // The version of the node's domain.
  int64_t opset() const;
  size_t num_outputs() const;
  // Whether anything uses that output.
  bool wants(size_t output) const;

  // Those that were left out are absent.
  const Values& values() const { return inputs_; }
  bool has(size_t input) const { return input < inputs_.size() && inputs_[input]; }
  const Value& value(size_t input) const;
  Tensor input(size_t input) const { return value(input).tensor(); }
  // Absent if it was left out.
  Tensor optional(size_t i) const { return has(i) ? input(i) : Tensor(); }
  // Fails as FailUntilRun does unless the input's elements are known now.
  Tensor Known(size_t input) const;
  Dims KnownInts(size_t input) const;

  bool has_attr(std::string_view name) const { return Find(name) != nullptr; }
  // With no `otherwise`, the attribute is required.
  int64_t int_attr(std::string_view name, std::optional<int64_t> otherwise = {}) const;
  bool flag(std::string_view name, bool otherwise = false) const {
    return int_attr(name, otherwise ? 1 : 0) != 0;
  }
  float float_attr(std::string_view name, std::optional<float> otherwise = {}) const;
  std::string text_attr(std::string_view name, const char* otherwise = nullptr) const;
  // The same, and it must be one of `choices`. The first is the default.
  std::string choice_attr(std::string_view name,
                          std::initializer_list<std::string_view> choices) const;
  ElementType type_attr(std::string_view name, std::optional<ElementType> otherwise = {}) const;
  Value tensor_attr(std::string_view name) const;
  // These are empty if there is no such attribute.
  Dims ints_attr(std::string_view name) const;
  std::vector<float> floats_attr(std::string_view name) const;
  std::vector<std::string> texts_attr(std::string_view name) const;

  const Graph& graph_attr(std::string_view name) const;
  // Translates that subgraph in the current frame. It sees the values around the node.
  Values RunGraph(std::string_view name, Values arguments) const;

 private:
  const Attribute* Find(std::string_view name) const;
  // Null only if it is not there and not `required`.
  const Attribute* Find(std::string_view name, Attribute::Kind kind, bool required) const;

  const Step& step_;
  const Scope& scope_;
  Values inputs_;
};

}  // namespace capstan::onnx
