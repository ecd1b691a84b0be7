#include "autodiff/sweep.h"

#include <algorithm>

#include "autodiff/omissions.h"
#include "core/allocator.h"
#include "runtime/call.h"
#include "runtime/debug/scopes.h"

namespace capstan {
namespace {

bool Fits(const Gradient& gradient, const Tensor& like) {
  const Tensor& values = gradient.values();
  const auto fits = [&](DType dtype, const Shape& shape) {
    if (values.dtype() != dtype) return false;
    return gradient.is_sparse() ? values.shape().Slice(1).IsCompatibleWith(shape.Slice(1))
                                : values.shape().IsCompatibleWith(shape);
  };
  if (like.dtype() != DType::kResource) return fits(like.dtype(), like.shape());
  // A variable may have been given another shape since it was read.
  const TensorType type = like.type();
  return type.held() == nullptr || values.dtype() == type.held()->dtype;
}

Gradients ApplyRule(const Backward& backward) {
  const Op& op = backward.op();
  if (op.gradient_override() != nullptr) return op.gradient_override()->Apply(backward);
  if (op.def().gradient_state != GradientState::kRule) {
    Fail(Code::kUnimplemented, "no gradient is defined for {}", op.name());
  }
  try {
    return op.def().gradient_rule(backward);
  } catch (Error& error) {
    error.Prefix("gradient of " + op.name());
    throw;
  }
}

class ReversePass {
 public:
  ReversePass(Recording& recording, const GradientRequest& request)
      : recording_(recording),
        request_(request),
        id_(request.sweep_id != 0 ? request.sweep_id : NewId()),
        needed_(recording.slots.size()),
        gradients_(recording.slots.size()) {}

  std::vector<Gradient> Run(AfterUse saved) {
    MarkNeeded();
    for (size_t i = 0; i < request_.targets.size(); ++i) {
      const int32_t slot = recording_.slots.Find(request_.targets[i].id());
      if (slot >= 0 && needed_[slot] != 0) AddTo(slot, Seed(i));
    }
    for (size_t i = recording_.entries.size(); i-- > 0;) {
      const Recording::Entry& entry = recording_.entries[i];
      if (!entry.passes_gradient) continue;
      debug::GradientScope scope(*entry.op, entry.origin);
      scope.Run([&] { Propagate(entry); });
      if (saved == AfterUse::kKeep) continue;
      for (Operand& operand : recording_.InputsOf(entry)) operand.tensor = {};
      for (Operand& operand : recording_.OutputsOf(entry)) operand.tensor = {};
    }
    std::vector<Gradient> results;
    results.reserve(request_.sources.size());
    for (const Tensor& source : request_.sources) results.push_back(ResultFor(source));
    return results;
  }

 private:
  static constexpr uint8_t kOnPath = 1;
  static constexpr uint8_t kSource = 2;

  bool Needs(const Operand& operand) const { return operand.tracked && needed_[operand.slot] != 0; }

  // Only what lies between the sources and the targets is differentiated.
  void MarkNeeded() {
    for (const Tensor& source : request_.sources) {
      if (recording_.Tracks(source)) needed_[recording_.slots.Find(source.id())] = kSource;
    }
    for (const Recording::Entry& entry : recording_.entries) {
      if (!AnyInputNeeded(entry)) continue;
      for (const Operand& output : recording_.OutputsOf(entry)) {
        if (output.tracked) needed_[output.slot] |= kOnPath;
      }
    }
  }

  bool AnyInputNeeded(const Recording::Entry& entry) {
    return std::ranges::any_of(recording_.InputsOf(entry),
                               [&](const Operand& input) { return Needs(input); });
  }

  Tensor Seed(size_t i) const {
    if (!request_.seeds.empty() && request_.seeds[i]) return request_.seeds[i];
    return OnesFor(request_.targets[i]);
  }

  void AddTo(int32_t slot, Gradient gradient) {
    Gradient& sum = gradients_[slot];
    sum = sum ? Accumulate(std::move(sum), std::move(gradient)) : std::move(gradient);
  }

  void Propagate(const Recording::Entry& entry) {
    if (!AnyInputNeeded(entry)) return;
    const std::span<Operand> inputs = recording_.InputsOf(entry);
    const std::span<Operand> outputs = recording_.OutputsOf(entry);
    const bool takes_sparse =
        entry.op->def().accepts_sparse_gradient && entry.op->gradient_override() == nullptr;
    SmallVector<Gradient, 2> incoming(outputs.size());
    bool reached = false;
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (!outputs[i].tracked || !gradients_[outputs[i].slot]) continue;
      Gradient& gradient = gradients_[outputs[i].slot];
      incoming[i] = (needed_[outputs[i].slot] & kSource) != 0 ? gradient : std::move(gradient);
      if (incoming[i].is_sparse() && !takes_sparse) incoming[i] = incoming[i].ToDense();
      reached = true;
    }
    if (!reached) return;

    Gradients results = ApplyRule({*entry.op, inputs, outputs, incoming, needed_.data(), id_});
    incoming.clear();
    for (size_t i = 0; i < std::min(results.size(), inputs.size()); ++i) {
      if (!results[i] || !Needs(inputs[i])) continue;
      if (!Fits(results[i], inputs[i].tensor)) {
        Fail(Code::kInvalidArgument, "gradient of {}: input {} is {}, but its gradient is {}",
             entry.op->name(), i, inputs[i].tensor.type(), results[i].values());
      }
      AddTo(inputs[i].slot, std::move(results[i]));
    }
  }

  Gradient ResultFor(const Tensor& source) const {
    if (recording_.Tracks(source)) return gradients_[recording_.slots.Find(source.id())];
    // A tensor depends on itself, watched or not.
    Gradient own;
    for (size_t i = 0; i < request_.targets.size(); ++i) {
      if (request_.targets[i].id() == source.id() && CanHaveGradient(source)) {
        own = Accumulate(std::move(own), Seed(i));
      }
    }
    return own;
  }

  Recording& recording_;
  const GradientRequest& request_;
  const uint64_t id_;
  std::vector<uint8_t> needed_;
  std::vector<Gradient> gradients_;
};

}  // namespace

void Validate(const GradientRequest& request) {
  Check(request.seeds.empty() || request.seeds.size() == request.targets.size(),
        "there are {} targets but {} output gradients", request.targets.size(),
        request.seeds.size());
  for (size_t i = 0; i < request.targets.size(); ++i) {
    const Tensor& target = request.targets[i];
    if (request.seeds.empty() || !request.seeds[i]) {
      Check(target.dtype() != DType::kVariant,
            "target {} is a variant, so it needs an output gradient", i);
    } else {
      Check(Fits(request.seeds[i], target), "target {} is {}, but its output gradient is {}", i,
            target, request.seeds[i]);
    }
  }
}

std::vector<Gradient> Sweep(Recording& recording, const GradientRequest& request, AfterUse saved) {
  std::vector<Gradient> gradients = ReversePass(recording, request).Run(saved);
  RequireWholeGradients(recording, request, gradients);
  return gradients;
}

}  // namespace capstan
