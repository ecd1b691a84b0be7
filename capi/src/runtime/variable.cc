#include "runtime/variable.h"

#include <algorithm>

#include "core/allocator.h"
#include "core/weight_epoch.h"

namespace capstan {

Variable::Variable(DType dtype, Shape shape, std::string name)
    : id_(NewId()),
      dtype_(dtype),
      declared_shape_(std::move(shape)),
      as_declared_(HandleType(DType::kResource, {dtype_, declared_shape_}).handle),
      name_(std::move(name)),
      role_(kInexact.Contains(dtype) ? Role::kWeight : Role::kState),
      trainable_(New<Setting>(role_ == Role::kWeight)) {}

Variable::~Variable() {
  for (const std::weak_ptr<Observer>& weak : observers_) {
    if (const std::shared_ptr<Observer> observer = weak.lock()) observer->Forget(id_);
  }
}

void Variable::set_trainable(bool trainable) {
  if (role_ == Role::kState) return;
  if (trainable) role_ = Role::kWeight;
  trainable_->Set(trainable ? 1 : 0);
}

void Variable::set_role(Role role) {
  if (!kInexact.Contains(dtype_)) return;
  role_ = role;
  if (role != Role::kWeight) trainable_->Set(0);
}

void Variable::AddObserver(std::weak_ptr<Observer> observer) {
  const std::lock_guard lock(mutex_);
  std::erase_if(observers_, [](const std::weak_ptr<Observer>& known) { return known.expired(); });
  observers_.push_back(std::move(observer));
}

Variable& Variable::Of(const Tensor& handle) {
  auto* variable = handle.As<Variable>();
  Check(variable != nullptr, "expected the handle of a variable, got {}{}",
        handle.symbol() != nullptr ? "a symbolic " : "", handle);
  return *variable;
}

Tensor Variable::NewHandle() { return Tensor::OfHandle(DType::kResource, this, id_); }

bool Variable::IsInitialized() const {
  const std::lock_guard lock(mutex_);
  return static_cast<bool>(value_);
}

void Variable::RequireValue() const {
  if (!value_) {
    Fail(Code::kFailedPrecondition,
         "variable '{}' ({}{}) has no value: it was never assigned, or it was destroyed", name_,
         dtype_, declared_shape_);
  }
}

Tensor Variable::Read() const {
  const std::lock_guard lock(mutex_);
  RequireValue();
  value_.MarkAsWeight();
  return value_.Alias();
}

void Variable::Assign(const Tensor& value) {
  Check(value.dtype() == dtype_, "cannot assign {} to variable '{}' of {}", value, name_, dtype_);
  Tensor replaced = value.Alias();
  const std::lock_guard lock(mutex_);
  std::swap(value_, replaced);
  AdvanceWeightEpoch();
}

bool Variable::Reset() {
  Tensor replaced;
  const std::lock_guard lock(mutex_);
  std::swap(value_, replaced);
  AdvanceWeightEpoch();
  return static_cast<bool>(replaced);
}

Ref<const HandleData> Variable::Describe() const {
  const std::lock_guard lock(mutex_);
  // A plain assignment may give it a shape other than the declared one.
  if (!value_ || declared_shape_.Covers(value_.shape())) return as_declared_;
  return HandleType(DType::kResource, {dtype_, value_.shape()}).handle;
}

VariableUpdate::VariableUpdate(TensorSpan handles) {
  for (const Tensor& handle : handles) variables_.push_back(&Variable::Of(handle));
  locked_ = variables_;
  std::ranges::sort(locked_, {}, &Variable::id_);
  locked_.resize(std::unique(locked_.begin(), locked_.end()) - locked_.begin());
  for (Variable* variable : locked_) variable->mutex_.lock();
  try {
    for (const Variable* variable : locked_) variable->RequireValue();
  } catch (...) {
    for (Variable* variable : locked_) variable->mutex_.unlock();
    throw;
  }
}

VariableUpdate::~VariableUpdate() {
  for (Variable* variable : locked_) variable->mutex_.unlock();
}

const Tensor& VariableUpdate::Writable(int i) {
  Tensor& value = variables_[i]->value_;
  if (!value.IsSoleHolder()) replaced_.push_back(std::exchange(value, value.Clone()));
  value.ForgetDerived();
  AdvanceWeightEpoch();
  return value;
}

}  // namespace capstan
