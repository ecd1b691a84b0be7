#pragma once

#include <mutex>
#include <string>
#include <unordered_map>
#include <vector>

#include "nn/optimizers/clipping.h"
#include "nn/optimizers/schedule.h"
#include "runtime/table/op.h"

namespace capstan::nn {

// How one variable is updated: a stock op that takes the variable, its slots, and scalars around
// the gradient.
struct UpdateMethod {
  std::string name;
  Ref<const Op> op;
  std::vector<std::string> slots;
  // From the learning rate, which has the variable's dtype, and the number of steps before this.
  std::function<Tensors(const Tensor& rate, const Tensor& step)> scalars;
  int scalars_after_gradient = 0;
  // Averages of squares need more range and precision than the 16-bit floats have.
  bool needs_wide_floats = false;
  double weight_decay = 0;
};

UpdateMethod Sgd(double momentum, bool nesterov);
UpdateMethod Adam(double beta1, double beta2, double epsilon, double weight_decay = 0);
UpdateMethod RmsProp(double rho, double momentum, double epsilon, bool centered);

// Fails unless `gradient`, sparse if there are `rows`, suits the variable at position `i`.
void RequireFit(size_t i, const Tensor& variable, const Tensor& gradient, const Tensor& rows);

// See capstan/optimizer.h. Threads may share one.
class Optimizer {
 public:
  Optimizer(UpdateMethod method, double learning_rate);

  // In the current frame. `row_indices` may be empty; it and `gradients` may have absent items.
  void Apply(TensorSpan variables, TensorSpan gradients, TensorSpan row_indices = {});

  double learning_rate() const;
  void set_learning_rate(double learning_rate);
  double ScheduledRate() const;
  int64_t iterations() const;
  void SetClipping(Clipping clipping, double limit);
  void SetSchedule(Schedule schedule);

  Tensors State(TensorSpan variables);
  std::string StateName(int index) const;

 private:
  friend class DistributedSteps;

  struct Settings {
    Clipping clipping = Clipping::kNone;
    double limit = 0;
    Schedule schedule;
  };

  // Shares the state that `other` has now, and keeps its present settings.
  Optimizer(const Optimizer& other);

  void ApplyLocally(TensorSpan variables, TensorSpan gradients, TensorSpan row_indices);
  Settings settings() const;
  Tensor RateAt(const Tensor& step, const Schedule& schedule) const;
  Tensors SlotsOf(const Tensor& variable);

  const UpdateMethod method_;
  const Tensor iterations_;
  const Tensor learning_rate_;
  mutable std::mutex mutex_;
  Settings settings_;
  std::unordered_map<uint64_t, Tensors> slots_;  // By the variable's id.
  // The variables that all ranks share, from each one's id to the number that they know it by.
  std::unordered_map<uint64_t, size_t> distributed_;
  bool traced_alone_ = false;  // Whether a step was traced while there were none.
};

}  // namespace capstan::nn
