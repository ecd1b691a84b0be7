#include "nn/distributed.h"

#include <algorithm>

#include "autodiff/gradient.h"
#include "distributed/reductions.h"
#include "nn/random_state.h"
#include "nn/weights.h"
#include "ops/control/deferred_work.h"
#include "runtime/call.h"
#include "runtime/execute.h"

namespace capstan::nn {
namespace {

using distributed::Exchange;

// What a rank has for a variable is one of these, or else a number of sparse rows.
constexpr int64_t kAbsent = -1;
constexpr int64_t kDense = -2;

std::string Describe(std::string_view call, TensorSpan variables) {
  std::string text = fmt::format("{} of {} variables", call, variables.size());
  for (size_t i = 0; i < variables.size(); ++i) {
    Check(variables[i].dtype() == DType::kResource, "item {} is not a variable but {}", i,
          variables[i]);
    text += fmt::format("\nvariable {} is {}", i, Variable::Of(variables[i]).Read());
  }
  return text;
}

// What all ranks have for one variable together.
int64_t JointForm(const Tensor& forms, size_t variable) {
  int64_t joint = kAbsent;
  for (int64_t rank = 0; rank < forms.dim(0); ++rank) {
    const int64_t form = forms.data<int64_t>()[rank * forms.dim(1) + variable];
    if (form == kDense) return kDense;
    if (form != kAbsent) joint = std::max<int64_t>(joint, 0) + form;
  }
  return joint;
}

// Leaves every rank with the same gradients, in the same form. Unless it `keeps_rows`, as it must
// for a method that moves only those, it makes a gradient dense where that is smaller.
void Average(const Exchange& exchange, TensorSpan variables, bool keeps_rows, Tensors& values,
             Tensors& rows) {
  Dims own;
  for (size_t i = 0; i < variables.size(); ++i) {
    own.push_back(!values[i] ? kAbsent : rows[i] ? rows[i].size() : kDense);
  }
  const Tensor forms =
      exchange.Gather(Tensor::OfInts(own, DType::kInt64).Reshaped({1, std::ssize(variables)}));

  std::vector<Tensor*> dense;
  for (size_t i = 0; i < variables.size(); ++i) {
    const int64_t form = JointForm(forms, i);
    if (form == kAbsent) continue;
    const Tensor like = Variable::Of(variables[i]).Read();
    if (form != kDense && (keeps_rows || form < like.dim(0))) {
      if (!values[i]) {
        values[i] = Tensor::Zeros(like.dtype(), Shape{0}.Concat(like.shape().Slice(1)));
        rows[i] = Tensor::Zeros(DType::kInt64, {0});
      }
      values[i] = exchange.Gather(values[i] / distributed::Size());
      rows[i] = exchange.Gather(Cast(rows[i], DType::kInt64));
      continue;
    }
    if (!values[i]) {
      values[i] = ZerosFor(like);
    } else if (rows[i]) {
      values[i] = Gradient::Rows(values[i], std::exchange(rows[i], {}), ShapeOf(like)).ToDense();
    }
    dense.push_back(&values[i]);
  }
  distributed::AverageInBuckets(exchange, dense);
}

}  // namespace

void BroadcastVariables(TensorSpan variables, int root) {
  Tensors values;
  {
    const Exchange exchange([&] {
      distributed::RequireRoot(root);
      std::string text = Describe(fmt::format("a broadcast from rank {}", root), variables);
      for (const Tensor& variable : variables) {
        distributed::RequireSendable(values.emplace_back(Variable::Of(variable).Read()).dtype());
      }
      return text;
    });
    for (Tensor& value : values) value = exchange.Broadcast(value, root);
  }
  for (size_t i = 0; i < values.size(); ++i) Variable::Of(variables[i]).Assign(values[i]);
}

void DistributedSteps::Wrap(Optimizer& optimizer, TensorSpan variables) {
  Tensor has_slots;
  {
    const Exchange exchange([&] {
      Check(!variables.empty(), "there are no variables to distribute: is the model built?");
      std::string text = Describe("distributing an optimizer", variables);
      const std::lock_guard lock(optimizer.mutex_);
      Check(!optimizer.traced_alone_,
            "a step of this optimizer is already traced, and would not average its gradients: "
            "distribute the optimizer first");
      Dims own;
      for (const Tensor& variable : variables) {
        own.push_back(optimizer.slots().Find(variable).empty() ? 0 : 1);
      }
      has_slots = Tensor::OfInts(own);
      return fmt::format("{}\nit is {}", text, optimizer.description());
    });
    has_slots = exchange.Sum(has_slots);
    SetRandomState(exchange.Broadcast(RandomState(), 0));
  }
  // Slots that no rank has yet will start alike on all of them.
  Tensors state = optimizer.Counters();
  for (size_t i = 0; i < variables.size(); ++i) {
    state.push_back(variables[i]);
    if (has_slots.data<int32_t>()[i] > 0) state.append(optimizer.SlotsOf(variables[i]));
  }
  BroadcastVariables(state, 0);
  const std::lock_guard lock(optimizer.mutex_);
  for (const Tensor& variable : variables)
    optimizer.distributed_.try_emplace(variable.id(), optimizer.distributed_.size());
}

void DistributedSteps::Apply(Optimizer& optimizer, TensorSpan variables, TensorSpan gradients,
                             TensorSpan row_indices) {
  if (distributed::Size() == 1) {
    SharedNumbers(optimizer, variables);
    optimizer.ApplyLocally(variables, gradients, row_indices);
  } else if (CurrentFrame().trace) {
    Trace(optimizer, variables, gradients, row_indices);
  } else {
    Run(optimizer, variables, gradients, row_indices);
  }
}

void DistributedSteps::Run(Optimizer& optimizer, TensorSpan variables, TensorSpan gradients,
                           TensorSpan row_indices) {
  const FrameScope eager(EmptyFrame());
  Tensors sorted;
  Tensors values;
  Tensors rows;
  {
    const Exchange exchange([&] {
      std::string text = fmt::format("an optimizer step on {} variables", variables.size());
      for (const Tensor& variable : variables) RequireData(variable);
      // A tape lists variables in the order of their use, which may differ between ranks.
      for (const auto& [number, i] : SharedNumbers(optimizer, variables)) {
        const Tensor& variable = sorted.emplace_back(variables[i]);
        const Tensor& value = values.emplace_back(gradients[i]);
        const Tensor& row = rows.emplace_back(row_indices.empty() ? Tensor() : row_indices[i]);
        text += fmt::format("\nit lists distributed variable {}, {}", number,
                            Variable::Of(variable).Read());
        if (!value) continue;
        RequireData(value);
        if (row) RequireData(row);
        RequireFit({i, variable, value, row});
      }
      const Clipping clipping = optimizer.recipe().clipping;
      const double limit = *Variable::Of(optimizer.clipping_limit_).Read().data<double>();
      return fmt::format("{}\nthe rate is {:.6g}\nclipping is of kind {}, to {}", text,
                         optimizer.ScheduledRate(), static_cast<int>(clipping),
                         clipping == Clipping::kNone ? 0 : limit);
    });
    Average(exchange, sorted, static_cast<bool>(optimizer.method_.op_on_rows), values, rows);
  }
  optimizer.ApplyLocally(sorted, values, rows);
}

// Ranks trace at different times, and so cannot ask each other then which gradients they have.
// The whole step is therefore one op, which runs as an eager step does.
void DistributedSteps::Trace(Optimizer& optimizer, TensorSpan variables, TensorSpan gradients,
                             TensorSpan row_indices) {
  const Unrecorded unrecorded;
  const size_t count = variables.size();
  for (const Tensor& variable : variables) {
    if (kInexact.Contains(GradientTypeOf(variable).dtype)) optimizer.SlotsOf(variable);
  }
  Tensors operands;
  std::vector<size_t> places;
  size_t first = 0;
  for (const TensorSpan list : {variables, gradients, row_indices}) {
    for (size_t i = 0; i < list.size(); ++i) {
      if (!list[i]) continue;
      operands.push_back(list[i]);
      places.push_back(first + i);
    }
    first += count;
  }
  const Ref<Optimizer> kept = &optimizer;
  const auto step = New<DeferredWork>([kept, places, count](TensorSpan given) {
    Check(given.size() == places.size(), "expected {} operands, got {}", places.size(),
          given.size());
    std::vector<Tensor> all(3 * count);
    for (size_t i = 0; i < places.size(); ++i) all[places[i]] = given[i];
    const TensorSpan lists = all;
    Run(*kept, lists.first(count), lists.subspan(count, count), lists.last(count));
  });
  operands.insert(operands.begin(), Tensor::OfHandle(DType::kResource, step));
  Call<"CapstanDistributedStep">(operands);
}

std::map<size_t, size_t> DistributedSteps::SharedNumbers(const Optimizer& optimizer,
                                                         TensorSpan variables) {
  const std::lock_guard lock(optimizer.mutex_);
  std::map<size_t, size_t> positions;
  for (size_t i = 0; i < variables.size(); ++i) {
    if (!variables[i].has_data()) continue;
    const auto number = optimizer.distributed_.find(variables[i].id());
    Check(number != optimizer.distributed_.end(),
          "variable {} was not listed when the optimizer was distributed, so it may differ "
          "between ranks",
          i);
    const auto [earlier, is_new] = positions.try_emplace(number->second, i);
    Check(is_new, "variables {} and {} are the same variable", earlier->second, i);
  }
  return positions;
}

}  // namespace capstan::nn
