#include "model/model.h"

#include <algorithm>

#include "graph/calls.h"
#include "runtime/adapter.h"
#include "runtime/context.h"
#include "runtime/variable.h"

namespace capstan {
namespace {

using Overload = ModelFunction::Overload;

std::string Listed(const Names& names) {
  constexpr size_t kMostListed = 20;
  std::string text;
  for (size_t i = 0; i < std::min(names.size(), kMostListed); ++i) {
    text += (i > 0 ? ", " : "") + names[i];
  }
  return "(" + text + (names.size() > kMostListed ? ", ...)" : ")");
}

std::string Describe(const Overload& overload) {
  Names parameters;
  for (size_t i = 0; i < overload.input_names.size(); ++i) {
    const std::string& name = overload.input_names[i];
    const auto sparse = overload.sparse_shapes.find(name);
    parameters.push_back(sparse != overload.sparse_shapes.end()
                             ? fmt::format("{} = {}", name, sparse->second)
                             : fmt::format("{}: {}", name, overload.input_types[i]));
  }
  for (const auto& [name, value] : overload.constants) {
    parameters.push_back(fmt::format("{}={}", name, value));
  }
  return Listed(parameters);
}

// What the caller calls the overload's inputs. It may use TensorFlow's keywords for parts, and the
// names of parts where the model kept only those keywords: x, x_1 and so on.
Names AsCalled(const Overload& overload, const Names& given) {
  Names called = overload.input_names;
  for (size_t i = 0; i < overload.keywords.size(); ++i) {
    if (std::ranges::count(given, called[i]) == 0) called[i] = overload.keywords[i];
  }
  if (std::ranges::is_permutation(called, given)) return called;
  for (const auto& [name, layout] : ValuesNamedBy(given)) {
    const Names parts = PartNames(name, layout);
    const auto first = std::ranges::find(overload.input_names, name);
    const std::string stem = name.substr(0, name.rfind('_'));
    const auto is_kin = [&](const std::string& other) { return other.starts_with(stem); };
    if (overload.input_names.end() - first >= std::ssize(parts) &&
        std::all_of(first, first + std::ssize(parts), is_kin)) {
      std::ranges::copy(parts, called.begin() + (first - overload.input_names.begin()));
    }
  }
  return called;
}

bool FitsSparseShape(const Overload& overload, const std::string& name, const Tensor& input) {
  const auto wanted = overload.sparse_shapes.find(name);
  return wanted == overload.sparse_shapes.end() || input.Known() == nullptr ||
         wanted->second.IsCompatibleWith(input.Known()->ToInts());
}

// The inputs in the overload's order, or nothing if they do not fit it.
std::optional<Tensors> Arrange(const Overload& overload, const std::optional<Names>& names,
                               TensorSpan inputs) {
  if (inputs.size() != overload.input_types.size()) return std::nullopt;
  const Names called = names ? AsCalled(overload, *names) : Names();
  Tensors arranged;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const size_t at = names ? std::ranges::find(*names, called[i]) - names->begin() : i;
    const TensorType& type = overload.input_types[i];
    if (at == inputs.size() || inputs[at].dtype() != type.dtype ||
        !type.shape.IsCompatibleWith(inputs[at].shape()) ||
        !FitsSparseShape(overload, overload.input_names[i], inputs[at])) {
      return std::nullopt;
    }
    arranged.push_back(inputs[at]);
  }
  return arranged;
}

bool IsTracedWith(const Overload& overload, const std::string& flag, bool value) {
  const auto found = overload.constants.find(flag);
  return found != overload.constants.end() && found->second == (value ? "True" : "False");
}

// A batch size alone must not turn dropout on.
void RequireSameFlags(const std::string& function, const Overload& fitting, const Overload& usual) {
  for (const auto& [flag, value] : fitting.constants) {
    const auto found = usual.constants.find(flag);
    Check((value != "True" && value != "False") || found == usual.constants.end() ||
              found->second == value,
          "'{}' was traced for these inputs only with {}={}: ask for that flag if it is meant",
          function, flag, value);
  }
}

Ref<const ModelFunction> Lookup(const Model::Functions& functions, const std::string& name,
                                const char* kind) {
  if (const auto found = functions.find(name); found != functions.end()) return found->second;
  Names known;
  for (const auto& [other, function] : functions) known.push_back(other);
  Fail(Code::kNotFound, "the model has no {} '{}'; it has {}", kind, name, Listed(known));
}

[[noreturn]] void FailOnLoaded() {
  Fail(Code::kFailedPrecondition,
       "a loaded model cannot be added to: add a function that calls it to a new model");
}

}  // namespace

ModelFunction::ModelFunction(std::string name, std::vector<Overload> overloads)
    : name_(std::move(name)), overloads_(std::move(overloads)), bound_(overloads_.size()) {
  std::ranges::stable_sort(overloads_, {}, &Overload::surprises);
}

Ref<const ModelFunction::Bound> ModelFunction::Bind(size_t overload) const {
  const std::lock_guard lock(mutex_);
  if (!bound_[overload]) {
    const Trace::Closure closure = overloads_[overload].bind();
    const auto bound = New<Bound>();
    bound->call = PrepareCall(CallKind::kCall, {closure.function});
    bound->captures = closure.captures;
    bound_[overload] = bound;
  }
  return bound_[overload];
}

Tensors ModelFunction::Call(const Frame& frame, const std::optional<Names>& names,
                            TensorSpan inputs) const {
  const Overload& overload = For(names, inputs);
  Tensors arguments = Arrange(overload, names, inputs).value_or(Tensors());
  if (overload.run) return overload.run(frame, arguments);
  const Ref<const Bound> bound = Bind(&overload - overloads_.data());
  arguments.append(bound->captures);
  return ExecuteAdapted(frame, Context::Default(), *bound->call, arguments);
}

const Overload& ModelFunction::For(const std::optional<Names>& names, TensorSpan inputs) const {
  Check(!names || names->size() == inputs.size(), "'{}' was given {} names for {} inputs", name_,
        names ? names->size() : 0, inputs.size());
  for (size_t i = 0; i < overloads_.size(); ++i) {
    const Overload& overload = overloads_[i];
    if (!Arrange(overload, names, inputs)) continue;
    if (overload.surprises > first().surprises) RequireSameFlags(name_, overload, first());
    for (const Overload& rival : std::span(overloads_).subspan(i + 1)) {
      if (rival.surprises == overload.surprises && rival.constants != overload.constants &&
          Arrange(rival, names, inputs)) {
        Fail(Code::kInvalidArgument, "the inputs fit two traces of '{}': {} and {}", name_,
             Describe(overload), Describe(rival));
      }
    }
    return overload;
  }

  Names given;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Tensor* known = inputs[i].Known();
    if (names && first().sparse_shapes.contains((*names)[i]) && known != nullptr &&
        known->dtype() == DType::kInt64 && known->rank() == 1 && known->size() <= kMaxRank) {
      given.push_back(fmt::format("{} = {}", (*names)[i], known->ToInts()));
    } else {
      given.push_back((names ? (*names)[i] + ": " : "") + ToString(inputs[i]));
    }
  }
  std::string wanted;
  for (const Overload& overload : overloads_) {
    wanted += (wanted.empty() ? "" : " or ") + Describe(overload);
  }
  // Only an ONNX model has `run`.
  const bool fixes_batch = first().run && !inputs.empty() && !first().input_types.empty() &&
                           inputs[0].rank() > 1 && first().input_types[0].shape.rank() > 1 &&
                           !DimsAgree(first().input_types[0].shape[0], inputs[0].dim(0));
  Fail(Code::kInvalidArgument, "'{}' takes {}, got {}{}", name_, wanted, Listed(given),
       fixes_batch ? "; if the first axis is the batch, WithAnyBatch frees it" : "");
}

bool ModelFunction::HasFlag(const std::string& flag, bool value) const {
  return std::ranges::any_of(
      overloads_, [&](const Overload& overload) { return IsTracedWith(overload, flag, value); });
}

Ref<const ModelFunction> ModelFunction::WithFlag(const std::string& flag, bool value) const {
  std::vector<Overload> kept = overloads_;
  std::erase_if(kept,
                [&](const Overload& overload) { return !IsTracedWith(overload, flag, value); });
  if (kept.empty()) {
    Fail(Code::kNotFound, "'{}' was not traced with {}={}", name_, flag, value ? "True" : "False");
  }
  return New<ModelFunction>(name_, std::move(kept));
}

Model::Contents Model::contents() const {
  const std::lock_guard lock(mutex_);
  return contents_;
}

Tensor Model::GetVariable(const std::string& key_or_name) const {
  const std::lock_guard lock(mutex_);
  Names namesakes;
  Tensor named;
  for (size_t i = 0; i < contents_.keys.size(); ++i) {
    if (contents_.keys[i] == key_or_name) return contents_.variables[i];
    if (Variable::Of(contents_.variables[i]).name() != key_or_name) continue;
    namesakes.push_back(contents_.keys[i]);
    named = contents_.variables[i];
  }
  if (!named) {
    Fail(Code::kNotFound, "the model has no variable '{}'; its keys are {}", key_or_name,
         Listed(contents_.keys));
  }
  Check(namesakes.size() == 1, "several variables are named '{}'; their keys are {}", key_or_name,
        Listed(namesakes));
  return named;
}

Ref<const ModelFunction> Model::GetSignature(const std::string& name) const {
  const std::lock_guard lock(mutex_);
  return Lookup(contents_.signatures, name, "signature");
}

Ref<const ModelFunction> Model::GetFunction(const std::string& name) const {
  const std::lock_guard lock(mutex_);
  return Lookup(contents_.functions, name, "function");
}

void Model::AddVariable(const std::string& key, const Tensor& variable) {
  AddVariables({key}, {&variable, 1}, false);
}

void Model::AddVariables(const Names& /*keys*/, TensorSpan /*variables*/, bool /*may_be_shared*/) {
  FailOnLoaded();
}

void Model::AddFunction(const std::string& /*name*/, TracedFunction& /*function*/,
                        const std::optional<Names>& /*input_names*/,
                        const std::optional<Names>& /*output_names*/) {
  FailOnLoaded();
}

}  // namespace capstan
