#include "model/onnx/translators/vision/window.h"

#include <algorithm>
#include <functional>

#include "model/onnx/translators/vision/support.h"

namespace capstan::onnx::vision {
namespace {

Extent SamePadding(const WindowAxis& axis) {
  if (axis.stride == 1) return axis.reach() - 1;
  return ((axis.input - 1) / axis.stride * axis.stride + axis.reach() - axis.input).AtLeast(0);
}

template <typename Member>
Extents OfEachAxis(const Window& window, Member member) {
  Extents lengths;
  for (const WindowAxis& axis : window.axes) lengths.emplace_back(std::invoke(member, axis));
  return lengths;
}

}  // namespace

Dims SizesAttr(const NodeCall& n, std::string_view name, int count, int64_t least) {
  Dims sizes = n.ints_attr(name);
  if (sizes.empty()) return Dims(count, least);
  Check(std::ssize(sizes) == count, "{} must have {} entries, got {}", name, count, sizes);
  Check(
      std::ranges::all_of(sizes, [&](int64_t size) { return size >= least && size <= INT32_MAX; }),
      "{} must be 32-bit integers of at least {}, got {}", name, least, sizes);
  return sizes;
}

void WindowAxis::Pad(const Extent& total, AutoPad auto_pad) {
  before = (auto_pad == AutoPad::kSameUpper ? total : total + 1) / 2;
  after = total - before;
}

Window::Window(const NodeCall& n, const Extents& inputs, const Extents& sizes) {
  const auto count = static_cast<int>(inputs.size());
  const std::string mode =
      n.choice_attr("auto_pad", {"NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID", ""});
  if (mode == "SAME_UPPER") auto_pad = AutoPad::kSameUpper;
  if (mode == "SAME_LOWER") auto_pad = AutoPad::kSameLower;
  const Dims strides = SizesAttr(n, "strides", count, 1);
  const Dims dilations = SizesAttr(n, "dilations", count, 1);
  Dims pads = SizesAttr(n, "pads", 2 * count, 0);
  if (mode == "VALID") std::ranges::fill(pads, 0);
  for (int i = 0; i < count; ++i) {
    Check(!inputs[i].IsBelow(0), "the length of spatial axis {} is negative", i);
    Check(!sizes[i].IsBelow(1), "the window is empty along spatial axis {}", i);
    axes.push_back({inputs[i], sizes[i], strides[i], dilations[i], pads[i], pads[count + i]});
  }
}

void Window::ApplyAutoPad() {
  if (auto_pad == AutoPad::kNone) return;
  for (WindowAxis& axis : axes) axis.Pad(SamePadding(axis), auto_pad);
}

void Window::RequireFit() const {
  for (const WindowAxis& axis : axes) {
    const std::optional<Dims> known = NumbersIn({axis.input, axis.size});
    if (!known || !axis.output().IsBelow(1)) continue;
    Fail(Code::kInvalidArgument, "a window of {} with dilation {} does not fit a length of {}",
         (*known)[1], axis.dilation, (*known)[0]);
  }
}

Extents Window::inputs() const { return OfEachAxis(*this, &WindowAxis::input); }
Extents Window::sizes() const { return OfEachAxis(*this, &WindowAxis::size); }
Extents Window::outputs() const { return OfEachAxis(*this, &WindowAxis::output); }

bool Window::IsDilated() const {
  return std::ranges::any_of(
      axes, [](const WindowAxis& axis) { return axis.dilation > 1 && !axis.size.Is(1); });
}

bool Window::IsPadded() const {
  return std::ranges::any_of(
      axes, [](const WindowAxis& axis) { return !axis.before.Is(0) || !axis.after.Is(0); });
}

bool Window::IsSame() const {
  return auto_pad == AutoPad::kSameUpper || std::ranges::all_of(axes, [](const WindowAxis& axis) {
           const Extent total = SamePadding(axis);
           const Extent surplus = axis.stride == 1
                                      ? axis.before + axis.after - total
                                      : axis.output() - (axis.input - 1) / axis.stride - 1;
           return (total / 2 - axis.before).Is(0) && surplus.Is(0);
         });
}

Extents Window::Paddings() const {
  Extents paddings(2);
  for (const WindowAxis& axis : axes) paddings.insert(paddings.end(), {axis.before, axis.after});
  paddings.resize(paddings.size() + 2);
  return paddings;
}

Tensor Window::Padded(const Tensor& x, const Tensor& fill) const {
  if (!IsPadded()) return x;
  const Tensor pairs = Reshaped(Packed(Paddings()), {rank() + 2, 2});
  return fill ? Call<"PadV2">({x, pairs, fill}) : Call<"Pad">({x, pairs});
}

Tensor Window::Places() const {
  Extent windows = 1;
  Extent elements = 1;
  Tensor places = Reshaped(Int(0, DType::kInt64), {1, 1, 1, 1});
  Tensor is_inside = Reshaped(Scalar(1, DType::kBool), {1, 1, 1, 1});
  for (const WindowAxis& axis : axes) {
    const Extent output = axis.output();
    const Tensor starts = CountUp(output) * Extent(axis.stride).tensor() - axis.before.tensor();
    const Tensor along =
        Reshaped(starts, {output, 1, 1}) + CountUp(axis.size) * Extent(axis.dilation).tensor();
    windows = windows * output;
    elements = elements * axis.size;
    const Extents merged = {windows, 1, elements, 1};
    places = Reshaped(places * axis.input.tensor() + along, merged);
    is_inside = Reshaped(Call<"LogicalAnd">({is_inside, IsWithin(along, axis.input)}), merged);
  }
  return Reshaped(Select(is_inside, places, Multiplied(inputs()).tensor()), {windows, elements});
}

StockWindow::StockWindow(const Window& window, bool takes_explicit) : rank_(window.rank()) {
  if (rank_ > 3) Fail(Code::kUnimplemented, "at most 3 spatial axes are supported, got {}", rank_);
  const auto spread = [&](int64_t WindowAxis::* member) {
    return NumbersIn(Spread(OfEachAxis(window, member))).value_or(Dims());
  };
  attrs_ = {{"strides", spread(&WindowAxis::stride)}, {"dilations", spread(&WindowAxis::dilation)}};
  Extents paddings = window.Paddings();
  if (rank_ == 1) paddings.insert(paddings.begin(), 2, Extent());
  const std::optional<Dims> known = NumbersIn(paddings);
  if (window.IsPadded() && known && takes_explicit && is_planar()) {
    attrs_.push_back({"padding", "EXPLICIT"});
    attrs_.push_back({"explicit_paddings", *known});
    return;
  }
  const bool is_same = window.IsPadded() && window.IsSame();
  needs_padding_ = window.IsPadded() && !is_same;
  attrs_.push_back({"padding", is_same ? "SAME" : "VALID"});
}

Extents StockWindow::Spread(Extents spatial, const Extent& batch, const Extent& channels) const {
  if (rank_ == 1) spatial.insert(spatial.begin(), 1);
  return Between(batch, std::move(spatial), channels);
}

Tensor StockWindow::Raised(const Tensor& x) const { return rank_ == 1 ? WithAxis(x, 1) : x; }

Tensor StockWindow::Lowered(const Tensor& y) const {
  return rank_ == 1 ? Call<"Squeeze">({y}, {{"squeeze_dims", Dims{1}}}) : y;
}

}  // namespace capstan::onnx::vision
