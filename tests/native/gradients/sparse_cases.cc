#include "gradients/cases.h"

namespace capstan::testing {
namespace {

Tensor Int64s(const Dims& values) { return Ints(values, DType::kInt64); }

Tensor IndexPairs(const Numbers& values) {
  return Make({std::ssize(values) / 2, 2}, values, DType::kInt64);
}

Tensor ToVariant(const Tensors& parts, bool batched) {
  return Call<"RaggedTensorToVariant">(parts, {{"batched_input", batched}});
}

Tensor ValuesOfVariant(const Tensor& encoded, int ragged_rank) {
  return CallAll<"RaggedTensorFromVariant">({encoded}, {{"input_ragged_rank", -1},
                                                        {"output_ragged_rank", ragged_rank},
                                                        {"Tvalues", DType::kFloat64}})
      .back();
}

}  // namespace

CAPSTAN_GRADIENT_CASES(Sparse) {
  // Out of order, with an empty row.
  const Tensor indices = IndexPairs({2, 1, 0, 3, 0, 0, 2, 3, 2, 0});
  const Tensor shape = Int64s({3, 4});
  cases.Op("SparseReorder", {indices, X({5}), shape});
  cases.Op("SparseSplit", {Int(1, DType::kInt64), indices, X({5}), shape}, {{"num_split", 3}});
  cases.Op("SparseSlice", {indices, X({5}), shape, Int64s({0, 1}), Int64s({3, 3})});
  cases.Op("SparseSliceGrad", {X({2}), indices, Int64s({2, 1}), IndexPairs({0, 0, 0, 2})});
  cases.Op("SparseFillEmptyRows", {indices, X({5}), Int64s({4, 4}), X({})});
  cases.Op("SparseFillEmptyRowsGrad", {Int64s({3, 0}), X({5})});
  cases.Op("SparseAdd", {indices, X({5}), shape, IndexPairs({0, 3, 1, 1}), X({2}), shape, Make(0)});
  cases.Op("SparseTensorDenseAdd", {indices, X({5}), shape, X({3, 4})});
  for (const char* op : {"SparseDenseCwiseAdd", "SparseDenseCwiseMul", "SparseDenseCwiseDiv"}) {
    cases.Op(op, {indices, X({5}), shape, X({3, 1}, 1, 2)});
    cases.Op(op, {indices, Z({5}), shape, Z({4}, 1, 2)});
  }
  cases.Op("SparseReduceSum", {indices, X({5}), shape, Int(-1)});
  cases.Op("SparseReduceSum", {indices, X({5}), shape, Ints({0, 1})}, {{"keep_dims", true}});
  cases.Op("SparseSoftmax", {indices, X({5}), shape});
  for (const bool flips_a : {false, true}) {
    for (const bool flips_b : {false, true}) {
      const int64_t depth = flips_a ? 3 : 4;
      const Shape dense = flips_b ? Shape{2, depth} : Shape{depth, 2};
      cases.Op("SparseTensorDenseMatMul", {indices, Z({5}), shape, Z(dense)},
               {{"adjoint_a", flips_a}, {"adjoint_b", flips_b}});
      cases
          .Op("SparseMatMul", {X({3, 4}), X(dense)},
              {{"transpose_a", flips_a}, {"transpose_b", flips_b}})
          .Float32();
    }
  }
  for (const char* kind : {"Sum", "Mean", "SqrtN"}) {
    for (const char* version : {"", "V2"}) {
      cases.Op(fmt::format("SparseSegment{}Grad{}", kind, version),
               {X({3, 2}), Ints({4, 1, 4, 0}), Ints({2, 0, 2, 2}), Int(6)});
    }
  }
}

CAPSTAN_GRADIENT_CASES(Ragged) {
  const Tensor outer = Int64s({0, 2, 2, 3});
  const Tensor inner = Int64s({0, 1, 4, 5});
  cases.Op("RaggedGather", {outer, inner, X({5, 2}), Ints({2, 0, 1, 2})},
           {{"OUTPUT_RAGGED_RANK", 2}});
  cases.Op("RaggedGather", {inner, X({5}), Int(1)}, {{"OUTPUT_RAGGED_RANK", 0}});
  cases.Op("RaggedTensorToSparse", {outer, inner, X({5, 2})});
  cases.Op("RaggedFillEmptyRows", {Int64s({0, 0, 2}), X({3}), Int(4, DType::kInt64), X({})});
  cases.Op("RaggedFillEmptyRowsGrad", {Int64s({3, 0}), X({5})});

  for (const bool batched : {false, true}) {
    cases
        .Chain("variants, used twice", {outer, inner, X({5, 2})},
               [batched](const Tensors& x) -> Tensors {
                 const Tensor encoded = ToVariant(x, batched);
                 return {ValuesOfVariant(encoded, 2) * ValuesOfVariant(encoded, 2)};
               })
        .Covers("RaggedTensorToVariantGradient");
    cases.Chain("variants of a dense tensor", {X({3, 2})}, [batched](const Tensors& x) -> Tensors {
      return {ValuesOfVariant(ToVariant(x, batched), 0)};
    });
  }
  cases.Chain("variants in a shape that may be unknown",
              {Int64s({0, 1, 3, 3, 5}), X({5}), Ints({2, 2})}, [](const Tensors& x) -> Tensors {
                const Tensor rows = ToVariant({x[0], x[1]}, true);
                return {ValuesOfVariant(Call<"Reshape">({rows, x[2]}), 2)};
              });
  cases.Chain("one row of a list of variants", {outer, inner, X({5, 2})},
              [](const Tensors& x) -> Tensors {
                const Tensor list = Call<"TensorListFromTensor">({ToVariant(x, true), Ints({})});
                const Tensor row = Call<"TensorListGetItem">({list, Int(2), Ints({})},
                                                             {{"element_dtype", DType::kVariant}});
                return {ValuesOfVariant(row, 1)};
              });
}

}  // namespace capstan::testing
