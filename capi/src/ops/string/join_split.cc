#include <algorithm>
#include <vector>

#include "ops/elementwise/elementwise_op.h"
#include "ops/string/string_op.h"

namespace capstan {
namespace {

void JoinKernel(KernelContext& c) {
  const auto& separator = c.attr<std::string>("separator");
  const Tensor& output = c.Allocate(0);
  std::string joined;
  for (int64_t i = 0; i < output.size(); ++i) {
    joined.clear();
    for (int k = 0; k < c.num_inputs(); ++k) {
      if (k > 0) joined += separator;
      joined += c.input(k).data<TString>()[c.input(k).rank() == 0 ? 0 : i].view();
    }
    output.data<TString>()[i] = joined;
  }
}

// In the order given. Nothing if they or the rank are unknown.
std::optional<Dims> JoinedAxes(const ShapeContext& c) {
  const std::optional<Dims> given = c.KnownInts(1);
  if (!given || !c.shape(0).has_rank()) return std::nullopt;
  Dims axes;
  for (const int64_t index : *given) {
    const int axis = NormalizeAxis(index, c.shape(0).rank());
    Check(std::ranges::count(axes, axis) == 0, "axis {} appears twice in {}", axis, *given);
    axes.push_back(axis);
  }
  return axes;
}

void ReduceJoinShape(ShapeContext& c) {
  const bool keep_dims = c.attr<bool>("keep_dims");
  const std::optional<Dims> axes = JoinedAxes(c);
  if (!axes) {
    if (keep_dims) c.SetShape(0, Shape::OfRank(c.shape(0).rank()));
    return;
  }
  Dims dims;
  for (int axis = 0; axis < c.shape(0).rank(); ++axis) {
    const bool joined = std::ranges::count(*axes, axis) != 0;
    if (!joined || keep_dims) dims.push_back(joined ? 1 : c.shape(0)[axis]);
  }
  c.SetShape(0, dims);
}

void ReduceJoinKernel(KernelContext& c) {
  const Tensor& input = c.input(0);
  const Tensor& output = c.Allocate(0);
  if (input.size() == 0) return;
  // Both lists start with the axis that varies fastest.
  const Dims joined_axes = JoinedAxes(c).value_or(Dims());
  Dims kept_axes;
  for (int axis = input.rank() - 1; axis >= 0; --axis) {
    if (std::ranges::count(joined_axes, axis) == 0) kept_axes.push_back(axis);
  }
  const Dims strides = StridesOf(input.shape().dims());
  const auto offset_of = [&](int64_t index, const Dims& axes) {
    int64_t offset = 0;
    for (const int64_t axis : axes) {
      offset += index % input.dim(axis) * strides[axis];
      index /= input.dim(axis);
    }
    return offset;
  };
  const auto& separator = c.attr<std::string>("separator");
  std::string joined;
  for (int64_t i = 0; i < output.size(); ++i) {
    const TString* first = input.data<TString>() + offset_of(i, kept_axes);
    joined.clear();
    for (int64_t k = 0; k < input.size() / output.size(); ++k) {
      if (k > 0) joined += separator;
      joined += first[offset_of(k, joined_axes)].view();
    }
    output.data<TString>()[i] = joined;
  }
}

void SegmentJoinShape(ShapeContext& c) {
  const Shape& ids = c.WithRankAtLeast(1, 1);
  c.WithRank(2, 0);
  const std::optional<int64_t> count = c.KnownInt(2);
  Check(count.value_or(0) >= 0, "num_segments is {}, which is negative", count.value_or(0));
  if (!ids.has_rank()) return;
  Check(c.WithRankAtLeast(0, ids.rank()).Slice(0, ids.rank()).IsCompatibleWith(ids),
        "the shape of inputs, {}, must begin with that of segment_ids, {}", c.shape(0), ids);
  c.SetShape(0, Shape{count.value_or(kUnknownDim)}.Concat(c.shape(0).Slice(ids.rank())));
}

void SegmentJoinKernel(KernelContext& c) {
  const Tensor& output = c.Allocate(0);
  const Dims ids = c.input(1).ToInts();
  const int64_t width = output.shape().Slice(1).NumElements();
  const auto& separator = c.attr<std::string>("separator");
  std::vector<std::string> joined(output.size());
  const TString* text = c.input(0).data<TString>();
  for (const int64_t id : ids) {
    Check(id >= 0 && id < output.dim(0), "the segment id {} is not in [0, {})", id, output.dim(0));
    for (std::string& segment : std::span(joined).subspan(id * width, width)) {
      // As in TensorFlow, no separator follows empty strings at the start.
      if (!segment.empty()) segment += separator;
      segment += text++->view();
    }
  }
  std::ranges::copy(joined, output.data<TString>());
}

// At any one of the `delimiters`, or into single bytes if there are none.
void SplitAtBytes(std::string_view text, std::string_view delimiters, bool skips_empty,
                  std::vector<std::string_view>& tokens) {
  if (delimiters.empty()) {
    for (size_t i = 0; i < text.size(); ++i) tokens.push_back(text.substr(i, 1));
    return;
  }
  for (size_t start = 0, end = 0; end < text.size(); start = end + 1) {
    end = std::min(text.find_first_of(delimiters, start), text.size());
    if (end > start || !skips_empty) tokens.push_back(text.substr(start, end - start));
  }
}

// Makes at most `splits` splits, if that is not negative. An empty separator stands for any run
// of whitespace, and gives no empty token at either end.
void Split(std::string_view text, std::string_view separator, int64_t splits,
           std::vector<std::string_view>& tokens) {
  const auto skip_whitespace = [&] {
    text.remove_prefix(std::min(text.find_first_not_of(kWhitespace), text.size()));
  };
  if (separator.empty() && splits != 0) skip_whitespace();
  for (int64_t done = 0; done != splits; ++done) {
    if (separator.empty()) {
      if (text.empty()) return;
      text.remove_prefix(
          tokens.emplace_back(text.substr(0, text.find_first_of(kWhitespace))).size());
      skip_whitespace();
    } else {
      const size_t end = text.find(separator);
      if (end == std::string_view::npos) break;
      tokens.push_back(text.substr(0, end));
      text.remove_prefix(end + separator.size());
    }
  }
  tokens.push_back(text);
}

void SplitShape(ShapeContext& c) {
  c.WithRank(0, 1);
  c.WithRank(1, 0);
  c.SetShape(0, {kUnknownDim, 2});
  c.SetShape(1, {kUnknownDim});
  c.SetShape(2, {2});
}

void SplitKernel(KernelContext& c) {
  const bool is_first_version = c.op().name() == "StringSplit";
  const bool skips_empty = is_first_version && c.attr<bool>("skip_empty");
  const int64_t splits = is_first_version ? -1 : c.attr<int64_t>("maxsplit");
  const std::string_view separator = c.input(1).ToStringView();
  std::vector<std::string_view> tokens;
  std::vector<int64_t> indices;
  int64_t widest = 0;
  for (int64_t row = 0; row < c.input(0).size(); ++row) {
    const int64_t before = std::ssize(tokens);
    const std::string_view text = c.input(0).data<TString>()[row].view();
    is_first_version ? SplitAtBytes(text, separator, skips_empty, tokens)
                     : Split(text, separator, splits, tokens);
    const int64_t width = std::ssize(tokens) - before;
    for (int64_t column = 0; column < width; ++column) indices.insert(indices.end(), {row, column});
    widest = std::max(widest, width);
  }
  std::ranges::copy(indices, c.Allocate(0, {std::ssize(tokens), 2}).data<int64_t>());
  std::ranges::copy(tokens, c.Allocate(1, {std::ssize(tokens)}).data<TString>());
  c.SetOutput(2, Tensor::OfInts({c.input(0).size(), widest}, DType::kInt64));
}

}  // namespace

CAPSTAN_OP_FAMILY(JoinAndSplit) {
  ops.Add("StringJoin(inputs: N*string) -> (output: string) [N: int >= 0, separator: string = '']")
      .Shape(SameShapesOrScalars)
      .Kernel(JoinKernel)
      .NotDifferentiable();
  ops.Add(
         "ReduceJoin(inputs: string, reduction_indices: int32) -> (output: string) "
         "[keep_dims: bool = false, separator: string = '']")
      .Shape(ReduceJoinShape)
      .Kernel(ReduceJoinKernel)
      .NotDifferentiable();
  ops.Add(
         "UnsortedSegmentJoin(inputs: string, segment_ids: Tindices, num_segments: Tnumsegments) "
         "-> (output: string) [separator: string = '', Tindices: index, Tnumsegments: index = "
         "int32]")
      .Shape(SegmentJoinShape)
      .Kernel(SegmentJoinKernel)
      .NotDifferentiable();
  ops.Add(
         "StringSplit(input: string, delimiter: string) -> "
         "(indices: int64, values: string, shape: int64) [skip_empty: bool = true]")
      .Shape(SplitShape)
      .Kernel(SplitKernel)
      .NotDifferentiable();
  ops.Add(
         "StringSplitV2(input: string, sep: string) -> "
         "(indices: int64, values: string, shape: int64) [maxsplit: int = -1]")
      .Shape(SplitShape)
      .Kernel(SplitKernel)
      .NotDifferentiable();
}

}  // namespace capstan
