#include "model/onnx/node_call.h"

#include <algorithm>

#include "model/onnx/scope.h"
#include "model/onnx/translator.h"

namespace capstan::onnx {
namespace {

using Kind = Attribute::Kind;

std::string InputName(const Step& step, size_t input) {
  const std::vector<std::string>& names = step.translator->inputs;
  const bool is_named = input + (step.translator->is_variadic ? 1 : 0) < names.size();
  return is_named ? "the input " + names[input] : fmt::format("input {}", input);
}

}  // namespace

int64_t NodeCall::opset() const { return step_.opset; }

size_t NodeCall::num_outputs() const { return step_.wanted.size(); }

bool NodeCall::wants(size_t output) const { return output < num_outputs() && step_.wanted[output]; }

const Value& NodeCall::value(size_t input) const {
  if (!has(input)) Fail(Code::kInvalidArgument, "{} is missing", InputName(step_, input));
  return inputs_[input];
}

Tensor NodeCall::Known(size_t input) const {
  const Value& given = value(input);
  const Tensor* known = given.stored().Known();
  if (known == nullptr) FailUntilRun(InputName(step_, input));
  const FrameScope eager(EmptyFrame());
  return given.WithStored(*known).tensor();
}

Dims NodeCall::KnownInts(size_t input) const {
  const DType dtype = value(input).dtype();
  if (!kInteger.Contains(dtype) && dtype != DType::kBool) {
    Fail(Code::kInvalidArgument, "{} must hold integers, got {}", InputName(step_, input), dtype);
  }
  return Known(input).ToInts();
}

const Attribute* NodeCall::Find(std::string_view name) const {
  return scope_.FindAttribute(*step_.node, name);
}

const Attribute* NodeCall::Find(std::string_view name, Kind kind, bool required) const {
  const Attribute* found = Find(name);
  Check(found != nullptr || !required, "the attribute '{}' is missing", name);
  Check(found == nullptr || found->kind == kind, "the attribute '{}' is of the wrong type", name);
  return found;
}

int64_t NodeCall::int_attr(std::string_view name, std::optional<int64_t> otherwise) const {
  const Attribute* found = Find(name, Kind::kInt, !otherwise);
  return found != nullptr ? found->ints[0] : *otherwise;
}

float NodeCall::float_attr(std::string_view name, std::optional<float> otherwise) const {
  const Attribute* found = Find(name, Kind::kFloat, !otherwise);
  return found != nullptr ? found->floats[0] : *otherwise;
}

std::string NodeCall::text_attr(std::string_view name, const char* otherwise) const {
  const Attribute* found = Find(name, Kind::kText, otherwise == nullptr);
  return found != nullptr ? found->texts[0] : otherwise;
}

std::string NodeCall::choice_attr(std::string_view name,
                                  std::initializer_list<std::string_view> choices) const {
  std::string chosen = has_attr(name) ? text_attr(name) : std::string(*choices.begin());
  if (std::ranges::count(choices, chosen) > 0) return chosen;
  std::string listed;
  for (const std::string_view choice : choices) listed.append(listed.empty() ? "" : ", ") += choice;
  Fail(Code::kInvalidArgument, "the attribute '{}' must be one of {}, got '{}'", name, listed,
       chosen);
}

ElementType NodeCall::type_attr(std::string_view name, std::optional<ElementType> otherwise) const {
  const Attribute* found = Find(name, Kind::kInt, !otherwise);
  if (found == nullptr) return *otherwise;
  Check(std::in_range<int32_t>(found->ints[0]), "the attribute '{}' is no element type", name);
  return static_cast<ElementType>(found->ints[0]);
}

Value NodeCall::tensor_attr(std::string_view name) const {
  return Value::Of(Find(name, Kind::kTensor, true)->tensors[0]);
}

Dims NodeCall::ints_attr(std::string_view name) const {
  const Attribute* found = Find(name, Kind::kInts, false);
  return found != nullptr ? found->ints : Dims();
}

std::vector<float> NodeCall::floats_attr(std::string_view name) const {
  const Attribute* found = Find(name, Kind::kFloats, false);
  return found != nullptr ? found->floats : std::vector<float>();
}

std::vector<std::string> NodeCall::texts_attr(std::string_view name) const {
  const Attribute* found = Find(name, Kind::kTexts, false);
  return found != nullptr ? found->texts : std::vector<std::string>();
}

const Graph& NodeCall::graph_attr(std::string_view name) const {
  return Find(name, Kind::kGraph, true)->graphs[0];
}

Values NodeCall::RunGraph(std::string_view name, Values arguments) const {
  const auto found = step_.subgraphs.find(&graph_attr(name));
  if (found == step_.subgraphs.end()) {
    Fail(Code::kUnimplemented, "the graph '{}' is passed to a function as an attribute", name);
  }
  return scope_.RunInside(*found->second, std::move(arguments));
}

}  // namespace capstan::onnx
