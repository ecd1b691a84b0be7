#include "ops/array/indexing/indexing.h"
#include "ops/array/indexing/strided_slice.h"
#include "ops/state/handles.h"

// Reading and writing parts of a variable. These hold its lock instead of taking a snapshot, which
// would make a write on another thread copy the whole of it.

namespace capstan {
namespace {

// Checks the other inputs against a variable's shape, which a graph may know only in part.
using FitCheck = void (*)(const ShapeContext& c, const Shape& whole);

void CheckRowUpdates(const ShapeContext& c, const Shape& whole) {
  Check(!whole.IsScalar(), "a scalar variable has no rows");
  const Shape expected = c.shape(1).Concat(whole.Slice(1));
  Check(c.shape(2).IsScalar() || expected.IsCompatibleWith(c.shape(2)),
        "updates must be a scalar or have shape {}, for indices {} into a variable of shape {}, "
        "got {}",
        expected, c.input(1), whole, c.input(2));
}

void CheckNdUpdatesOf(const ShapeContext& c, const Shape& whole) {
  IgnoresBadIndices(c.op());
  CheckNdUpdates(whole, c.shape(1), c.shape(2));
}

void CheckSliceValue(const ShapeContext& c, const Shape& whole) {
  StridedSlice(c, whole, 1).CheckAssignable(c.input(4));
}

// The last input holds what is written.
void AddWrite(OpTable& ops, const std::string& signature, FitCheck check,
              std::function<void(const KernelContext&, const Tensor& target)> write) {
  ops.Add(signature)
      .Shape([check](ShapeContext& c) {
        if (!c.input(0).has_data()) check(c, HeldShape(c, 0, c.inputs().back().dtype()));
      })
      .Kernel([check, write = std::move(write)](KernelContext& c) {
        VariableUpdate variable(c.inputs().first(1));
        RequireHeldDType(variable.Peek(0), c.inputs().back().dtype());
        check(c, variable.Peek(0).shape());
        write(c, variable.Writable(0));
      })
      .Stateful();
}

template <typename Read>
void ReadPart(KernelContext& c, const Read& read) {
  const VariableUpdate variable(c.inputs().first(1));
  RequireHeldDType(variable.Peek(0), c.output_dtype(0));
  c.SetOutput(0, read(variable.Peek(0)));
}

// The axis that ResourceGather works along is the first after the batch axes.
std::optional<int64_t> AxisOf(const Op& op, const Tensor& indices) {
  const int64_t batch_dims = op.attr<int64_t>("batch_dims");
  if (batch_dims >= 0) return batch_dims;
  if (indices.rank() < 0) return std::nullopt;
  return batch_dims + indices.rank();
}

void RowsShape(ShapeContext& c) {
  if (c.input(0).has_data()) return;
  c.SetShape(0, GatherShape(HeldShape(c, 0, c.output_dtype(0)), c.shape(1),
                            AxisOf(c.op(), c.input(1)), c.attr<int64_t>("batch_dims")));
}

void ReadRows(KernelContext& c) {
  ReadPart(c, [&](const Tensor& table) {
    return GatherSlices(table, c.input(1), AxisOf(c.op(), c.input(1)).value_or(0),
                        c.attr<int64_t>("batch_dims"));
  });
}

Gradients RowsGradient(const Backward& b) {
  const int64_t batch_dims = b.attr<int64_t>("batch_dims");
  const std::optional<int64_t> axis = AxisOf(b.op(), b.input(1));
  return GatherGradient(b.grad(0), b.input(0), b.input(1),
                        axis ? Int(*axis) : RankOf(b.input(1)) + Int(batch_dims), batch_dims);
}

}  // namespace

CAPSTAN_OP_FAMILY(VariableSlices) {
  ops.Add(
         "ResourceGather(resource: resource, indices: Tindices) -> (output: dtype)"
         " [batch_dims: int = 0, validate_indices: bool = true, dtype: type, Tindices: index]")
      .Shape(RowsShape)
      .Kernel(ReadRows)
      .Stateful()
      .Gradient(Saves::Shapes(), RowsGradient);

  ops.Add(
         "ResourceGatherNd(resource: resource, indices: Tindices) -> (output: dtype)"
         " [dtype: type, Tindices: index]")
      .Shape([](ShapeContext& c) {
        c.SetShape(0, NdSlicesShape(HeldShape(c, 0, c.output_dtype(0)), c.shape(1)));
      })
      .Kernel([](KernelContext& c) {
        ReadPart(c, [&](const Tensor& table) { return GatherNdSlices(table, c.input(1), false); });
      })
      .Stateful()
      .Gradient(Saves::Shapes(), [](const Backward& b) {
        return GatherNdGradient(b.grad(0), b.input(0), b.input(1));
      });

  struct Variety {
    std::string_view name;
    Combiner combiner;
    std::string_view dtypes;
  };
  for (const Variety& variety : {Variety{"Update", Combiner::kAssign, "type"},
                                 {"Add", Combiner::kSum, "numeric"},
                                 {"Sub", Combiner::kSubtract, "numeric"},
                                 {"Mul", Combiner::kProduct, "numeric"},
                                 {"Div", Combiner::kDivide, "numeric"},
                                 {"Min", Combiner::kMin, "real"},
                                 {"Max", Combiner::kMax, "real"}}) {
    const Combiner combiner = variety.combiner;
    AddWrite(ops,
             fmt::format("ResourceScatter{}(resource: resource, indices: Tindices, updates: dtype)"
                         " -> () [dtype: {}, Tindices: index]",
                         variety.name, variety.dtypes),
             CheckRowUpdates, [combiner](const KernelContext& c, const Tensor& target) {
               ScatterSlices(combiner, c.input(1), c.input(2), target);
             });
    if (combiner == Combiner::kProduct || combiner == Combiner::kDivide) continue;
    AddWrite(ops,
             fmt::format("ResourceScatterNd{}(ref: resource, indices: Tindices, updates: T) -> ()"
                         " [T: {}, Tindices: index, use_locking: bool = true,"
                         " bad_indices_policy: string = '']",
                         variety.name, variety.dtypes),
             CheckNdUpdatesOf, [combiner](const KernelContext& c, const Tensor& target) {
               ScatterNdSlices(combiner, c.input(1), c.input(2), target, IgnoresBadIndices(c.op()));
             });
  }

  AddWrite(ops,
           "ResourceStridedSliceAssign(ref: resource, begin: Index, end: Index, strides: Index,"
           " value: T) -> () [T: type, Index: index, " CAPSTAN_SLICE_MASKS "]",
           CheckSliceValue, [](const KernelContext& c, const Tensor& target) {
             StridedSlice(c, target.shape(), 1).Assign(c.input(4), target);
           });
}

}  // namespace capstan
