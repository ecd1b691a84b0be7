#include "capstan/parts.h"

#include "abi/frames.h"
#include "abi/name_lists.h"
#include "abi/tensors.h"
#include "model/parts.h"
#include "ops/ragged/row_splits.h"
#include "ops/sparse/sparse_tensor.h"

using namespace capstan;
using namespace capstan::abi;

namespace {

TensorSpan RequireParts(int layout, TFE_TensorHandle** parts, int num_parts) {
  Check(num_parts == CountOfParts(layout), "layout {} has {} parts, not {}", layout,
        CountOfParts(layout), num_parts);
  return RequireTensors(parts, num_parts, "parts");
}

void CheckSparseParts(const Tensor& indices, const Tensor& values, const Tensor& shape) {
  Check(indices.dtype() == DType::kInt64 && shape.dtype() == DType::kInt64 &&
            DimsAgree(values.rank(), 1) && DimsAgree(shape.rank(), 1) &&
            indices.shape().IsCompatibleWith({values.size(), shape.size()}),
        "a sparse tensor has indices int64[n,rank], values [n] and a shape int64[rank]; got {}, {} "
        "and {}",
        indices, values, shape);
  if (shape.Known() == nullptr) return;
  const Dims dims = shape.Known()->ToInts();
  Check(Shape(dims).IsFullyKnown(), "a sparse tensor cannot have the shape {}", dims);
  if (indices.Known() != nullptr) CheckInside(Coordinates(*indices.Known()), dims, "indices");
}

void CheckRaggedParts(const Tensor& values, TensorSpan levels) {
  Check(values.rank() != 0, "a ragged tensor's values cannot be a scalar, got {}", values);
  int64_t items = values.dim(0);
  for (size_t level = levels.size(); level-- > 0;) {
    const Tensor& splits = levels[level];
    Check(kIndex.Contains(splits.dtype()) && splits.dtype() == levels[0].dtype() &&
              DimsAgree(splits.rank(), 1),
          "row splits must be vectors, all of int64 or all of int32; got {}", splits);
    if (splits.Known() != nullptr && items >= 0) {
      CheckedRowSplits(*splits.Known(), items, fmt::format("row splits {}", level));
    }
    items = splits.size() < 0 ? kUnknownDim : splits.size() - 1;
  }
}

Tensor ZeroLike(const Tensor& values) { return Literal(Tensor::Zeros(values.dtype(), Shape())); }

Tensor PartsToDense(int layout, TensorSpan parts, const Tensor& filler) {
  if (layout == kDenseLayout) return Call<"Identity">({parts[0]});
  if (layout == kSparseLayout) {
    const Tensors sorted = CallAll<"SparseReorder">({parts[0], parts[1], parts[2]});
    return Call<"SparseToDense">(
        {sorted[0], parts[2], sorted[1], filler ? filler : ZeroLike(parts[1])});
  }
  Tensors inputs = {Int(-1), parts[0], filler ? filler : ZeroLike(parts[0])};
  inputs.append(parts.subspan(1));
  return Call<"RaggedTensorToTensor">(inputs,
                                      {{"row_partition_types", Names(layout, "ROW_SPLITS")}});
}

Tensors PartsToSparse(int layout, TensorSpan parts) {
  if (layout == kSparseLayout) return CallAll<"IdentityN">(Tensors(parts.begin(), parts.end()));
  if (layout == kDenseLayout) {
    const Tensor& dense = parts[0];
    const Tensor indices = Call<"Where">({Call<"NotEqual">({dense, ZeroLike(dense)})});
    return {indices, Call<"GatherNd">({dense, indices}), ShapeOf(dense, DType::kInt64)};
  }
  Tensors inputs(parts.begin() + 1, parts.end());
  inputs.push_back(parts[0]);
  return CallAll<"RaggedTensorToSparse">(inputs);
}

}  // namespace

TFE_TensorHandle* Capstan_PartNames(const char* name, int layout, TF_Status* status) {
  return Guard(status, [&] { return NamesToHandle(PartNames(&Require(name, "name"), layout)); });
}

Capstan_TensorList* Capstan_ValuesNamedBy(TFE_TensorHandle* names, TF_Status* status) {
  return Guard(status, [&] {
    Names values;
    Dims layouts;
    for (const auto& [name, layout] : ValuesNamedBy(RequireNames(names, "names"))) {
      values.push_back(name);
      layouts.push_back(layout);
    }
    return new Capstan_TensorList{{NamesToTensor(values), Tensor::OfInts(layouts)}};
  });
}

void Capstan_CheckParts(int layout, TFE_TensorHandle** parts, int num_parts, TF_Status* status) {
  Guard(status, [&] {
    const TensorSpan all = RequireParts(layout, parts, num_parts);
    if (layout == kSparseLayout) CheckSparseParts(all[0], all[1], all[2]);
    if (layout > 0) CheckRaggedParts(all[0], all.subspan(1));
  });
}

Capstan_Result Capstan_PartsToDense(Capstan_Frame* frame, int layout, TFE_TensorHandle** parts,
                                    int num_parts, TFE_TensorHandle* filler) {
  return GuardResult([&] {
    const FrameScope scope(FrameOf(frame));
    const Tensor given = filler != nullptr ? RequireTensor(filler, "filler") : Tensor();
    return ToHandle(PartsToDense(layout, RequireParts(layout, parts, num_parts), given));
  });
}

Capstan_TensorList* Capstan_PartsToSparse(Capstan_Frame* frame, int layout,
                                          TFE_TensorHandle** parts, int num_parts,
                                          TF_Status* status) {
  return Guard(status, [&] {
    const FrameScope scope(FrameOf(frame));
    return new Capstan_TensorList{PartsToSparse(layout, RequireParts(layout, parts, num_parts))};
  });
}

Capstan_Result Capstan_RowSplits(Capstan_Frame* frame, TFE_TensorHandle* lengths) {
  return GuardResult([&] {
    const FrameScope scope(FrameOf(frame));
    const Tensor& given = RequireTensor(lengths, "lengths");
    Check(kIndex.Contains(given.dtype()) && DimsAgree(given.rank(), 1),
          "the rows' lengths must be a vector of int64 or int32, got {}", given);
    return ToHandle(Concat({Ints({0}, given.dtype()), Call<"Cumsum">({given, Int(0)})}));
  });
}
