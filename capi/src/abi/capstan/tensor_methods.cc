// The functions of capstan/tensor.h and capstan/arrays.h that choose which ops to run.

#include <array>
#include <numeric>

#include "abi/boundary.h"
#include "abi/frames.h"
#include "capstan/arrays.h"
#include "ops/array/numpy/methods.h"
#include "ops/array/numpy/picking.h"
#include "runtime/call.h"
#include "runtime/number.h"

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

std::span<const Subscript> RequireSubscripts(const int64_t* numbers, int count) {
  static_assert(sizeof(Subscript) == 4 * sizeof(int64_t));
  return RequireArray(reinterpret_cast<const Subscript*>(numbers), count, "subscripts");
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
  return Capstan_Pick(frame, tensor, subscripts, num_subscripts, nullptr, 0);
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

Capstan_Result Capstan_Pick(Capstan_Frame* frame, TFE_TensorHandle* tensor,
                            const int64_t* subscripts, int num_subscripts,
                            TFE_TensorHandle** tensors, int num_tensors) {
  return OnTensor(frame, tensor, [&](const Tensor& x) {
    return PickedFrom(x, RequireSubscripts(subscripts, num_subscripts),
                      RequireTensors(tensors, num_tensors, "tensors"));
  });
}

Capstan_Result Capstan_AssignPart(Capstan_Frame* frame, TFE_TensorHandle* variable,
                                  const int64_t* subscripts, int num_subscripts,
                                  TFE_TensorHandle** tensors, int num_tensors,
                                  TFE_TensorHandle* value) {
  return OnTensor(frame, variable, [&](const Tensor& target) {
    AssignPicked(target, RequireSubscripts(subscripts, num_subscripts),
                 RequireTensors(tensors, num_tensors, "tensors"), RequireTensor(value, "value"));
    return Tensor();
  });
}

Capstan_Result Capstan_Variance(Capstan_Frame* frame, TFE_TensorHandle* tensor,
                                TFE_TensorHandle* axes, unsigned char keep_dims, int ddof,
                                unsigned char root) {
  return OnTensor(frame, tensor, [&](const Tensor& x) {
    return VarianceOf(x, RequireTensor(axes, "axes"), keep_dims != 0, ddof, root != 0);
  });
}

Capstan_Result Capstan_Softmax(Capstan_Frame* frame, TFE_TensorHandle* tensor, int axis,
                               unsigned char logarithm) {
  return OnTensor(frame, tensor,
                  [&](const Tensor& x) { return SoftmaxAlong(x, axis, logarithm != 0); });
}

Capstan_Result Capstan_Sort(Capstan_Frame* frame, TFE_TensorHandle* tensor, int axis,
                            unsigned char descending, unsigned char positions) {
  return OnTensor(frame, tensor, [&](const Tensor& x) -> Tensor {
    return SortedAlong(x, axis, descending != 0)[positions != 0 ? 1 : 0];
  });
}

Capstan_TensorList* Capstan_TopK(Capstan_Frame* frame, TFE_TensorHandle* tensor, int k, int axis,
                                 TF_Status* status) {
  return Guard(status, [&] {
    const FrameScope scope(FrameOf(frame));
    return new Capstan_TensorList{TopAlong(RequireTensor(tensor, "tensor"), k, axis)};
  });
}

Capstan_Result Capstan_Eye(Capstan_Frame* frame, int rows, int columns, TF_DataType dtype) {
  return GuardResult([&] {
    const FrameScope scope(FrameOf(frame));
    return ToHandle(IdentityMatrix(rows, columns, DTypeFromCode(dtype)));
  });
}

Capstan_Result Capstan_LinSpace(Capstan_Frame* frame, double start, double stop, int count,
                                TF_DataType dtype) {
  return GuardResult([&] {
    const FrameScope scope(FrameOf(frame));
    return ToHandle(EvenlySpaced(start, stop, count, DTypeFromCode(dtype)));
  });
}
