#include "nn/optimizers/optimizer.h"

#include <algorithm>

#include "autodiff/gradient.h"
#include "graph/undo.h"
#include "nn/catalog/bounds.h"
#include "nn/distributed.h"
#include "nn/tree/listings.h"
#include "nn/weights.h"
#include "runtime/adapter.h"
#include "runtime/call.h"

namespace capstan::nn {
namespace {

Tensor NewState(std::string name, const Tensor& value) {
  return NewVariable(std::move(name), value, Variable::Role::kState);
}

template <OpName kName>
const Op* Plain() {
  return OpDefOf<kName>().without_attrs;
}

// Clipping and squaring are not linear, so repeated rows must be summed first.
void MergeRepeatedRows(Target& target) {
  const Tensors unique = CallAll<"Unique">({target.rows});
  target.rows = unique[0];
  target.gradient = Call<"UnsortedSegmentSum">({target.gradient, unique[1], CountOf(unique[0])});
}

// Whether a 16-bit variable's step is worked out in float32. See Slots::Widens.
bool IsWidened(const Target& target) {
  return target.gradient.dtype() == DType::kFloat32 &&
         GradientTypeOf(target.variable).dtype != DType::kFloat32;
}

// Moves as much of the remainder into the variable as its few digits can hold. Small steps would
// be rounded away one by one, and this way they add up.
// `rows` are distinct, or absent for the whole variable.
void CarryOver(const Tensor& remainder, const Tensor& variable, const Tensor& rows) {
  const auto read = [&](const Tensor& handle) {
    if (!rows) return Read(handle);
    return Call<"ResourceGather">({handle, rows}, {{"dtype", GradientTypeOf(handle).dtype}});
  };
  const Tensor before = Cast(read(variable), DType::kFloat32);
  const Tensor after = Cast(before + read(remainder), GradientTypeOf(variable).dtype);
  const Tensor moved = Cast(after, DType::kFloat32) - before;
  // An infinite weight must not turn into NaN.
  const Tensor taken = Call<"SelectV2">({Call<"IsFinite">({moved}), moved, ScalarLike(0, moved)});
  if (rows) {
    CallAll<"ResourceScatterUpdate">({variable, rows, after});
    CallAll<"ResourceScatterSub">({remainder, rows, taken});
  } else {
    CallAll<"AssignVariableOp">({variable, after});
    CallAll<"AssignSubVariableOp">({remainder, taken});
  }
}

std::vector<Target> TargetsOf(TensorSpan variables, TensorSpan gradients, TensorSpan row_indices) {
  RequireDistinct(variables);
  std::vector<Target> targets;
  targets.reserve(variables.size());
  for (size_t i = 0; i < variables.size(); ++i) {
    Check(variables[i].dtype() == DType::kResource, "item {} is not a variable but {}", i,
          variables[i]);
    if (!gradients[i]) continue;
    targets.push_back(
        {i, variables[i], gradients[i], row_indices.empty() ? Tensor() : row_indices[i]});
    RequireFit(targets.back());
  }
  Check(!targets.empty(),
        "none of the {} variables has a gradient: was the loss computed from them under the tape?",
        variables.size());
  return targets;
}

}  // namespace

Optimizer::Optimizer(std::string description, UpdateMethod method, double learning_rate)
    : description_(std::move(description)),
      method_(std::move(method)),
      iterations_(NewState("iterations", Tensor::Of<int64_t>(0))),
      learning_rate_(NewState("learning_rate", Tensor::Of(0.0))),
      clipping_limit_(NewState("clipping_limit", Tensor::Of(0.0))),
      slots_(std::make_shared<Slots>(method_.slots, method_.initial_slot_value,
                                     method_.squares_gradients)) {
  set_learning_rate(learning_rate);
  SetSchedule("Constant");
}

void Optimizer::Apply(TensorSpan variables, TensorSpan gradients, TensorSpan row_indices) {
  RequireCurrentListing(variables);
  UndoLog::NoteCounter(iterations_);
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
  const WithoutAdapters stored_values;
  const Recipe chosen = recipe();
  const bool clips = chosen.clipping != Clipping::kNone;
  std::vector<Target> targets = TargetsOf(variables, gradients, row_indices);
  for (Target& target : targets) {
    if (slots_->Widens(target.gradient.dtype())) {
      target.gradient = Cast(target.gradient, DType::kFloat32);
    }
  }
  RequireSound(variables, targets, method_.squares_gradients && !clips);

  for (Target& target : targets) {
    if (!target.rows) continue;
    if (method_.op_on_rows) {
      MergeRepeatedRows(target);
    } else if (method_.host || !method_.slots.empty()) {
      // Slots move on every row, whether or not it has a gradient.
      target.gradient =
          Gradient::Rows(target.gradient, std::exchange(target.rows, {}), ShapeOf(target.variable))
              .ToDense();
    } else if (clips) {
      MergeRepeatedRows(target);
    }
  }
  if (clips) {
    Tensors values;
    for (Target& target : targets) values.push_back(std::move(target.gradient));
    values = Clipped(chosen.clipping, Read(clipping_limit_), std::move(values));
    for (size_t i = 0; i < targets.size(); ++i) targets[i].gradient = std::move(values[i]);
  }

  Tensor step = Read(iterations_);
  const Tensor rate =
      chosen.schedule ? Read(learning_rate_) * chosen.schedule(step) : Read(learning_rate_);
  std::vector<Write> writes = method_.host ? HostWrites(variables, targets, rate, step)
                                           : BuiltInWrites(targets, rate, step);
  writes.push_back({Plain<"AssignAddVariableOp">(), {iterations_, Int(1, DType::kInt64)}});
  step = {};

  // Nothing has changed so far, and nothing below is refused.
  for (Write& write : writes) {
    CallAll(*write.op, write.inputs);
    write.inputs.clear();
  }
  for (const Target& target : targets) {
    if (IsWidened(target)) CarryOver(SlotsOf(target.variable).back(), target.variable, target.rows);
  }
}

std::vector<Optimizer::Write> Optimizer::BuiltInWrites(std::span<const Target> targets,
                                                       const Tensor& exact_rate,
                                                       const Tensor& step) {
  std::vector<Write> writes;
  writes.reserve(targets.size() + 1);
  Tensor rate;
  Tensor decay;
  Tensors scalars;
  for (const Target& target : targets) {
    const auto& [position, variable, gradient, rows] = target;
    if (!rate || rate.dtype() != gradient.dtype()) {
      rate = Cast(exact_rate, gradient.dtype());
      scalars = method_.scalars(rate, step);
      if (method_.weight_decay > 0) decay = rate * method_.weight_decay;
    }
    if (rows && !method_.op_on_rows) {
      writes.push_back({Plain<"ResourceScatterSub">(), {variable, rows, gradient * rate}});
      continue;
    }
    Tensors slots = SlotsOf(variable);
    Tensor updated = variable;
    Tensor weight;
    if (IsWidened(target)) {
      // No method's step depends on the weight, so the remainder can take it instead.
      updated = slots.back();
      slots.pop_back();
      if (decay) weight = Cast(Read(variable), DType::kFloat32);
    }
    if (weight) {
      writes.push_back({Plain<"ResourceApplyGradientDescent">(), {updated, decay, weight}});
    } else if (decay) {
      writes.push_back({GetFusedOp("_ResourceDecay").without_attrs, {updated, decay}});
    }
    const Op* op = (rows ? method_.op_on_rows : method_.op).get();
    Tensors& inputs = writes.emplace_back(Write{op, {updated}}).inputs;
    inputs.append(slots);
    inputs.append(scalars);
    inputs.insert(inputs.end() - method_.scalars_after_gradient, gradient);
    if (rows) inputs.insert(inputs.end() - method_.scalars_after_gradient, rows);
  }
  return writes;
}

// The host computes new values and assigns nothing, so that its failure leaves all as it was.
std::vector<Optimizer::Write> Optimizer::HostWrites(TensorSpan variables,
                                                    std::span<const Target> targets,
                                                    const Tensor& exact_rate, const Tensor& step) {
  const std::vector<std::string> names = NamesOfListed(variables);
  std::vector<Write> writes;
  for (const auto& [position, variable, gradient, rows] : targets) {
    Tensors state = {variable};
    state.append(SlotsOf(variable));
    Tensors inputs = {Tensor::OfString(names[position]), Cast(exact_rate, gradient.dtype()), step,
                      gradient};
    for (const Tensor& handle : state) inputs.push_back(Read(handle));
    const Tensors values = method_.host->Call(CurrentFrame(), inputs, "the optimizer's update");
    Check(values.size() == state.size(),
          "{} must give {} values, the variable's and then each slot's, but gave {}", description_,
          state.size(), values.size());
    const TensorType type = GradientTypeOf(variable);
    for (size_t i = 0; i < state.size(); ++i) {
      const std::string subject =
          fmt::format("{}'s new {} for variable {} ('{}')", description_,
                      i == 0 ? "value" : method_.slots[i - 1], position, names[position]);
      writes.push_back({Plain<"AssignVariableOp">(), {state[i], Sound(values[i], type, subject)}});
    }
  }
  return writes;
}

Tensors Optimizer::SlotsOf(const Tensor& variable) {
  if (method_.slots.empty()) return {};
  Check(variable.has_data(),
        "{} keeps state for each variable, so a traced function must capture its variables, not "
        "take them as arguments",
        description_);
  const DType dtype = Variable::Of(variable).dtype();
  Check(!method_.squares_gradients || kFloating.Contains(dtype),
        "{} needs real floating-point variables, got {}", description_, dtype);
  return slots_->FindOrMake(variable);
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
  const Schedule schedule = recipe().schedule;
  if (!schedule) return learning_rate();
  const FrameScope eager(EmptyFrame());
  return learning_rate() * *schedule(Tensor::Of(iterations())).data<double>();
}

int64_t Optimizer::iterations() const { return Variable::Of(iterations_).Read().ToInt(); }

Optimizer::Recipe Optimizer::recipe() const {
  const std::lock_guard lock(mutex_);
  recipe_hash_->Get();
  return recipe_;
}

std::string Optimizer::RecipeText() const {
  const Recipe chosen = recipe();
  const double limit = *Variable::Of(clipping_limit_).Read().data<double>();
  if (chosen.clipping == Clipping::kNone) return chosen.schedule_text;
  return fmt::format("{}, clipping by {} to {}", chosen.schedule_text, NameOf(chosen.clipping),
                     limit);
}

void Optimizer::NoteRecipe() {
  recipe_hash_->Set(std::hash<std::string>()(recipe_.schedule_text) << 2 |
                    static_cast<uint64_t>(recipe_.clipping));
}

void Optimizer::SetClipping(Clipping clipping, double limit) {
  if (clipping != Clipping::kNone) RequirePositive("the clipping limit", limit);
  const std::lock_guard lock(mutex_);
  // A step that has chosen to clip may be about to read it.
  if (clipping != Clipping::kNone) Variable::Of(clipping_limit_).Assign(Tensor::Of(limit));
  recipe_.clipping = clipping;
  NoteRecipe();
}

void Optimizer::SetSchedule(std::string_view kind, std::string_view arguments) {
  const ScheduleEntry& entry = Catalog<ScheduleEntry>::Find(kind);
  const Arguments args(entry, arguments);
  Schedule schedule = entry.make(args);
  const std::lock_guard lock(mutex_);
  recipe_.schedule = std::move(schedule);
  recipe_.schedule_text = args.Text();
  NoteRecipe();
}

Ref<Optimizer> NewOptimizer(std::string_view kind, std::string_view arguments) {
  const OptimizerEntry& entry = Catalog<OptimizerEntry>::Find(kind);
  const Arguments args(entry, arguments);
  return New<Optimizer>(args.Text(1), entry.method(args), args.Float("learning_rate"));
}

Ref<Optimizer> NewHostOptimizer(std::string name, double learning_rate,
                                std::vector<std::string> slots, Ref<const Callback> update) {
  for (const std::string& slot : slots) {
    Check(!slot.empty() && slot.find('/') == slot.npos && std::ranges::count(slots, slot) == 1,
          "{}: the slot name '{}' is empty, repeated or has a slash", name, slot);
  }
  return New<Optimizer>(std::move(name),
                        UpdateMethod{.slots = std::move(slots), .host = std::move(update)},
                        learning_rate);
}

}  // namespace capstan::nn
