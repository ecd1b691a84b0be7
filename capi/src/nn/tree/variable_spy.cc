#include "nn/tree/variable_spy.h"

#include <algorithm>

#include "runtime/variable.h"

namespace capstan::nn {
namespace {

thread_local const VariableSpy::Reader* innermost_reader = nullptr;

}  // namespace

VariableSpy::Reader::Reader(const Layer& layer)
    : layer_(layer), outer_(std::exchange(innermost_reader, this)) {}

VariableSpy::Reader::~Reader() { innermost_reader = outer_; }

bool VariableSpy::IsIn(const Frame& frame) {
  return std::ranges::any_of(frame.tapes, [](const Ref<Recorder>& tape) {
    return !tape->closed() && dynamic_cast<const VariableSpy*>(tape.get()) != nullptr;
  });
}

std::vector<Layer::Use> VariableSpy::Finish() {
  const std::lock_guard lock(mutex_);
  finished_ = true;
  return std::move(uses_);
}

void VariableSpy::Record(const Op& /*op*/, TensorSpan inputs, TensorSpan outputs) {
  if (outputs.empty()) return;
  for (const Tensor& input : inputs) {
    const auto* variable = input.dtype() == DType::kResource ? input.As<Variable>() : nullptr;
    if (variable == nullptr || variable->role() != Variable::Role::kWeight) continue;
    const std::lock_guard lock(mutex_);
    if (finished_ || !seen_.insert(input.id()).second) continue;
    std::string place = variable->name().empty() ? "a variable" : "'" + variable->name() + "'";
    if (const Reader* reader = innermost_reader) {
      place += " in " + reader->layer_.name();
      if (reader->outer_ != nullptr) place += ", called by " + reader->outer_->layer_.name();
    }
    uses_.push_back({input, std::move(place)});
  }
}

}  // namespace capstan::nn
