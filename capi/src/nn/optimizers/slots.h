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
  explicit Slots(std::vector<std::string> names) : names_(std::move(names)) {}

  const std::vector<std::string>& names() const { return names_; }
  // Empty if it has none yet.
  Tensors Find(const Tensor& variable) const;
  // They start as zeros of the variable's type.
  Tensors FindOrMake(const Tensor& variable);

  void Forget(uint64_t variable_id) noexcept override;

 private:
  const std::vector<std::string> names_;
  mutable std::mutex mutex_;
  std::unordered_map<uint64_t, Tensors> by_id_;
};

}  // namespace capstan::nn
