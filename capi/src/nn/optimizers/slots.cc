#include "nn/optimizers/slots.h"

#include "nn/weights.h"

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
  const Tensor value = Variable::Of(variable).Read();
  const DType dtype = Widens(value.dtype()) ? DType::kFloat32 : value.dtype();
  for (const std::string& name : NamesFor(variable)) {
    slots.push_back(NewVariable(name, Tensor::Zeros(dtype, value.shape()), Variable::Role::kState));
  }
  Variable::Of(variable).AddObserver(weak_from_this());
  const std::lock_guard lock(mutex_);
  return by_id_.try_emplace(variable.id(), slots).first->second;
}

void Slots::Forget(uint64_t variable_id) noexcept {
  decltype(by_id_)::node_type gone;  // Freed after the lock.
  const std::lock_guard lock(mutex_);
  gone = by_id_.extract(variable_id);
}

}  // namespace capstan::nn
