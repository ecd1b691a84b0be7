#pragma once

#include <mutex>
#include <string>
#include <unordered_map>

#include "nn/optimizers/clipping.h"
#include "nn/optimizers/gradient_checks.h"
#include "nn/optimizers/schedule.h"
#include "nn/optimizers/slots.h"
#include "nn/optimizers/update_method.h"

namespace capstan::nn {

// See capstan/optimizer.h. Threads may share one.
class Optimizer final : public Object {
 public:
  // `description` names the method and its settings.
  Optimizer(std::string description, UpdateMethod method, double learning_rate);

  // In the current frame. `row_indices` may be empty; it and `gradients` may have absent items.
  void Apply(TensorSpan variables, TensorSpan gradients, TensorSpan row_indices = {});

  const std::string& description() const { return description_; }
  // The schedule and the clipping.
  std::string RecipeText() const;
  double learning_rate() const;
  void set_learning_rate(double learning_rate);
  double ScheduledRate() const;
  int64_t iterations() const;
  void SetClipping(Clipping clipping, double limit);
  void SetSchedule(std::string_view kind, std::string_view arguments = "");

  // The variables that hold the step count and the rate. Checkpoints know them by their names.
  Tensors Counters() const { return {iterations_, learning_rate_}; }
  const Slots& slots() const { return *slots_; }
  // Made now if need be.
  Tensors SlotsOf(const Tensor& variable);

 private:
  friend class DistributedSteps;

  // What a trace builds in.
  struct Recipe {
    Clipping clipping = Clipping::kNone;
    Schedule schedule;
    std::string schedule_text;
  };
  // An op that changes variables, and cannot fail.
  struct Write {
    const Op* op;
    Tensors inputs;
  };

  void ApplyLocally(TensorSpan variables, TensorSpan gradients, TensorSpan row_indices);
  std::vector<Write> BuiltInWrites(std::span<const Target> targets, const Tensor& exact_rate,
                                   const Tensor& step);
  std::vector<Write> HostWrites(TensorSpan variables, std::span<const Target> targets,
                                const Tensor& exact_rate, const Tensor& step);
  Recipe recipe() const;
  void NoteRecipe();

  const std::string description_;
  const UpdateMethod method_;
  const Tensor iterations_;
  const Tensor learning_rate_;
  const Tensor clipping_limit_;
  const std::shared_ptr<Slots> slots_;
  const Ref<Setting> recipe_hash_ = New<Setting>(0);
  mutable std::mutex mutex_;
  Recipe recipe_;
  // The variables that all ranks share, from each one's id to the number that they know it by.
  std::unordered_map<uint64_t, size_t> distributed_;
  bool traced_alone_ = false;  // Whether a step was traced while there were none.
};

// As in NewOptimizer("Adam", "learning_rate=0.01").
Ref<Optimizer> NewOptimizer(std::string_view kind, std::string_view arguments = "");

Ref<Optimizer> NewHostOptimizer(std::string name, double learning_rate,
                                std::vector<std::string> slots, Ref<const Callback> update);

}  // namespace capstan::nn
