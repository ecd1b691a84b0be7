#include "nn/optimizers/slots.h"

#include "nn/weights.h"
#include "runtime/call.h"

namespace capstan::nn {

std::vector<std::string> Slots::NamesFor(const Tensor& variable) const {
  std::vector<std::string> names = names_;
  if (Widens(Variable::Of(variable).dtype())) names.emplace_back("remainder");
  return names;
}

Tensors Slots::Find(const Tensor& variable) const {
  const std::lock_guard lock(mutex_);
  const auto found = by_id_.find(variable.id());
  return found != by_id_.end() ? found->second : Tensors();
}

Tensors Slots::FindOrMake(const Tensor& variable) {
  Tensors slots = Find(variable);
  if (!slots.empty() || names_.empty()) return slots;
  for (const std::string& name : NamesFor(variable)) {
    slots.push_back(
        NewVariable(name, InitialValueOf(slots.size(), variable), Variable::Role::kState));
  }
  Variable::Of(variable).AddObserver(weak_from_this());
  const std::lock_guard lock(mutex_);
  return by_id_.try_emplace(variable.id(), slots).first->second;
}

void Slots::Restart(const Tensor& variable) const {
  const Tensors slots = Find(variable);
  for (size_t i = 0; i < slots.size(); ++i) {
    Variable::Of(slots[i]).Assign(InitialValueOf(i, variable));
  }
}

Tensor Slots::InitialValueOf(size_t slot, const Tensor& variable) const {
  const Tensor value = Variable::Of(variable).Read();
  const DType dtype = Widens(value.dtype()) ? DType::kFloat32 : value.dtype();
  const bool is_remainder = slot == names_.size();
  if (initial_value_ == 0 || is_remainder) return Tensor::Zeros(dtype, value.shape());
  const FrameScope eager(EmptyFrame());
  return Call<"Fill">({ShapeOf(value, DType::kInt64), Scalar(initial_value_, dtype)});
}

void Slots::Forget(uint64_t variable_id) noexcept {
  decltype(by_id_)::node_type gone;  // Freed after the lock.
  const std::lock_guard lock(mutex_);
  gone = by_id_.extract(variable_id);
}

}  // namespace capstan::nn
