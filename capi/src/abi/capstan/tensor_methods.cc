// The functions of capstan/tensor.h that choose which ops to run.

#include <array>
#include <numeric>

#include "abi/boundary.h"
#include "abi/frames.h"
#include "capstan/tensor.h"
#include "runtime/call.h"
#include "runtime/number.h"
#include "runtime/subscript.h"

using namespace capstan;
using namespace capstan::abi;

namespace {

template <typename Body>
Capstan_Result OnTensor(const Capstan_Frame* frame, TFE_TensorHandle* tensor, const Body& body) {
  return GuardResult([&] {
    const FrameScope scope(FrameOf(frame));
    return ToHandle(body(RequireTensor(tensor, "tensor")));
  });
}

Tensor AllAxes(const Tensor& x, bool reversed) {
  const int rank = GradientTypeOf(x).shape.rank();
  if (rank < 0) {
    return reversed ? Call<"Range">({RankOf(x) - 1, Int(-1), Int(-1)})
                    : Call<"Range">({Int(0), RankOf(x), Int(1)});
  }
  Dims axes(rank, 0);
  std::iota(axes.begin(), axes.end(), 0);
  if (reversed) std::reverse(axes.begin(), axes.end());
  return Ints(axes);
}

// `known` is the size, or negative if `compute` must give it in an index dtype.
template <typename Compute>
Tensor SizeAs(TF_DataType code, int64_t known, const Compute& compute) {
  const DType dtype = DTypeFromCode(code);
  Check((kIndex | kInexact).Contains(dtype),
        "a size cannot be {}; ask for int32, int64 or a floating-point dtype", dtype);
  if (known >= 0) return Literal(NumberAs(known, dtype));
  return Cast(compute(dtype == DType::kInt32 ? dtype : DType::kInt64), dtype);
}

// Never freed, since other threads may multiply while the process exits.
const Op& PlainMatMul(bool transpose_a, bool transpose_b) {
  const auto prepare = [](bool a, bool b) {
    return Prepare("MatMul", {{"transpose_a", a}, {"transpose_b", b}});
  };
  static const auto& ops = *new std::array{prepare(false, false), prepare(false, true),
                                           prepare(true, false), prepare(true, true)};
  return *ops[(transpose_a ? 2 : 0) + (transpose_b ? 1 : 0)];
}

Tensor MatMul(const Tensor& a, const Tensor& b, bool transpose_a, bool transpose_b) {
  if (a.rank() == 2 && b.rank() == 2) {
    return CallAll(PlainMatMul(transpose_a, transpose_b), Tensors{a, b})[0];
  }
  if (!transpose_a && !transpose_b) return Call<"BatchMatMulV2">({a, b});
  // The batched op conjugates as it transposes.
  return Call<"BatchMatMulV2">({transpose_a ? Conj(a) : a, transpose_b ? Conj(b) : b},
                               {{"adj_x", transpose_a}, {"adj_y", transpose_b}});
}

}  // namespace

Capstan_Result Capstan_Subscript(Capstan_Frame* frame, TFE_TensorHandle* tensor,
                                 const int64_t* subscripts, int num_subscripts) {
  return OnTensor(frame, tensor, [&](const Tensor& x) {
    static_assert(sizeof(Subscript) == 4 * sizeof(int64_t));
    return ApplySubscripts(x, RequireArray(reinterpret_cast<const Subscript*>(subscripts),
                                           num_subscripts, "subscripts"));
  });
}

Capstan_Result Capstan_AllAxes(Capstan_Frame* frame, TFE_TensorHandle* tensor,
                               unsigned char reversed) {
  return OnTensor(frame, tensor, [&](const Tensor& x) { return AllAxes(x, reversed != 0); });
}

Capstan_Result Capstan_Size(Capstan_Frame* frame, TFE_TensorHandle* tensor, TF_DataType dtype) {
  return OnTensor(frame, tensor, [&](const Tensor& x) {
    return SizeAs(dtype, GradientTypeOf(x).shape.NumElements(),
                  [&](DType index) { return CountOf(x, index); });
  });
}

Capstan_Result Capstan_AxisSize(Capstan_Frame* frame, TFE_TensorHandle* tensor, int axis,
                                TF_DataType dtype) {
  return OnTensor(frame, tensor, [&](const Tensor& x) {
    const Shape shape = GradientTypeOf(x).shape;
    NormalizeAxis(axis, shape.has_rank() ? shape.rank() : kMaxRank);
    return SizeAs(dtype, shape[axis], [&](DType index) { return DimOf(x, axis, index); });
  });
}

Capstan_Result Capstan_MatMul(Capstan_Frame* frame, TFE_TensorHandle* a, TFE_TensorHandle* b,
                              unsigned char transpose_a, unsigned char transpose_b) {
  return OnTensor(frame, a, [&](const Tensor& left) {
    return MatMul(left, RequireTensor(b, "b"), transpose_a != 0, transpose_b != 0);
  });
}
