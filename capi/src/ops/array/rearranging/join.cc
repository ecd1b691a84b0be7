// Ops that join tensors along an axis, and their inverses.

#include <algorithm>
#include <cstring>

#include "ops/array/array_support.h"

namespace capstan {
namespace {

// Copies between `whole` and the `parts` that lie side by side in each of its `rows` rows.
void CopyParts(const Tensor& whole, TensorSpan parts, int64_t rows, bool into_whole) {
  if (whole.size() == 0) return;
  const int64_t row_size = whole.size() / rows;
  const auto bytes = static_cast<int64_t>(SizeOf(whole.dtype()));
  // A band of rows at a time, so that the whole passes through the cache once.
  constexpr int64_t kBandBytes = 65536;
  const bool is_plain = kPlain.Contains(whole.dtype());
  const int64_t band = std::max<int64_t>(1, kBandBytes / (row_size * bytes));
  const auto copy_bands = [&](int64_t begin, int64_t end) {
    for (int64_t row = begin * band; row < std::min(rows, end * band); row += band) {
      const int64_t height = std::min(band, rows - row);
      char* place = whole.data<char>() + row * row_size * bytes;
      for (const Tensor& part : parts) {
        const int64_t width = part.size() / rows;
        char* const own = part.data<char>() + row * width * bytes;
        if (is_plain && width * bytes >= 64 && height * width * bytes <= kBandBytes) {
          // Planning a strided copy would take longer than these few rows do.
          for (int64_t i = 0; i < height; ++i) {
            char* const joined = place + i * row_size * bytes;
            char* const apart = own + i * width * bytes;
            std::memcpy(into_whole ? joined : apart, into_whole ? apart : joined, width * bytes);
          }
          place += width * bytes;
          continue;
        }
        const Strided outer{whole.dtype(), place, {height, width}, {row_size, 1}};
        const Strided inner{whole.dtype(), own, {height, width}, {width, 1}};
        cpu::Copy(into_whole ? inner : outer, into_whole ? outer : inner);
        place += width * bytes;
      }
    }
  };
  cpu::ParallelFor((rows + band - 1) / band, band * row_size * bytes / 8, copy_bands);
}

void JoinParts(KernelContext& c, TensorSpan parts, int axis) {
  const Shape& shape = c.output_shape(0);
  const int64_t size = shape.NumElements();
  for (const Tensor& part : parts) {
    if (part.size() == size) return c.SetOutput(0, part.Reshaped(shape));
  }
  CopyParts(c.Allocate(0), parts, AxisSplit::Of(shape.dims(), axis).outer, true);
}

void SplitParts(KernelContext& c, const Tensor& whole, int axis) {
  const int64_t rows = AxisSplit::Of(whole.shape().dims(), axis).outer;
  if (rows == 1 || c.num_outputs() == 1) {
    size_t offset = 0;
    for (int i = 0; i < c.num_outputs(); offset += c.output(i++).bytes()) {
      c.SetOutput(i, whole.View(whole.dtype(), c.output_shape(i), offset));
    }
    return;
  }
  Tensors parts;
  for (int i = 0; i < c.num_outputs(); ++i) parts.push_back(c.Allocate(i));
  CopyParts(whole, parts, rows, false);
}

void SetJoined(ShapeContext& c, TensorSpan parts, const Shape& shape) {
  if (kHandle.Contains(parts[0].dtype())) {
    TensorType type = parts[0].type();
    for (const Tensor& part : parts) type = Join(type, part.type());
    c.SetType(0, type);
  }
  c.SetShape(0, shape);
}

void SetPart(ShapeContext& c, int i, const Tensor& whole, const Shape& shape) {
  if (kHandle.Contains(whole.dtype())) c.SetLike(i, whole);
  c.SetShape(i, shape);
}

Tensors AllGrads(const Backward& b) {
  Tensors grads;
  for (int i = 0; i < b.num_outputs(); ++i) grads.push_back(b.grad(i));
  return grads;
}

// Where the operands of a concatenation are: Concat has its axis first, and ConcatV2 last.
struct ConcatOperands {
  ConcatOperands(const Op& op, int num_inputs)
      : first(op.def().inputs[0].IsList() ? 0 : 1),
        count(num_inputs - 1),
        axis(first == 0 ? count : 0) {}

  int first;
  int count;
  int axis;
};

void ConcatShape(ShapeContext& c) {
  const ConcatOperands operands(c.op(), c.num_inputs());
  const TensorSpan parts = c.inputs().subspan(operands.first, operands.count);
  const Tensor& ranked = *std::ranges::max_element(parts, {}, &Tensor::rank);
  const int rank = ranked.rank();
  Check(rank != 0, "cannot concatenate scalars such as {}; Pack stacks them", ranked);
  for (const Tensor& part : parts) {
    Check(DimsAgree(part.rank(), rank), "ranks differ: {} and {}", ranked, part);
  }
  const std::optional<int> axis = AxisFrom(c, operands.axis, rank);
  if (!axis) return SetJoined(c, parts, Shape::OfRank(rank));

  Dims dims = ranked.shape().dims();
  dims[*axis] = 0;
  for (const Tensor& part : parts) {
    for (int i = 0; i < rank; ++i) {
      Check(i == *axis || DimsAgree(dims[i], part.dim(i)), "{} and {} differ outside axis {}",
            ranked, part, *axis);
      dims[i] = i == *axis ? AddDims(dims[i], part.dim(i)) : MergeDims(dims[i], part.dim(i));
    }
  }
  SetJoined(c, parts, dims);
}

void ConcatKernel(KernelContext& c) {
  const ConcatOperands operands(c.op(), c.num_inputs());
  JoinParts(c, c.inputs().subspan(operands.first, operands.count),
            NormalizeAxis(c.input(operands.axis).ToInt(), c.output_shape(0).rank()));
}

Gradients ConcatGradient(const Backward& b) {
  const ConcatOperands operands(b.op(), b.num_inputs());
  const Tensor& axis = b.input(operands.axis);
  const std::optional<Dims> known_axis = KnownInts(axis);
  Dims known_sizes;
  for (int i = 0; i < operands.count; ++i) {
    const Tensor& part = b.input_like(operands.first + i);
    known_sizes.push_back(known_axis ? part.dim(known_axis->front()) : kUnknownDim);
  }
  Tensor sizes;
  if (std::ranges::count(known_sizes, kUnknownDim) <= 1) {
    sizes = Ints(known_sizes, DType::kInt64);  // SplitV works out one size by itself.
  } else {
    const Tensor index = Reshape(NonNegativeAxes(axis, b.grad(0)), Dims{1});
    Tensors each;
    for (int i = 0; i < operands.count; ++i) {
      each.push_back(Gather(ShapeOf(b.input_like(operands.first + i), DType::kInt64), index));
    }
    sizes = Concat(each);
  }
  const Tensor split_axis =
      known_axis ? Int(known_axis->front()) : Reshape(Cast(axis, DType::kInt32), Dims{});
  Gradients gradients =
      CallAll<"SplitV">({b.grad(0), sizes, split_axis}, {{"num_split", operands.count}});
  if (operands.first == 1) gradients.insert(gradients.begin(), {});
  return gradients;
}

void PackShape(ShapeContext& c) {
  Shape shape = c.shape(0);
  for (const Tensor& part : c.inputs()) {
    if (part.shape() == shape) continue;
    std::optional<Shape> merged = Merge(shape, part.shape());
    if (!merged) Fail(Code::kInvalidArgument, "shapes differ: {} and {}", shape, part.shape());
    shape = std::move(*merged);
  }
  if (shape.has_rank()) {
    const int axis = NormalizeAxis(c.attr<int64_t>("axis"), shape.rank() + 1);
    shape = WithInsertedDim(shape, axis, c.num_inputs());
  }
  SetJoined(c, c.inputs(), shape);
}

void UnpackShape(ShapeContext& c) {
  Shape shape = c.shape(0);
  if (shape.has_rank()) {
    const int axis = NormalizeAxis(c.attr<int64_t>("axis"), shape.rank());
    Check(DimsAgree(shape[axis], c.num_outputs()), "axis {} of {} does not have num = {} elements",
          axis, c.input(0), c.num_outputs());
    shape = shape.Slice(0, axis).Concat(shape.Slice(axis + 1));
  }
  for (int i = 0; i < c.num_outputs(); ++i) SetPart(c, i, c.input(0), shape);
}

void SplitShape(ShapeContext& c) {
  const Tensor& whole = c.input(1);
  Shape shape = Shape::OfRank(whole.rank());
  if (const std::optional<int> axis = AxisFrom(c, 0, whole.rank())) {
    const int64_t dim = whole.dim(*axis);
    Check(dim < 0 || dim % c.num_outputs() == 0, "axis {} of {} does not split into {} equal parts",
          *axis, whole, c.num_outputs());
    shape = WithDim(whole.shape(), *axis, dim < 0 ? kUnknownDim : dim / c.num_outputs());
  }
  for (int i = 0; i < c.num_outputs(); ++i) SetPart(c, i, whole, shape);
}

// The sizes of SplitV's parts along an axis of `total`, with the -1 worked out where it can be.
Dims SplitSizes(const ShapeContext& c, int64_t total) {
  const Dims given = c.PartialInts(1).value_or(Dims(c.num_outputs(), kUnknownValue));
  Dims sizes = given;
  int64_t* open = nullptr;
  int64_t sum = 0;
  for (int64_t& size : sizes) {
    if (size == -1) {
      Check(open == nullptr, "size_splits {} has more than one -1", given);
      open = &size;
      continue;
    }
    if (size == kUnknownValue && !c.input(1).has_data()) {
      size = kUnknownDim;
    } else {
      Check(size >= 0, "size_splits {} has a negative size", given);
    }
    sum = AddDims(sum, size);
  }
  if (sum >= 0 && total >= 0) {
    Check(open != nullptr ? sum <= total : sum == total,
          "size_splits {} does not add up to {}, the size of that axis of {}", given, total,
          c.input(0));
    if (open != nullptr) *open = total - sum;
  }
  return sizes;
}

void SplitVShape(ShapeContext& c) {
  const Tensor& whole = c.input(0);
  Check(DimsAgree(c.WithRank(1, 1)[0], c.num_outputs()), "size_splits is {}, but num_split is {}",
        c.input(1), c.num_outputs());
  const std::optional<int> axis = AxisFrom(c, 2, whole.rank());
  const Dims sizes = SplitSizes(c, axis ? whole.dim(*axis) : kUnknownDim);
  for (int i = 0; i < c.num_outputs(); ++i) {
    SetPart(c, i, whole,
            axis ? WithDim(whole.shape(), *axis, sizes[i]) : Shape::OfRank(whole.rank()));
  }
}

void SplitKernel(KernelContext& c, int value, int axis) {
  SplitParts(c, c.input(value), NormalizeAxis(c.input(axis).ToInt(), c.shape(value).rank()));
}

Tensor JoinGrads(const Backward& b, const Tensor& axis) {
  if (b.num_outputs() == 1) return b.grad(0);
  Tensors operands = AllGrads(b);
  operands.push_back(axis.rank() == 0 ? axis : Reshape(axis, Dims{}));
  return Call<"ConcatV2">(operands);
}

}  // namespace

CAPSTAN_OP_FAMILY(Join) {
  for (const char* signature :
       {"ConcatV2(values: N*T, axis: Tidx) -> (output: T) "
        "[N: int >= 2, T: type, Tidx: index = int32]",
        "Concat(concat_dim: int32, values: N*T) -> (output: T) [N: int >= 2, T: type]"}) {
    ops.Add(signature)
        .Shape(ConcatShape)
        .Kernel(ConcatKernel)
        .Gradient(Saves::Shapes(), ConcatGradient);
  }
  ops.Add("Pack(values: N*T) -> (output: T) [N: int >= 1, T: type, axis: int = 0]")
      .Shape(PackShape)
      .Kernel([](KernelContext& c) {
        JoinParts(c, c.inputs(), NormalizeAxis(c.attr<int64_t>("axis"), c.shape(0).rank() + 1));
      })
      .Gradient(Saves::Shapes(), [](const Backward& b) {
        return CallAll<"Unpack">({b.grad(0)},
                                 {{"num", b.num_inputs()}, {"axis", b.attr<int64_t>("axis")}});
      });
  ops.Add("Unpack(value: T) -> (output: num*T) [num: int >= 0, T: type, axis: int = 0]")
      .Shape(UnpackShape)
      .Kernel([](KernelContext& c) {
        SplitParts(c, c.input(0), NormalizeAxis(c.attr<int64_t>("axis"), c.shape(0).rank()));
      })
      .Gradient(Saves::Shapes(), [](const Backward& b) {
        return Call<"Pack">(AllGrads(b), {{"axis", b.attr<int64_t>("axis")}});
      });
  ops.Add(
         "Split(split_dim: int32, value: T) -> (output: num_split*T) [num_split: int >= 1, T: "
         "type]")
      .Shape(SplitShape)
      .Kernel([](KernelContext& c) { SplitKernel(c, 1, 0); })
      .Gradient(Saves::Shapes(),
                [](const Backward& b) { return Gradients{{}, JoinGrads(b, b.input(0))}; });
  ops.Add(
         "SplitV(value: T, size_splits: Tlen, split_dim: int32) -> (output: num_split*T) "
         "[num_split: int >= 1, T: type, Tlen: int8|index = int64]")
      .Shape(SplitVShape)
      .Kernel([](KernelContext& c) { SplitKernel(c, 0, 2); })
      .Gradient(Saves::Shapes(), [](const Backward& b) { return JoinGrads(b, b.input(2)); });
}

}  // namespace capstan
