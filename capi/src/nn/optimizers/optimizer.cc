#include "nn/optimizers/optimizer.h"

#include <algorithm>

#include "autodiff/gradient.h"
#include "nn/distributed.h"
#include "nn/settings.h"
#include "nn/weights.h"
#include "runtime/call.h"
#include "runtime/variable.h"

namespace capstan::nn {
namespace {

constexpr int kCounters = 2;

void RequireDistinct(TensorSpan variables) {
  SmallVector<std::pair<uint64_t, size_t>, 16> ids;
  for (size_t i = 0; i < variables.size(); ++i) ids.emplace_back(variables[i].id(), i);
  std::ranges::sort(ids);
  for (size_t i = 1; i < ids.size(); ++i) {
    Check(ids[i - 1].first != ids[i].first, "variables {} and {} are the same variable",
          ids[i - 1].second, ids[i].second);
  }
}

// Clipping is not linear, so repeated rows must be summed first.
void MergeRepeatedRows(Tensor& values, Tensor& rows) {
  const Tensors unique = CallAll<"Unique">({rows});
  rows = unique[0];
  values = Call<"UnsortedSegmentSum">({values, unique[1], CountOf(rows)});
}

}  // namespace

void RequireFit(size_t i, const Tensor& variable, const Tensor& gradient, const Tensor& rows) {
  const TensorType type = GradientTypeOf(variable);
  const bool fits = rows ? !type.shape.IsScalar() && !gradient.shape().IsScalar() &&
                               type.shape.Slice(1).IsCompatibleWith(gradient.shape().Slice(1)) &&
                               rows.shape().IsCompatibleWith({gradient.dim(0)}) &&
                               kIndex.Contains(rows.dtype())
                         : type.shape.IsCompatibleWith(gradient.shape());
  if (!fits || type.dtype != gradient.dtype() || !kInexact.Contains(type.dtype)) {
    Fail(Code::kInvalidArgument, "variable {} is {}, but its gradient is {}{}", i, type, gradient,
         rows ? " for the rows " + ToString(rows) : "");
  }
  if (!rows || !rows.has_data() || type.shape[0] < 0) return;
  for (const int64_t row : rows.ToInts()) {
    Check(row >= 0 && row < type.shape[0], "variable {} is {}, but its gradient has a row {}", i,
          type, row);
  }
}

Optimizer::Optimizer(UpdateMethod method, double learning_rate)
    : method_(std::move(method)),
      iterations_(NewVariable("iterations", Tensor::Of<int64_t>(0), false)),
      learning_rate_(NewVariable("learning_rate", Tensor::Of(0.0), false)) {
  set_learning_rate(learning_rate);
}

Optimizer::Optimizer(const Optimizer& other)
    : method_(other.method_), iterations_(other.iterations_), learning_rate_(other.learning_rate_) {
  const std::lock_guard lock(other.mutex_);
  settings_ = other.settings_;
  slots_ = other.slots_;
  distributed_ = other.distributed_;
}

void Optimizer::Apply(TensorSpan variables, TensorSpan gradients, TensorSpan row_indices) {
  std::unique_lock lock(mutex_);
  const bool alone = distributed_.empty();
  if (alone && CurrentFrame().trace) traced_alone_ = true;
  lock.unlock();
  if (alone) {
    ApplyLocally(variables, gradients, row_indices);
  } else {
    DistributedSteps::Apply(*this, variables, gradients, row_indices);
  }
}

void Optimizer::ApplyLocally(TensorSpan variables, TensorSpan gradients, TensorSpan row_indices) {
  const Unrecorded unrecorded;
  const Settings chosen = settings();
  RequireDistinct(variables);

  // All that can be refused is, before the first variable changes.
  std::vector<Tensors> operands;
  std::vector<Tensor> values;
  std::vector<Tensor> rows;
  for (size_t i = 0; i < variables.size(); ++i) {
    Check(variables[i].dtype() == DType::kResource, "item {} is not a variable but {}", i,
          variables[i]);
    if (!gradients[i]) continue;
    Tensor& value = values.emplace_back(gradients[i]);
    Tensor& index = rows.emplace_back(row_indices.empty() ? Tensor() : row_indices[i]);
    RequireFit(i, variables[i], value, index);
    operands.push_back({variables[i]});
    operands.back().append(SlotsOf(variables[i]));
    if (index && !method_.slots.empty()) {
      // Slots move on every row, whether or not it has a gradient.
      value = Gradient::Rows(value, std::exchange(index, {}), ShapeOf(variables[i])).ToDense();
    } else if (index && chosen.clipping != Clipping::kNone) {
      MergeRepeatedRows(value, index);
    }
  }
  Check(!values.empty(),
        "none of the {} variables has a gradient: was the loss computed from them under the tape?",
        variables.size());
  Clip(chosen.clipping, chosen.limit, values);

  const Tensor step = Read(iterations_);
  const Tensor exact_rate = RateAt(step, chosen.schedule);
  Tensor rate;
  Tensor decay;
  Tensors scalars;
  for (size_t i = 0; i < values.size(); ++i) {
    if (!rate || rate.dtype() != values[i].dtype()) {
      rate = Cast(exact_rate, values[i].dtype());
      scalars = method_.scalars(rate, step);
      if (method_.weight_decay > 0) decay = rate * method_.weight_decay;
    }
    Tensors& inputs = operands[i];
    if (rows[i]) {
      Call<"ResourceScatterSub">({inputs[0], rows[i], values[i] * rate});
      continue;
    }
    if (decay) Call<"ResourceApplyGradientDescent">({inputs[0], decay, Read(inputs[0])});
    inputs.append(scalars);
    inputs.insert(inputs.end() - method_.scalars_after_gradient, values[i]);
    CallAll(*method_.op, inputs);
  }
  Call<"AssignAddVariableOp">({iterations_, Int(1, DType::kInt64)});
}

Tensor Optimizer::RateAt(const Tensor& step, const Schedule& schedule) const {
  return schedule ? Read(learning_rate_) * schedule(step) : Read(learning_rate_);
}

Tensors Optimizer::SlotsOf(const Tensor& variable) {
  if (method_.slots.empty()) return {};
  const std::lock_guard lock(mutex_);
  if (const auto found = slots_.find(variable.id()); found != slots_.end()) return found->second;
  Check(variable.has_data(),
        "{} keeps state for each variable, so a traced function must capture its variables, not "
        "take them as arguments",
        method_.name);
  const Tensor value = Variable::Of(variable).Read();
  constexpr DTypeSet kWideFloats = {DType::kFloat32, DType::kFloat64};
  Check(!method_.needs_wide_floats || kWideFloats.Contains(value.dtype()),
        "{} needs float32 or float64 variables, got {}: keep one of those, and cast it for use",
        method_.name, value);
  Tensors slots;
  for (const std::string& name : method_.slots) {
    slots.push_back(NewVariable(name, Tensor::Zeros(value.dtype(), value.shape()), false));
  }
  return slots_[variable.id()] = slots;
}

double Optimizer::learning_rate() const {
  const Tensor value = Variable::Of(learning_rate_).Read();
  Check(value.size() == 1, "the learning rate must be one number, but was set to {}", value);
  return *value.data<double>();
}

void Optimizer::set_learning_rate(double learning_rate) {
  RequireNotNegative("learning_rate", learning_rate);
  Variable::Of(learning_rate_).Assign(Tensor::Of(learning_rate));
}

double Optimizer::ScheduledRate() const {
  const Schedule schedule = settings().schedule;
  if (!schedule) return learning_rate();
  const FrameScope eager(EmptyFrame());
  return learning_rate() * *schedule(Tensor::Of(iterations())).data<double>();
}

int64_t Optimizer::iterations() const { return Variable::Of(iterations_).Read().ToInt(); }

Optimizer::Settings Optimizer::settings() const {
  const std::lock_guard lock(mutex_);
  return settings_;
}

void Optimizer::SetClipping(Clipping clipping, double limit) {
  if (clipping != Clipping::kNone) RequirePositive("the clipping limit", limit);
  const std::lock_guard lock(mutex_);
  settings_.clipping = clipping;
  settings_.limit = limit;
}

void Optimizer::SetSchedule(Schedule schedule) {
  const std::lock_guard lock(mutex_);
  settings_.schedule = std::move(schedule);
}

Tensors Optimizer::State(TensorSpan variables) {
  RequireDistinct(variables);
  Tensors state = {iterations_, learning_rate_};
  for (const Tensor& variable : variables) state.append(SlotsOf(variable));
  return state;
}

std::string Optimizer::StateName(int index) const {
  const int slots = static_cast<int>(method_.slots.size());
  Check(index >= 0 && (index < kCounters || slots > 0), "{} has no state at index {}", method_.name,
        index);
  if (index < kCounters) return Variable::Of(index == 0 ? iterations_ : learning_rate_).name();
  return fmt::format("{}/{}", (index - kCounters) / slots,
                     method_.slots[(index - kCounters) % slots]);
}

}  // namespace capstan::nn
