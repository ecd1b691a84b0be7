// Array ops that TensorFlow has replaced by more general ones, and old graphs still hold.

#include "ops/array/array_support.h"
#include "ops/composite.h"

namespace capstan {
namespace {

Tensor PaddingFor(const Tensor& x) { return Literal(Tensor::Zeros(x.dtype(), Shape())); }

void AddOlderDiagonals(OpTable& ops) {
  for (const std::string prefix : {"Matrix", "BatchMatrix"}) {
    AddComposite(
        ops, prefix + "Diag(diagonal: T) -> (output: T) [T: plain|string]",
        [](const Op&, TensorSpan x) {
          return CallAll<"MatrixDiagV3">({x[0], Int(0), Int(-1), Int(-1), PaddingFor(x[0])});
        })
        .Internal();
    AddComposite(ops, prefix + "DiagPart(input: T) -> (diagonal: T) [T: plain|string]",
                 [](const Op&, TensorSpan x) {
                   return CallAll<"MatrixDiagPartV3">({x[0], Int(0), PaddingFor(x[0])});
                 })
        .Internal();
    AddComposite(
        ops, prefix + "SetDiag(input: T, diagonal: T) -> (output: T) [T: plain|string]",
        [](const Op&, TensorSpan x) { return CallAll<"MatrixSetDiagV3">({x[0], x[1], Int(0)}); })
        .Internal();
  }
  constexpr std::pair<const char*, const char*> kSuccessors[] = {
      {"MatrixDiagV2(diagonal: T, k: int32, num_rows: int32, num_cols: int32, padding_value: T)"
       " -> (output: T)",
       "MatrixDiagV3"},
      {"MatrixDiagPartV2(input: T, k: int32, padding_value: T) -> (diagonal: T)",
       "MatrixDiagPartV3"},
      {"MatrixSetDiagV2(input: T, diagonal: T, k: int32) -> (output: T)", "MatrixSetDiagV3"},
      {"BatchMatrixBandPart(input: T, num_lower: int64, num_upper: int64) -> (band: T)",
       "MatrixBandPart"},
  };
  for (const auto& entry : kSuccessors) {
    AddComposite(ops, fmt::format("{} [T: plain|string]", entry.first),
                 [successor = entry.second](const Op&, TensorSpan x) {
                   return CallAll(GetOp(successor), x, {{"align", "LEFT_LEFT"}});
                 })
        .Internal();
  }
}

CompositeBody InSquareBlocks(const char* successor) {
  return [successor](const Op& op, TensorSpan x) {
    const int64_t block = op.attr<int64_t>("block_size");
    return CallAll(GetOp(successor), Tensors{x[0], Ints({block, block}, DType::kInt64), x[1]}, {});
  };
}

// TensorFlow may write into x itself. Here only the result changes, as with every other op.
CompositeBody ChangingRows(const char* scatter) {
  return [scatter](const Op&, TensorSpan x) {
    const Tensor rows = ExpandDims(Call<"FloorMod">({x[1], DimOf(x[0], 0)}), 1);
    return CallAll(GetOp(scatter), Tensors{x[0], rows, x[2]}, {});
  };
}

void CheckChangedRows(ShapeContext& c) {
  c.WithRankAtLeast(0, 1);
  c.WithRank(1, 1);
}

void CheckSingleRows(ShapeContext& c) {
  for (int i = 0; i < c.num_inputs(); ++i) {
    Check(DimsAgree(c.WithRankAtLeast(i, 1)[0], 1), "each value must be one row, got {}",
          c.input(i));
  }
}

}  // namespace

CAPSTAN_OP_FAMILY(OlderArrays) {
  AddOlderDiagonals(ops);
  const ShapeRule of_images = [](ShapeContext& c) { c.WithRank(0, 4); };
  AddComposite(ops,
               "SpaceToBatch(input: T, paddings: Tpaddings) -> (output: T)"
               " [T: plain|string, Tpaddings: index = int32, block_size: int >= 2]",
               InSquareBlocks("SpaceToBatchND"), of_images)
      .Internal();
  AddComposite(ops,
               "BatchToSpace(input: T, crops: Tidx) -> (output: T)"
               " [T: plain|string, block_size: int >= 2, Tidx: index = int32]",
               InSquareBlocks("BatchToSpaceND"), of_images)
      .Internal();

  for (const auto& [name, scatter] : {std::pair{"Update", "TensorScatterUpdate"},
                                      {"Add", "TensorScatterAdd"},
                                      {"Sub", "TensorScatterSub"}}) {
    AddComposite(ops, fmt::format("Inplace{}(x: T, i: int32, v: T) -> (y: T) [T: type]", name),
                 ChangingRows(scatter), CheckChangedRows)
        .Internal();
  }
  AddComposite(ops,
               "ScatterNdNonAliasingAdd(input: T, indices: Tindices, updates: T) -> (output: T)"
               " [T: plain, Tindices: index, bad_indices_policy: string = '']",
               [](const Op& op, TensorSpan x) {
                 return CallAll(OpDefOf<"TensorScatterAdd">(), x, AttrsOf(op));
               })
      .Internal();
  AddComposite(
      ops, "ParallelConcat(values: N*T) -> (output: T) [N: int >= 1, T: type, shape: shape]",
      [](const Op& op, TensorSpan x) {
        return CallAll<"EnsureShape">({Concat({x.begin(), x.end()})}, AttrsOf(op));
      },
      CheckSingleRows)
      .Internal();

  // Zeros even without `init`, so that no earlier tensor's contents show.
  ops.Add("Empty(shape: int32) -> (output: dtype) [dtype: plain|string, init: bool = false]")
      .Shape([](ShapeContext& c) { c.SetShape(0, c.ShapeFrom(0)); })
      .Kernel([](KernelContext& c) { c.AllocateZeros(0); })
      .Stateful()
      .NotDifferentiable()
      .Internal();
}

}  // namespace capstan
