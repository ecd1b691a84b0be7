// Elementwise arithmetic of a sparse tensor with another, or with a dense one.

#include <complex>

#include "core/dispatch.h"
#include "ops/sparse/sparse_tensor.h"
#include "runtime/frame.h"

namespace capstan {
namespace {

Tensor RunNow(const OpDef& op, const Tensor& x, const Tensor& y) {
  const FrameScope eager(EmptyFrame());
  return CallFirst(op, Tensors{x, y}, {});
}

void UnionShape(ShapeContext& c) {
  const Shape a = CheckSparse(c, 0, 1).dense;
  const Shape b = CheckSparse(c, 3, 1).dense;
  const std::optional<Shape> dense = Merge(a, b);
  Check(dense.has_value(), "shapes differ: a_shape is {}, b_shape is {}", a, b);
  if (c.num_inputs() > 6) c.WithRank(6, 0);
  SetSparse(c, kUnknownDim, dense->rank());
}

Pairing PairOperands(const KernelContext& c) {
  return PairUp(Coordinates(c.input(0)), Coordinates(c.input(3)));
}

// `op` of the two operands wherever either has an entry.
SparseTensor Combined(const KernelContext& c, const OpDef& op, const Pairing& pairs) {
  const Tensor indices = Picked(c.input(0), pairs.in_a);
  cpu::GatherRows(c.input(3), AxisSplit::Of(c.shape(3).dims(), 0), pairs.in_b, indices);
  return {indices, RunNow(op, Picked(c.input(1), pairs.in_a), Picked(c.input(4), pairs.in_b)),
          c.input(2).ToInts()};
}

// Only a sum of two entries is dropped for not reaching the threshold, as NaN never does.
void AddSparse(KernelContext& c) {
  const Pairing pairs = PairOperands(c);
  const SparseTensor sum = Combined(c, OpDefOf<"AddV2">(), pairs);
  const double threshold = *Converted(c.input(6), DType::kFloat64).data<double>();
  const bool is_complex = kComplex.Contains(sum.values.dtype());
  const Tensor wide = Converted(sum.values, is_complex ? DType::kComplex128 : DType::kFloat64);
  Positions kept;
  kept.reserve(pairs.in_a.size());
  for (int64_t i = 0; i < wide.size(); ++i) {
    if (pairs.in_a[i] < 0 || pairs.in_b[i] < 0 ||
        (is_complex ? std::abs(wide.data<Complex128>()[i]) : std::abs(wide.data<double>()[i])) >=
            threshold) {
      kept.push_back(i);
    }
  }
  (std::ssize(kept) == sum.count() ? sum : sum.Entries(kept)).SetOutputs(c);
}

// By way of tickets, since a second derivative stops at SparseAddGrad.
Gradients AddSparseGradient(const Backward& b) {
  const Tensors tickets =
      CallAll<"SparseAddGrad">({TicketsFor(b.output_like(1)), b.input(0), b.input(3), b.output(0)});
  const auto of_term = [&](int i) { return PickByTicket(b.grad(1), tickets[i]); };
  return {{}, b.For(1, [&] { return of_term(0); }), {}, {}, b.For(4, [&] { return of_term(1); })};
}

void AddGradShape(ShapeContext& c) {
  const Shape sum = c.WithRank(3, 2);
  Check(DimsAgree(c.WithRank(0, 1)[0], sum[0]), "backprop_val_grad is {}, sum_indices is {}",
        c.input(0), c.input(3));
  for (const int i : {1, 2}) {
    const Shape term = c.WithRank(i, 2);
    Check(DimsAgree(term[1], sum[1]) && term[1] != 0,
          "the ranks must be equal and above 0: {} is {}, sum_indices is {}", c.input_name(i),
          c.input(i), c.input(3));
    c.SetShape(i - 1, {term[0]});
  }
}

void AddGrad(KernelContext& c) {
  for (const int i : {1, 2}) {
    c.SetOutput(i - 1,
                Picked(c.input(0), Matches(Coordinates(c.input(i)), Coordinates(c.input(3)))));
  }
}

// Where each entry's partner is in input 3, which is broadcast to the sparse tensor's shape.
Positions PlacesInDense(const KernelContext& c) {
  const SparseTensor sparse = SparseTensor::Bounded(c, 0);
  const Dims strides = Strided::Of(c.input(3)).BroadcastTo(sparse.shape).strides;
  const Coordinates entries = sparse.coordinates();
  Positions places(entries.count, 0);
  for (int64_t i = 0; i < entries.count; ++i) {
    for (int64_t axis = 0; axis < entries.rank; ++axis)
      places[i] += entries[i][axis] * strides[axis];
  }
  return places;
}

void AddToDenseShape(ShapeContext& c) {
  const Shape a = CheckSparse(c, 0, 1).dense;
  const std::optional<Shape> shape = Merge(a, c.shape(3));
  Check(shape.has_value(), "shapes differ: a_shape is {}, b is {}", a, c.input(3));
  c.SetShape(0, *shape);
}

void AddToDense(KernelContext& c) {
  const Positions places = PlacesInDense(c);
  c.SetOutput(0, cpu::CloneOf(c.input(3)));
  cpu::ScatterRows(Combiner::kSum, c.input(1), places, 1, c.output(0));
}

Gradients AddToDenseGradient(const Backward& b) {
  return {{}, b.For(1, [&] { return Call<"GatherNd">({b.grad(0), b.input(0)}); }), {}, b.grad(0)};
}

void CwiseShape(ShapeContext& c) {
  const auto [count, sparse] = CheckSparse(c, 0);
  const std::optional<Shape> shape = Broadcast(sparse, c.shape(3));
  Check(shape && shape->IsCompatibleWith(sparse),
        "dense is {}, which does not broadcast to the sparse tensor's shape, {}", c.input(3),
        sparse);
  c.SetShape(0, {count});
}

template <OpName kOp>
void Cwise(KernelContext& c) {
  const Tensor partners = Picked(c.input(3).Reshaped({c.input(3).size()}), PlacesInDense(c));
  c.SetOutput(0, RunNow(OpDefOf<kOp>(), c.input(1), partners));
}

// The gradient of the dense operand, given a term for each entry.
Gradient SumIntoDense(const Backward& b, const Tensor& terms) {
  const Tensor& dense = b.input_like(3);
  const Tensor ones =
      Call<"Fill">({ShapeOf(b.input_like(1), DType::kInt64), Int(1, DType::kInt64)});
  const Tensor tickets = Call<"SparseDenseCwiseMul">(
      {b.input(0), ones, b.input(2), ReshapeLike(TicketsFor(dense), dense)});
  return ReshapeLike(SumByTicket(terms, tickets, dense), dense);
}

Gradients CwiseAddGradient(const Backward& b) {
  return {{}, b.grad(0), {}, b.For(3, [&] { return SumIntoDense(b, b.grad(0)); })};
}

// The op once more, on the incoming gradient.
Tensor ScaledByDense(const Backward& b) {
  return CallFirst(b.op().def(), Tensors{b.input(0), b.grad(0), b.input(2), Conj(b.input(3))}, {});
}

Gradients CwiseMulGradient(const Backward& b) {
  return {{}, b.For(1, [&] { return ScaledByDense(b); }), {}, b.For(3, [&] {
            return SumIntoDense(b, b.grad(0) * Conj(b.input(1)));
          })};
}

Gradients CwiseDivGradient(const Backward& b) {
  const Tensor scaled = ScaledByDense(b);
  return {{}, scaled, {}, b.For(3, [&] { return SumIntoDense(b, -scaled * Conj(b.output(0))); })};
}

OpBuilder AddCwise(OpTable& ops, const std::string& name, KernelFn kernel) {
  return ops
      .Add("SparseDenseCwise" + name +
           "(sp_indices: int64, sp_values: T, sp_shape: int64, dense: T) -> (output: T)"
           " [T: numeric]")
      .Shape(CwiseShape)
      .Kernel(std::move(kernel));
}

}  // namespace

CAPSTAN_OP_FAMILY(SparseArithmetic) {
  const std::string operands =
      "(a_indices: int64, a_values: T, a_shape: int64, b_indices: int64, b_values: T,"
      " b_shape: int64";
  ops.Add("SparseAdd" + operands +
          ", thresh: Treal) -> (sum_indices: int64, sum_values: T, sum_shape: int64)"
          " [T: numeric, Treal: real]")
      .Shape(UnionShape)
      .Kernel(AddSparse)
      .Gradient(Saves::Shapes(), AddSparseGradient);

  ops.Add(
         "SparseAddGrad(backprop_val_grad: T, a_indices: int64, b_indices: int64,"
         " sum_indices: int64) -> (a_val_grad: T, b_val_grad: T) [T: numeric]")
      .Shape(AddGradShape)
      .Kernel(AddGrad)
      .NotDifferentiable();

  for (const char* extreme : {"Maximum", "Minimum"}) {
    ops.Add(fmt::format("SparseSparse{}{}) -> (output_indices: int64, output_values: T) [T: real]",
                        extreme, operands))
        .Shape(UnionShape)
        .Kernel([extreme](KernelContext& c) {
          Combined(c, GetOp(extreme), PairOperands(c)).SetOutputs(c);
        })
        .LacksGradient();
  }

  ops.Add(
         "SparseTensorDenseAdd(a_indices: Tindices, a_values: T, a_shape: Tindices, b: T) ->"
         " (output: T) [T: numeric, Tindices: index]")
      .Shape(AddToDenseShape)
      .Kernel(AddToDense)
      .Gradient(Saves::Shapes(), AddToDenseGradient);

  AddCwise(ops, "Add", Cwise<"AddV2">).Gradient(Saves::Shapes(), CwiseAddGradient);
  AddCwise(ops, "Mul", Cwise<"Mul">).Gradient(Saves::Input(1, 3), CwiseMulGradient);
  AddCwise(ops, "Div", Cwise<"Div">).Gradient(Saves::Input(3) | Saves::Output(0), CwiseDivGradient);
}

}  // namespace capstan
