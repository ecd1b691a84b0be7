// A ragged tensor, or each of its rows, as a variant: the form in which lists and datasets hold it.

#include <algorithm>

#include "ops/lists/tensor_list.h"
#include "ops/ragged/ragged_tensor.h"

namespace capstan {
namespace {

using Handle = Ref<HandleTarget>;

// Its values are never variants, so it needs no limit on nesting.
struct RaggedVariant final : Variant {
  explicit RaggedVariant(RaggedTensor value) : ragged(std::move(value)) {}

  Ref<const HandleData> Describe() const override { return nullptr; }
  Ref<Variant> ZerosLike() const override {
    return New<RaggedVariant>(RaggedTensor{ragged.splits, ZerosLikeElement(ragged.values)});
  }
  // Only the values of a gradient count, so the terms may hold them in different shapes.
  Ref<Variant> Add(const Variant& other) const override {
    if (IsZeroOfAnything(other)) return other.Add(*this);
    const auto* term = dynamic_cast<const RaggedVariant*>(&other);
    Check(term != nullptr, "cannot add a ragged tensor and a variant of another kind");
    const Tensor values = term->ragged.values.Reshaped(ragged.values.shape());
    return New<RaggedVariant>(RaggedTensor{ragged.splits, AddElements(ragged.values, values)});
  }

  const RaggedTensor ragged;
};

const RaggedTensor& RaggedAt(const Tensor& encoded, int64_t i, DType dtype) {
  const auto* variant = dynamic_cast<const RaggedVariant*>(encoded.data<Handle>()[i].get());
  Check(variant != nullptr, "element {} of {} holds no ragged tensor", i, encoded);
  Check(variant->ragged.values.dtype() == dtype, "Tvalues is {}, but element {} has the values {}",
        dtype, i, variant->ragged.values);
  return variant->ragged;
}

// It shares the memory of the values.
RaggedTensor RaggedRow(const RaggedTensor& whole, int64_t row) {
  const Tensor& values = whole.values;
  if (whole.splits.empty()) return {{}, RowOf(values, row)};
  RaggedTensor part;
  int64_t begin = whole.splits[0][row];
  int64_t end = whole.splits[0][row + 1];
  for (const Dims& level : std::span(whole.splits).subspan(1)) {
    Dims& splits = part.splits.emplace_back(level.begin() + begin, level.begin() + end + 1);
    begin = splits.front();
    end = splits.back();
    for (int64_t& split : splits) split -= begin;
  }
  const size_t offset = begin == 0 ? 0 : values.bytes() / values.dim(0) * begin;
  part.values = values.View(values.dtype(), WithDim(values.shape(), 0, end - begin), offset);
  return part;
}

void ToVariantShape(ShapeContext& c) {
  const int ragged_rank = c.num_inputs() - 1;
  CheckRagged(c, ragged_rank);
  if (!c.attr<bool>("batched_input")) return c.SetShape(0, Shape());
  const int64_t length = c.WithRankAtLeast(0, 1)[0];
  c.SetShape(0, {length > 0 && ragged_rank > 0 ? length - 1 : length});
}

void ToVariant(KernelContext& c) {
  RaggedTensor whole = RaggedTensor::Of(c, c.num_inputs() - 1);
  if (!c.attr<bool>("batched_input")) {
    return c.SetOutput(0, Tensor::OfHandle(DType::kVariant, New<RaggedVariant>(std::move(whole))));
  }
  if (whole.splits.empty()) CheckEmptyRows(whole.values.shape(), whole.rows());
  const Tensor& out = c.Allocate(0);
  for (int64_t row = 0; row < out.size(); ++row) {
    out.data<Handle>()[row] = New<RaggedVariant>(RaggedRow(whole, row));
  }
}

// With the values taken as flat, one form serves every ragged rank, and scalars too.
Gradients ToVariantGradient(const Backward& b) {
  const int ragged_rank = b.num_inputs() - 1;
  const Tensor& values = b.input_like(ragged_rank);
  const Tensor count = Reshape(CountOf(values), Dims{1});
  Tensor splits = Concat({Ints({0}), count});
  if (b.attr<bool>("batched_input")) {
    const Tensor rows = ragged_rank > 0 ? Cast(ValueSplits(b, ragged_rank), DType::kInt32)
                                        : Iota(Int(0), DimOf(values, 0) + 1);
    splits = rows * ProductOf(Tail(ShapeOf(values), Int(1)));
  }
  const Tensor flat = Call<"RaggedTensorToVariantGradient">(
      {Reshape(b.grad(0), Dims{-1}), splits, count}, {{"Tvalues", values.dtype()}});
  Gradients gradients;
  gradients.resize(ragged_rank);
  gradients.emplace_back(ReshapeLike(flat, values));
  return gradients;
}

// The values of the variants in turn. One that no gradient reached stands for zeros.
void JoinGradients(KernelContext& c) {
  const Tensor& encoded = c.input(0);
  const Tensor& out = c.AllocateZeros(0);
  const Dims splits = c.input(1).ToInts();
  const int64_t width = out.shape().Slice(1).NumElements();
  const auto size_of_zeros = [&](int64_t i) -> int64_t {
    if (encoded.size() == 1) return out.size();
    if (std::ssize(splits) <= encoded.size()) return width;
    Check(splits[i] >= 0 && splits[i] <= splits[i + 1], "row_splits must rise from 0");
    return CheckedMultiply(splits[i + 1] - splits[i], width);
  };
  int64_t done = 0;
  for (int64_t i = 0; i < encoded.size(); ++i) {
    const auto* variant = dynamic_cast<const Variant*>(encoded.data<Handle>()[i].get());
    const bool is_zero = variant == nullptr || IsZeroOfAnything(*variant);
    const Tensor values = is_zero ? Tensor() : RaggedAt(encoded, i, out.dtype()).values;
    const int64_t size = is_zero ? size_of_zeros(i) : values.size();
    Check(size <= out.size() - done, "the gradients have more values than fit in {}", out);
    if (!is_zero) {
      CopyElements(out.dtype(), values.raw(), out.data<char>() + done * SizeOf(out.dtype()), size);
    }
    done += size;
  }
  Check(done == out.size(), "the gradients have {} values, too few for {}", done, out);
}

Tensor Encoded(const Tensors& splits_and_values, bool is_batched) {
  return Call<"RaggedTensorToVariant">(splits_and_values, {{"batched_input", is_batched}});
}

Gradients JoinGradientsGradient(const Backward& b) {
  if (b.input_like(0).rank() == 0) return Encoded({b.grad(0)}, false);
  if (b.input_like(1).rank() == 0) return Encoded({b.grad(0)}, true);
  return ReshapeLike(Encoded({b.input(1), b.grad(0)}, true), b.input_like(0));
}

void FromVariantShape(ShapeContext& c) {
  const int levels = c.num_outputs() - 1;
  const int64_t inner = c.attr<int64_t>("input_ragged_rank");
  const int rank = c.shape(0).rank();
  // With no levels, the variants hold dense tensors, to be stacked.
  const bool fits = inner < 0 ? levels == 0 || rank <= levels
                              : inner <= levels && (levels == 0 || DimsAgree(rank, levels - inner));
  Check(fits, "output_ragged_rank is {}, which does not fit {} with an input_ragged_rank of {}",
        levels, c.input(0), inner);
  for (int i = 0; i < levels; ++i) c.SetShape(i, {kUnknownDim});
}

void FromVariant(KernelContext& c) {
  const Tensor& encoded = c.input(0);
  const int levels = c.num_outputs() - 1;
  const int inner = std::max(levels - encoded.rank(), 0);
  const DType dtype = c.output_dtype(levels);
  std::vector<const RaggedTensor*> parts(encoded.size());
  for (int64_t i = 0; i < encoded.size(); ++i) {
    parts[i] = &RaggedAt(encoded, i, dtype);
    Check(std::ssize(parts[i]->splits) == inner, "element {} has the ragged rank {}, expected {}",
          i, parts[i]->splits.size(), inner);
  }
  if (encoded.rank() == 0) return parts[0]->SetOutputs(c);

  RaggedTensor whole;
  if (levels > 0) whole.splits = UniformSplits(encoded.shape().dims());
  whole.splits.resize(levels, {0});
  Tensors values;
  for (const RaggedTensor* part : parts) {
    if (levels == 0) {
      values.push_back(part->values.Reshaped(Shape{1}.Concat(part->values.shape())));
      continue;
    }
    Check(part->values.rank() > 0, "a row of a ragged tensor cannot be a scalar");
    Dims& rows = whole.splits[encoded.rank() - 1];
    rows.push_back(CheckedAdd(rows.back(), part->rows()));
    for (int level = 0; level < inner; ++level) {
      Dims& splits = whole.splits[encoded.rank() + level];
      const int64_t offset = splits.back();
      for (const int64_t split : std::span(part->splits[level]).subspan(1)) {
        splits.push_back(CheckedAdd(offset, split));
      }
    }
    // A row with no values may have come from no variants, and then has no telling shape.
    if (part->values.dim(0) > 0) values.push_back(part->values);
  }
  if (!values.empty()) {
    whole.values = ConcatRows(dtype, Shape::Unknown(), values)[0];
  } else {
    whole.values = parts.empty() ? Tensor::Allocate(dtype, {0}) : parts[0]->values;
  }
  whole.SetOutputs(c);
}

Gradients FromVariantGradient(const Backward& b) {
  const int levels = b.num_outputs() - 1;
  const Tensor& encoded = b.input_like(0);
  const Tensor& grad = b.grad(levels);
  const Tensor count = Reshape(CountOf(encoded), Dims{1});
  if (levels == 0) {
    const Tensor stacked_axes = Call<"Minimum">({RankOf(encoded), Int(1)});
    const Tensor rows = Reshape(grad, Concat({count, Tail(ShapeOf(grad), stacked_axes)}));
    return ReshapeLike(Encoded({rows}, true), encoded);
  }
  const auto for_rank = [&](int rank) {
    Tensors parts;
    for (int i = std::max(rank - 1, 0); i < levels; ++i) parts.push_back(b.output(i));
    parts.push_back(grad);
    return Encoded(parts, rank > 0);
  };
  const int64_t inner = b.attr<int64_t>("input_ragged_rank");
  const int rank = inner >= 0 ? levels - static_cast<int>(inner) : encoded.rank();
  if (rank >= 0) return ReshapeLike(for_rank(rank), encoded);

  // Only running can tell the rank, so the variants for each one are made, and then chosen from.
  Tensors candidates;
  Tensors starts = {Int(0)};
  for (int guess = 0; guess <= levels; ++guess) {
    candidates.push_back(Reshape(for_rank(guess), Dims{-1}));
    starts.push_back(starts.back() + CountOf(candidates.back()));
  }
  const Tensor start = Gather(Call<"Pack">(starts), Reshape(RankOf(encoded), Dims{1}));
  const Tensors pieces = CallAll<"SplitV">(
      {Concat(candidates), Concat({start, count, Ints({-1})}), Int(0)}, {{"num_split", 3}});
  return ReshapeLike(pieces[1], encoded);
}

}  // namespace

CAPSTAN_OP_FAMILY(RaggedVariants) {
  ops.Add(
         "RaggedTensorToVariant(rt_nested_splits: RAGGED_RANK*Tsplits, rt_dense_values: Tvalues)"
         " -> (encoded_ragged: variant) [RAGGED_RANK: int >= 0, Tvalues: plain|string,"
         " Tsplits: index = int64, batched_input: bool]")
      .Shape(ToVariantShape)
      .Kernel(ToVariant)
      .Gradient(Saves::Shapes(), ToVariantGradient);

  ops.Add(
         "RaggedTensorToVariantGradient(encoded_ragged_grad: variant, row_splits: Tsplits,"
         " dense_values_shape: int32) -> (dense_values_grad: Tvalues) [Tvalues: plain|string,"
         " Tsplits: index = int64]")
      .Shape([](ShapeContext& c) {
        c.WithRankAtMost(1, 1);
        c.SetShape(0, c.ShapeFrom(2));
      })
      .Kernel(JoinGradients)
      .Gradient(Saves::Shapes(), JoinGradientsGradient)
      .Internal();

  ops.Add(
         "RaggedTensorFromVariant(encoded_ragged: variant) ->"
         " (output_nested_splits: output_ragged_rank*Tsplits, output_dense_values: Tvalues)"
         " [input_ragged_rank: int >= -1, output_ragged_rank: int >= 0, Tvalues: plain|string,"
         " Tsplits: index = int64]")
      .Shape(FromVariantShape)
      .Kernel(FromVariant)
      .Gradient(Saves::Shapes(), FromVariantGradient);
}

}  // namespace capstan
