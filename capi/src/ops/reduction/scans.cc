// Running sums and products along an axis.

#include "cpu/reduce/scan.h"
#include "ops/array/array_support.h"

namespace capstan {
namespace {

using cpu::ScanKind;

// The longest axis that a rule allows for when it does not know the length.
constexpr int64_t kLongestAxis = INT32_MAX;

OpBuilder AddScan(OpTable& ops, std::string_view name, std::string_view dtypes, ScanKind kind) {
  return ops
      .Add(fmt::format("{}(x: T, axis: Tidx) -> (out: T) [exclusive: bool = false, "
                       "reverse: bool = false, T: {}, Tidx: index = int32]",
                       name, dtypes))
      .Shape([](ShapeContext& c) {
        c.WithRank(1, 0);
        AxisFrom(c, 1, c.shape(0).rank());
        SameAsInput(c);
      })
      .Kernel(Widened([kind](KernelContext& c) {
        const Tensor& x = c.input(0);
        const int axis = NormalizeAxis(c.input(1).ToInt(), x.rank());
        cpu::Scan({kind, c.attr<bool>("exclusive"), c.attr<bool>("reverse")}, x,
                  AxisSplit::Of(x.shape().dims(), axis), c.Allocate(0));
      }));
}

// Positions [begin, end) of axis 1, where an end of 0 is open.
Tensor Part(const Tensor& x, int64_t begin, int64_t end) {
  return Call<"StridedSlice">({x, Ints({0, begin}), Ints({0, end}), Ints({1, 1})},
                              {{"end_mask", end == 0 ? 0b11 : 0b01}});
}

// Restates a call as a forward, inclusive scan along axis 1 of three dimensions.
class PlainScan {
 public:
  explicit PlainScan(const Backward& b) : b_(b) {
    const Tensor& like = b.input_like(0);
    const std::optional<Dims> known_axis = KnownInts(b.input(1));
    if (known_axis && like.dim(known_axis->front()) >= 0) length_ = like.dim(known_axis->front());
    const Tensor axis = NonNegativeAxes(b.input(1), like);
    const Tensor dims = ShapeOf(like, DType::kInt64);
    const Tensor rest = Tail(dims, axis);
    const Tensor folded =
        Concat({ProductOf(Head(dims, axis)), Head(rest, Int(1)), ProductOf(Tail(rest, Int(1)))});
    x_ = Oriented(Reshape(b.input(0), folded));
    grad_ = Oriented(Reshape(b.grad(0), folded));
    if (b.attr<bool>("exclusive"))
      grad_ = Concat({Part(grad_, 1, 0), ZerosFor(Part(grad_, 0, 1))}, 1);
  }

  const Tensor& x() const { return x_; }

  // Solves s[i] = grad[i] + factors[i] * s[i + 1] by doubling the reach of each term. It never
  // divides or takes a logarithm, so it and its own gradients are exact at zeros. Once the reach
  // passes the length, a round handles only empty tensors.
  Tensor CarryBack(Tensor factors) const {
    Tensor sums = grad_;
    for (int64_t reach = 1; reach < length_; reach *= 2) {
      if (reach > 1) factors = Part(factors, 0, -reach / 2) * Part(factors, reach / 2, 0);
      sums = Concat({Part(sums, 0, -reach) + factors * Part(sums, reach, 0), Part(sums, -reach, 0)},
                    1);
    }
    return sums;
  }

  Tensor Restore(const Tensor& gradient) const {
    return ReshapeLike(Oriented(gradient), b_.input_like(0));
  }

 private:
  Tensor Oriented(const Tensor& x) const {
    return b_.attr<bool>("reverse") ? Call<"ReverseV2">({x, Ints({1})}) : x;
  }

  const Backward& b_;
  int64_t length_ = kLongestAxis;
  Tensor x_;
  Tensor grad_;
};

Gradients CumsumGradient(const Backward& b) {
  return Call<"Cumsum">({b.grad(0), b.input(1)}, {{"exclusive", b.attr<bool>("exclusive")},
                                                  {"reverse", !b.attr<bool>("reverse")}});
}

Gradients CumprodGradient(const Backward& b) {
  const PlainScan scan(b);
  const Tensor x = Conj(scan.x());
  const Tensor earlier = Call<"Cumprod">({x, Int(1)}, {{"exclusive", true}});
  return scan.Restore(earlier * scan.CarryBack(Part(x, 1, 0)));
}

Gradients LogSumExpGradient(const Backward& b) {
  const PlainScan scan(b);
  // Finite, so that a leading run of -inf gets zeros and not NaN.
  const Tensor lowest = Literal(cpu::FiniteIdentityOf(Combiner::kMax, scan.x().dtype()));
  const Tensor y = Call<"Maximum">({Call<"CumulativeLogsumexp">({scan.x(), Int(1)}), lowest});
  const Tensor decay = Call<"Exp">({Part(y, 0, -1) - Part(y, 1, 0)});
  return scan.Restore(Call<"Exp">({scan.x() - y}) * scan.CarryBack(decay));
}

}  // namespace

CAPSTAN_OP_FAMILY(Scans) {
  AddScan(ops, "Cumsum", "numeric", ScanKind::kSum).Gradient(Saves::Shapes(), CumsumGradient);
  AddScan(ops, "Cumprod", "numeric", ScanKind::kProduct).Gradient(Saves::Input(0), CumprodGradient);
  AddScan(ops, "CumulativeLogsumexp", "floating", ScanKind::kLogSumExp)
      .Gradient(Saves::Input(0), LogSumExpGradient);
}

}  // namespace capstan
