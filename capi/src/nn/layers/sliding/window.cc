#include "nn/layers/sliding/window.h"

#include <fmt/format.h>

#include "nn/catalog/choice.h"
#include "nn/layers/parts.h"
#include "runtime/subscript.h"

namespace capstan::nn {

CAPSTAN_CHOICE_FAMILY(Padding) {
  choices.Add("Padding", "What a sliding window does at the edges.").options = {
      {"valid", "It stays inside, so the output is smaller."},
      {"same", "It overhangs, so that at a stride of 1 the output is as large as the input."},
      {"causal",
       "It overhangs only the start, so that no step sees a later one. For `Conv1D` and "
       "`DepthwiseConv1D`."}};
}

std::string Space::Spell(std::string_view text) const {
  return fmt::format(fmt::runtime(text), rank, kind, axes,
                     fmt::format("{} [batch, {}, channels]", holds, axes));
}

Dims Space::Sizes(const Arguments& args, std::string_view name) const {
  return rank == 1 ? Dims{args.Int(name)} : args.Ints(name);
}

int64_t Space::ChannelsOf(const Tensor& x) const { return FeaturesOf(x, rank + 2, rank + 2); }

SlidingWindow::SlidingWindow(const Space& space, const Arguments& args)
    : rank(space.rank),
      size(space.Sizes(args, "size")),
      strides(space.Sizes(args, "strides")),
      padding(args.Option("padding")),
      dilation(space.rank, 1) {}

Dims SlidingWindow::OverAllAxes(const Dims& sizes) const {
  Dims all(rank == 1 ? 2 : 1, 1);
  all.append(sizes);
  all.push_back(1);
  return all;
}

Attrs SlidingWindow::attrs() const {
  return {{"strides", OverAllAxes(strides)}, {"padding", padding == "same" ? "SAME" : "VALID"}};
}

Tensor SlidingWindow::AsImage(const Tensor& x) const {
  return rank == 1 ? Call<"ExpandDims">({x, Int(1)}) : x;
}

Tensor SlidingWindow::FromImage(const Tensor& image) const {
  return rank == 1 ? Call<"Squeeze">({image}, {{"squeeze_dims", Dims{1}}}) : image;
}

Tensor SlidingWindow::OutputMask(const Tensor& mask) const {
  const int64_t beyond = padding == "valid" ? Reach(0) - 1 : 0;
  if (!mask || (beyond == 0 && strides[0] == 1)) return mask;
  const auto steps = [&](int64_t begin, int64_t end) {
    const Subscript subscripts[] = {{}, {.begin = begin, .end = end, .stride = strides[0]}};
    return ApplySubscripts(mask, subscripts);
  };
  if (beyond == 0) return steps(0, Subscript::kOpen);
  // A window that must stay inside has both of its ends on real steps.
  return Call<"LogicalAnd">({steps(0, -beyond), steps(beyond, Subscript::kOpen)});
}

void RequireNotCausal(const Arguments& args) {
  Check(args.Option("padding") != "causal", "only Conv1D and DepthwiseConv1D have causal padding");
}

Tensor ScaledLength(const Tensor& x, int axis, int64_t factor, int64_t extra) {
  if (x.dim(axis) >= 0) return Int(CheckedMultiply(x.dim(axis), factor) + extra);
  return DimOf(x, axis) * Int(factor) + Int(extra);
}

}  // namespace capstan::nn
