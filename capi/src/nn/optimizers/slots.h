#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>
#include <vector>

#include "runtime/variable.h"

namespace capstan::nn {

// What an optimizer keeps for each variable, for as long as that variable lives. Make it with
// std::make_shared. Safe on any thread.
class Slots final : public Variable::Observer, public std::enable_shared_from_this<Slots> {
 public:
  Slots(std::vector<std::string> names, double initial_value, bool widens)
      : names_(std::move(names)), initial_value_(initial_value), widens_(widens) {}

  // If so, the slots are float32, and a last one holds what rounding has kept out of the variable.
  bool Widens(DType dtype) const {
    return widens_ && (dtype == DType::kFloat16 || dtype == DType::kBFloat16);
  }
  std::vector<std::string> NamesFor(const Tensor& variable) const;
  // Empty if it has none yet.
  Tensors Find(const Tensor& variable) const;
  // They have the variable's shape.
  Tensors FindOrMake(const Tensor& variable);
  // Gives the variable's slots, if it has any, the values that they started with.
  void Restart(const Tensor& variable) const;

  void Forget(uint64_t variable_id) noexcept override;

 private:
  Tensor InitialValueOf(size_t slot, const Tensor& variable) const;

  const std::vector<std::string> names_;
  const double initial_value_;
  const bool widens_;
  mutable std::mutex mutex_;
  std::unordered_map<uint64_t, Tensors> by_id_;
};

}  // namespace capstan::nn
