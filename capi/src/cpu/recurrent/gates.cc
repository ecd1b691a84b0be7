#include "cpu/recurrent/gates.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/recurrent/gates.cc"
#include "cpu/simd/simd.h"
#include "cpu/simd/simd_math.h"
#include "cpu/simd/simd_rows.h"

HWY_BEFORE_NAMESPACE();
namespace capstan::cpu::HWY_NAMESPACE {
namespace {

using Floats = VectorOf<float>;

HWY_INLINE Floats Complement(Floats x) { return hn::Sub(math::Splat<Floats>(1), x); }
// The gradient of a function's argument, from its result `y` and that result's gradient.
HWY_INLINE Floats ThroughSigmoid(Floats y, Floats gradient) {
  return hn::Mul(gradient, hn::Mul(y, Complement(y)));
}
HWY_INLINE Floats ThroughTanh(Floats y, Floats gradient) {
  return hn::Mul(gradient, hn::NegMulAdd(y, y, math::Splat<Floats>(1)));
}

HWY_INLINE Floats NextCell(Floats input, Floats forget, Floats candidate, Floats cell) {
  return hn::MulAdd(forget, cell, hn::Mul(input, candidate));
}

// The gates are a loop of their own: the second's long chain of dependent ops would leave the
// processor too few others to overlap.
void AdvanceLstm(const ForwardRun& run) {
  const ForwardRun r = run;
  ForEachPart<float>(r.count, [&](auto part) HWY_ATTR {
#pragma GCC unroll 4
    for (int gate = 0; gate < 4; ++gate) {
      const Floats sum = hn::Add(part.Load(r.projected + r.columns[gate]),
                                 part.Load(r.products + gate * r.product_stride));
      part.Store(gate == kLstmCandidate ? math::Tanh(sum) : math::Sigmoid(sum),
                 r.saved + gate * r.saved_stride);
    }
  });
  ForEachPart<float>(r.count, [&](auto part) HWY_ATTR {
    const auto saved = [&](int slot)
                           HWY_ATTR { return part.Load(r.saved + slot * r.saved_stride); };
    const Floats cell = NextCell(saved(kInputGate), saved(kForgetGate), saved(kLstmCandidate),
                                 part.Load(r.before.cell));
    part.Store(cell, r.after.cell);
    part.Store(hn::Mul(saved(kOutputGate), math::Tanh(cell)), r.after.hidden);
  });
}

template <typename Part>
HWY_INLINE Floats Recalled(const ForwardRun& r, Part part, int gate) {
  return hn::Add(part.Load(r.products + gate * r.product_stride),
                 part.Load(r.bias + r.columns[gate]));
}

template <bool kResetsAfter>
void OpenGruGates(const ForwardRun& run) {
  const ForwardRun r = run;
  ForEachPart<float>(r.count, [&](auto part) HWY_ATTR {
    const auto opening = [&](int gate) HWY_ATTR {
      return math::Sigmoid(
          hn::Add(part.Load(r.projected + r.columns[gate]), Recalled(r, part, gate)));
    };
    const Floats update = opening(kUpdateGate);
    const Floats reset = opening(kResetGate);
    part.Store(update, r.saved + kUpdateGate * r.saved_stride);
    part.Store(reset, r.saved + kResetGate * r.saved_stride);
    part.Store(kResetsAfter ? Recalled(r, part, kGruCandidate)
                            : hn::Mul(reset, part.Load(r.before.hidden)),
               r.saved + kRecalledSlot * r.saved_stride);
  });
}

template <bool kResetsAfter>
void UpdateGruState(const ForwardRun& run) {
  const ForwardRun r = run;
  ForEachPart<float>(r.count, [&](auto part) HWY_ATTR {
    const auto saved = [&](int slot)
                           HWY_ATTR { return part.Load(r.saved + slot * r.saved_stride); };
    const Floats given = part.Load(r.projected + r.columns[kGruCandidate]);
    const Floats candidate =
        math::Tanh(kResetsAfter ? hn::MulAdd(saved(kResetGate), saved(kRecalledSlot), given)
                                : hn::Add(given, Recalled(r, part, kGruCandidate)));
    const Floats update = saved(kUpdateGate);
    part.Store(candidate, r.saved + kGruCandidate * r.saved_stride);
    part.Store(
        hn::MulAdd(update, part.Load(r.before.hidden), hn::Mul(Complement(update), candidate)),
        r.after.hidden);
  });
}

void AdvanceGru(const ForwardRun& run) {
  OpenGruGates<true>(run);
  UpdateGruState<true>(run);
}

// A state's gradient goes into the cell, or past it if the step is masked. The cell then still
// multiplies its zeros, so that a NaN spreads as it does through the plain ops.
struct Routed {
  HWY_INLINE Routed(const BackwardRun& r, Floats gradient)
      : into(r.is_masked ? math::Splat<Floats>(0) : gradient),
        past(r.is_masked ? gradient : math::Splat<Floats>(0)) {}

  Floats into;
  Floats past;
};

template <typename Part>
HWY_INLINE Routed HiddenGradient(const BackwardRun& r, Part part) {
  const Floats carried = part.Load(r.states.hidden);
  return {r, r.output != nullptr ? hn::Add(carried, part.Load(r.output)) : carried};
}

void UndoLstm(const BackwardRun& run) {
  const BackwardRun r = run;
  ForEachPart<float>(r.count, [&](auto part) HWY_ATTR {
    const Floats input = part.Load(r.saved + kInputGate * r.units);
    const Floats forget = part.Load(r.saved + kForgetGate * r.units);
    const Floats candidate = part.Load(r.saved + kLstmCandidate * r.units);
    const Floats output = part.Load(r.saved + kOutputGate * r.units);
    const Floats before = part.Load(r.before.cell);
    const Floats emitted = math::Tanh(NextCell(input, forget, candidate, before));
    const Routed hidden = HiddenGradient(r, part);
    const Routed carried(r, part.Load(r.states.cell));
    const Floats cell = hn::Add(carried.into, ThroughTanh(emitted, hn::Mul(hidden.into, output)));
    const auto set = [&](int gate, Floats gradient)
                         HWY_ATTR { part.Store(gradient, r.projected + r.columns[gate]); };
    set(kInputGate, ThroughSigmoid(input, hn::Mul(cell, candidate)));
    set(kForgetGate, ThroughSigmoid(forget, hn::Mul(cell, before)));
    set(kLstmCandidate, ThroughTanh(candidate, hn::Mul(cell, input)));
    set(kOutputGate, ThroughSigmoid(output, hn::Mul(hidden.into, emitted)));
    part.Store(hn::MulAdd(cell, forget, carried.past), r.states.cell);
    part.Store(hidden.past, r.states.hidden);
  });
}

template <bool kResetsAfter>
void UndoGruUpdate(const BackwardRun& run) {
  const BackwardRun r = run;
  ForEachPart<float>(r.count, [&](auto part) HWY_ATTR {
    const Floats update = part.Load(r.saved + kUpdateGate * r.units);
    const Floats candidate = part.Load(r.saved + kGruCandidate * r.units);
    const Routed hidden = HiddenGradient(r, part);
    const Floats sum = ThroughTanh(candidate, hn::Mul(hidden.into, Complement(update)));
    const Floats change = hn::Sub(part.Load(r.before.hidden), candidate);
    part.Store(sum, r.projected + r.columns[kGruCandidate]);
    part.Store(ThroughSigmoid(update, hn::Mul(hidden.into, change)),
               r.projected + r.columns[kUpdateGate]);
    part.Store(hn::MulAdd(hidden.into, update, hidden.past), r.states.hidden);
    if constexpr (kResetsAfter) {
      const Floats reset = part.Load(r.saved + kResetGate * r.units);
      const Floats recalled = part.Load(r.saved + kRecalledSlot * r.units);
      part.Store(ThroughSigmoid(reset, hn::Mul(sum, recalled)),
                 r.projected + r.columns[kResetGate]);
      part.Store(hn::Mul(sum, reset), r.recalled);
    }
  });
}

void UndoGruReset(const BackwardRun& run) {
  const BackwardRun r = run;
  ForEachPart<float>(r.count, [&](auto part) HWY_ATTR {
    const Floats reset = part.Load(r.saved + kResetGate * r.units);
    const Floats recalled = part.Load(r.recalled);
    part.Store(ThroughSigmoid(reset, hn::Mul(recalled, part.Load(r.before.hidden))),
               r.projected + r.columns[kResetGate]);
    part.Store(hn::MulAdd(recalled, reset, part.Load(r.states.hidden)), r.states.hidden);
  });
}

void ChooseGateKernels(CellKind cell, GateKernels& kernels) {
  if (cell == CellKind::kLstm) {
    kernels = {{AdvanceLstm}, {UndoLstm}};
  } else if (cell == CellKind::kGruResettingAfter) {
    kernels = {{AdvanceGru}, {UndoGruUpdate<true>}};
  } else {
    kernels = {{OpenGruGates<false>, UpdateGruState<false>}, {UndoGruUpdate<false>, UndoGruReset}};
  }
}

}  // namespace
}  // namespace capstan::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace capstan::cpu {

HWY_EXPORT(ChooseGateKernels);

GateKernels GateKernelsFor(CellKind cell) {
  GateKernels kernels = {};
  HWY_DYNAMIC_DISPATCH(ChooseGateKernels)(cell, kernels);
  return kernels;
}

}  // namespace capstan::cpu
#endif
