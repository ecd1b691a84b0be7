#include "runtime/table/op_context.h"

#include <algorithm>
#include <cstring>

#include "cpu/elementwise/convert.h"
#include "cpu/threads/parallel.h"

namespace capstan {

ShapeContext::ShapeContext(const Op& op, TensorSpan inputs) : op_(op), inputs_(inputs) {
  for (const DType dtype : op.ResolveTypes(inputs)) output_types_.emplace_back().dtype = dtype;
}

const std::string& ShapeContext::input_name(int i) const {
  for (const ArgDef& arg : op_.def().inputs) {
    i -= op_.LengthOf(arg, num_inputs());
    if (i < 0) return arg.name;
  }
  Fail(Code::kInternal, "no such input");
}

Shape ShapeContext::WithRank(int i, int rank) const {
  if (!shape(i).has_rank()) return Shape::OfRank(rank);
  if (shape(i).rank() != rank) {
    Fail(Code::kInvalidArgument, "{} must have rank {}, got {}", input_name(i), rank, input(i));
  }
  return shape(i);
}

const Shape& ShapeContext::WithRankAtLeast(int i, int rank) const {
  if (shape(i).has_rank() && shape(i).rank() < rank) {
    Fail(Code::kInvalidArgument, "{} must have rank {} or more, got {}", input_name(i), rank,
         input(i));
  }
  return shape(i);
}

const Shape& ShapeContext::WithRankAtMost(int i, int rank) const {
  if (shape(i).rank() > rank) {
    Fail(Code::kInvalidArgument, "{} must have rank {} or less, got {}", input_name(i), rank,
         input(i));
  }
  return shape(i);
}

Shape ShapeContext::SameShape(int i, int j) const {
  if (auto merged = Merge(shape(i), shape(j))) return std::move(*merged);
  Fail(Code::kInvalidArgument, "shapes differ: {} is {}, {} is {}", input_name(i), input(i),
       input_name(j), input(j));
}

std::optional<Dims> ShapeContext::KnownInts(int i) const {
  if (const Tensor* value = input(i).Known()) return value->ToInts();
  return std::nullopt;
}

std::optional<int64_t> ShapeContext::KnownInt(int i) const {
  if (input(i).size() >= 0 && input(i).size() != 1) {
    Fail(Code::kInvalidArgument, "{} must hold one element, got {}", input_name(i), input(i));
  }
  if (const Tensor* value = input(i).Known()) return value->ToInt();
  return std::nullopt;
}

std::optional<Dims> ShapeContext::PartialInts(int i) const {
  if (auto values = KnownInts(i)) return values;
  if (const Symbol* symbol = input(i).symbol(); symbol && symbol->partial) return symbol->partial;
  const int64_t size = input(i).size();
  if (size < 0 || size > int64_t{2} * kMaxRank) return std::nullopt;
  return Dims(size, kUnknownValue);
}

Shape ShapeContext::ShapeFrom(int i) const {
  WithRank(i, 1);
  Check(input(i).size() <= kMaxRank, "rank {} is above the limit of {}", input(i).size(), kMaxRank);
  std::optional<Dims> dims = PartialInts(i);
  if (!dims) return Shape::Unknown();
  // In a known value, the marker for an unknown element is just a negative number.
  const bool is_known = input(i).Known() != nullptr;
  const auto is_bad = [=](int64_t dim) { return dim < 0 && (is_known || dim != kUnknownValue); };
  if (std::ranges::any_of(*dims, is_bad)) {
    Fail(Code::kInvalidArgument, "{} has a negative dimension: {}", input_name(i), *dims);
  }
  std::ranges::replace(*dims, kUnknownValue, kUnknownDim);
  return *dims;
}

void ShapeContext::SetType(int i, const TensorType& type) {
  output_types_[i].shape = type.shape;
  output_types_[i].handle = type.handle;
}

void ShapeContext::SetLike(int i, const Tensor& tensor) {
  SetShape(i, tensor.shape());
  if (kHandle.Contains(tensor.dtype()) && tensor.dtype() == output_dtype(i)) {
    output_types_[i].handle = tensor.type().handle;
  }
}

void ShapeContext::ReplaceOperands(TensorSpan inputs, const DTypes& output_dtypes) {
  inputs_ = inputs;
  for (int i = 0; i < num_outputs(); ++i) output_types_[i].dtype = output_dtypes[i];
}

KernelContext::KernelContext(const Frame& frame, Context& context, const Op& op, TensorSpan inputs,
                             uint32_t donated, Tensors& outputs)
    : ShapeContext(op, inputs),
      frame_(frame),
      context_(context),
      donated_(inputs.size() < 32 ? donated & ((1U << inputs.size()) - 1) : donated),
      outputs_(outputs) {
  outputs_.resize(num_outputs());
}

const Tensor& KernelContext::Allocate(int i, const Shape& shape) {
  return outputs_[i] = Tensor::Allocate(output_dtype(i), shape);
}

const Tensor& KernelContext::AllocateZeros(int i) {
  return outputs_[i] = Tensor::Zeros(output_dtype(i), output_shape(i));
}

const Tensor& KernelContext::AllocateInPlace(int i) {
  for (uint32_t left = donated_; left != 0 && __builtin_ctz(left) < num_inputs();
       left &= left - 1) {
    const Tensor& candidate = input(__builtin_ctz(left));
    if (candidate.dtype() == output_dtype(i) && kPlain.Contains(candidate.dtype()) &&
        candidate.size() == output_shape(i).NumElements() && candidate.IsUnique()) {
      return outputs_[i] = candidate.Reshaped(output_shape(i));
    }
  }
  return Allocate(i);
}

void KernelContext::SetOutput(int i, Tensor value) {
  if (value.dtype() != output_dtype(i)) {
    Fail(Code::kInvalidArgument, "output {} must be {}, got {}", i, output_dtype(i), value);
  }
  // A kernel that records itself returns tensors that the tapes already know by their ids.
  const bool keeps_id = op().def().records_itself || value.IsSoleReference();
  outputs_[i] = keeps_id ? std::move(value) : value.Alias();
}

void KernelContext::RunWidened(const KernelFn& kernel) {
  const TensorSpan narrow_inputs = inputs();
  DTypes narrow;
  DTypes wide;
  for (int i = 0; i < num_outputs(); ++i) {
    narrow.push_back(output_dtype(i));
    wide.push_back(cpu::WideTypeOf(output_dtype(i)));
  }
  const auto is_wide = [](const Tensor& t) { return cpu::WideTypeOf(t.dtype()) == t.dtype(); };
  if (narrow == wide && std::ranges::all_of(narrow_inputs, is_wide)) {
    kernel(*this);
    return;
  }
  Tensors wide_inputs;
  for (const Tensor& input : narrow_inputs) {
    wide_inputs.push_back(Converted(input, cpu::WideTypeOf(input.dtype())));
  }
  ReplaceOperands(wide_inputs, wide);
  kernel(*this);
  ReplaceOperands(narrow_inputs, narrow);
  for (int i = 0; i < num_outputs(); ++i) {
    if (outputs_[i]) outputs_[i] = Converted(outputs_[i], narrow[i]);
  }
}

KernelFn Widened(KernelFn kernel) {
  return [kernel = std::move(kernel)](KernelContext& c) { c.RunWidened(kernel); };
}

Tensor Converted(const Tensor& tensor, DType dtype) {
  const DType from = tensor.dtype();
  if (from == dtype) return tensor;
  Check(kPlain.Contains(from) && kPlain.Contains(dtype), "cannot convert {} to {}", tensor, dtype);
  Tensor result = Tensor::Allocate(dtype, tensor.shape());
  cpu::ParallelFor(tensor.size(), 1, [&](int64_t begin, int64_t end) {
    cpu::Convert(from, tensor.data<char>() + begin * SizeOf(from), dtype,
                 result.data<char>() + begin * SizeOf(dtype), end - begin);
  });
  return result;
}

void SameAsInput(ShapeContext& c) { c.SetLike(0, c.input(0)); }

void BroadcastInputs(ShapeContext& c) {
  c.SetShape(0, c.shape(0));
  for (int i = 1; i < c.num_inputs(); ++i) {
    if (c.shape(i) == c.output_shape(0)) continue;
    const std::optional<Shape> shape = Broadcast(c.output_shape(0), c.shape(i));
    if (!shape) {
      const int other = i > 1 && Broadcast(c.shape(0), c.shape(i)) ? 1 : 0;
      Fail(Code::kInvalidArgument, "shapes do not broadcast: {} is {}, {} is {}",
           c.input_name(other), c.input(other), c.input_name(i), c.input(i));
    }
    c.SetShape(0, *shape);
  }
}

void ScalarOutputs(ShapeContext& c) {
  for (int i = 0; i < c.num_outputs(); ++i) c.SetShape(i, Shape());
}

void UnknownOutputs(ShapeContext& /*c*/) {}

}  // namespace capstan
