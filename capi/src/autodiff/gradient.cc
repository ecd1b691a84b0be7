#include "autodiff/gradient.h"

#include "runtime/call.h"
#include "runtime/context.h"
#include "runtime/execute.h"

namespace capstan {

Gradient Gradient::Rows(Tensor values, Tensor indices, Tensor dense_shape) {
  Gradient gradient(std::move(values));
  gradient.indices_ = std::move(indices);
  gradient.dense_shape_ = std::move(dense_shape);
  return gradient;
}

Tensor Gradient::ToDense() const {
  if (!is_sparse()) return values_;
  const std::optional<Dims> dims = KnownInts(dense_shape_);
  const Tensor rows = dims && !dims->empty() ? Int(dims->front(), DType::kInt64)
                                             : Call<"GatherV2">({dense_shape_, Int(0), Int(0)});
  return Call<"UnsortedSegmentSum">({values_, indices_, rows});
}

Gradient Accumulate(Gradient a, Gradient b) {
  if (!a || !b) return a ? std::move(a) : std::move(b);
  if (a.is_sparse() && b.is_sparse()) {
    const Tensor axis = Int(0);
    return Gradient::Rows(
        Call<"ConcatV2">({a.values(), b.values(), axis}),
        Call<"ConcatV2">({a.indices(), Cast(b.indices(), a.indices().dtype()), axis}),
        a.dense_shape());
  }
  // Letting go of both first allows the sum to be written over one of them.
  const Tensor terms[] = {std::exchange(a, {}).ToDense(), std::exchange(b, {}).ToDense()};
  const OpDef& add = terms[0].dtype() == DType::kVariant ? OpDefOf<"AddN">() : OpDefOf<"AddV2">();
  return std::move(Execute(CurrentFrame(), Context::Default(), *Prepare(add), terms, 0b11)[0]);
}

}  // namespace capstan
