#include "graph/gradients/untaken_paths.h"

#include "autodiff/backward.h"
#include "runtime/call.h"
#include "runtime/execute.h"

namespace capstan {
namespace {

Tensor Tied(const Frame& frame, const Tensor& value, TensorSpan others, size_t num_zeroed);

// Passes the gradient to its first input, and gives zeros to the next `num_zeroed`. What it gives
// is tied to all the other inputs again, for the next derivative.
class Tie final : public GradientOverride {
 public:
  explicit Tie(size_t num_zeroed) : num_zeroed_(num_zeroed) {}

  Saves saves() const override { return Saves::AllInputs(); }

  Gradients Apply(const Backward& b) const override {
    if (!b.has_grad(0)) return {};
    Tensors others;
    for (int i = 1; i < b.num_inputs(); ++i) others.push_back(b.input(i));
    const auto tied = [&](const Tensor& x) {
      return Tied(CurrentFrame(), x, others, others.size());
    };
    Gradients gradients = b.For(0, [&] { return tied(b.grad(0)); });
    for (int i = 1; std::cmp_less_equal(i, num_zeroed_); ++i) {
      gradients.push_back(b.For(i, [&] { return tied(ZerosFor(b.input(i))); }));
    }
    return gradients;
  }

 private:
  size_t num_zeroed_;
};

Tensor Tied(const Frame& frame, const Tensor& value, TensorSpan others, size_t num_zeroed) {
  // In a trace, the tie would be saved as a custom gradient.
  if (frame.trace || !frame.Records(others)) return value;
  Tensors operands = {value};
  operands.append(others);
  const auto op = New<Op>(OpDefOf<"IdentityN">(), Attrs(), New<Tie>(num_zeroed));
  return Execute(frame, Context::Default(), *op, operands)[0];
}

}  // namespace

Tensor WithUntakenPaths(const Frame& frame, const Tensor& result, TensorSpan arguments,
                        const IndexSet& possible, const IndexSet& used) {
  if (result.dtype() == DType::kResource) return result;
  // The used ones get no zeros, which would make a sparse gradient dense.
  Tensors others;
  Tensors taken;
  for (const int i : possible.Members())
    (used.Contains(i) ? taken : others).push_back(arguments[i]);
  const size_t num_unused = others.size();
  others.append(taken);
  return Tied(frame, result, others, num_unused);
}

}  // namespace capstan
