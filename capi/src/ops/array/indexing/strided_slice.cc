#include "ops/array/indexing/strided_slice.h"

#include <algorithm>

namespace capstan {
namespace {

// One element each of begin, end and strides, with its bits of the masks. Absent means unknown.
struct Entry {
  std::optional<int64_t> begin;
  std::optional<int64_t> end;
  std::optional<int64_t> stride;
  bool open_begin;
  bool open_end;
};

struct Interval {
  int64_t begin = 0;
  int64_t size = kUnknownDim;
};

Interval Resolve(const Entry& entry, int64_t dim) {
  if (dim == 0) return {0, 0};
  if (dim < 0 || !entry.stride || (!entry.begin && !entry.open_begin) ||
      (!entry.end && !entry.open_end)) {
    return {};
  }
  const bool forward = *entry.stride > 0;
  const int64_t low = forward ? 0 : -1;
  const int64_t high = forward ? dim : dim - 1;
  const auto clamp = [&](int64_t at) { return std::clamp(at < 0 ? at + dim : at, low, high); };
  const int64_t begin = entry.open_begin ? (forward ? low : high) : clamp(entry.begin.value_or(0));
  const int64_t end = entry.open_end ? (forward ? high : low) : clamp(entry.end.value_or(0));
  if (forward ? begin >= end : begin <= end) return {0, 0};
  return {begin, (end - begin + (forward ? -1 : 1)) / *entry.stride + 1};
}

int64_t ResolveIndex(const Entry& entry, const Shape& whole, int axis) {
  Check(entry.stride.value_or(1) > 0, "the stride of a single index must be positive, got {}",
        entry.stride.value_or(1));
  const int64_t dim = whole[axis];
  if (!entry.begin || dim < 0) return 0;
  Check(*entry.begin >= -dim && *entry.begin < dim, "index {} is out of range for axis {} of {}",
        *entry.begin, axis, whole);
  return *entry.begin < 0 ? *entry.begin + dim : *entry.begin;
}

bool HasBit(int64_t mask, int64_t i) {
  return i < 64 && (static_cast<uint64_t>(mask) >> i & 1) != 0;
}

}  // namespace

StridedSlice::StridedSlice(const ShapeContext& c, const Shape& whole, int begin_input)
    : shape_(Shape::Unknown()) {
  int64_t length = kUnknownDim;
  std::optional<Dims> bounds[3];
  for (int i = 0; i < 3; ++i) {
    const int64_t own = c.WithRank(begin_input + i, 1)[0];
    Check(DimsAgree(length, own), "begin, end and strides must have one length, got {}, {} and {}",
          c.input(begin_input), c.input(begin_input + 1), c.input(begin_input + 2));
    length = MergeDims(length, own);
    Check(length <= int64_t{2} * kMaxRank, "{} indices are too many for {}", length, whole);
    bounds[i] = c.PartialInts(begin_input + i);
  }
  const int64_t ellipsis = c.attr<int64_t>("ellipsis_mask");
  Check(ellipsis >= 0 && (ellipsis & (ellipsis - 1)) == 0,
        "ellipsis_mask may have one bit set, got {}", ellipsis);
  if (length < 0 || !whole.has_rank()) return;

  const int64_t begin_mask = c.attr<int64_t>("begin_mask");
  const int64_t end_mask = c.attr<int64_t>("end_mask");
  const int64_t new_axes = c.attr<int64_t>("new_axis_mask") & ~ellipsis;
  const int64_t shrunk = c.attr<int64_t>("shrink_axis_mask");
  const auto bound = [&](int which, int64_t i) -> std::optional<int64_t> {
    const std::optional<Dims>& values = bounds[which];
    if (!values) return std::nullopt;
    if ((*values)[i] == kUnknownValue && !c.input(begin_input + which).Known()) return std::nullopt;
    return (*values)[i];
  };
  int64_t indexed = 0;
  for (int64_t i = 0; i < length; ++i) indexed += HasBit(ellipsis | new_axes, i) ? 0 : 1;
  Check(indexed <= whole.rank(), "{} indices are too many for {}", indexed, whole);

  Dims dims;
  const auto add_axis = [&](int source, int64_t size, int64_t stride) {
    sources_.push_back(source);
    dims.push_back(size);
    spacings_.push_back(stride);
  };
  begins_.resize(whole.rank(), 0);
  int axis = 0;
  for (int64_t i = 0; i < length; ++i) {
    if (HasBit(ellipsis, i)) {
      for (int64_t n = whole.rank() - indexed; n > 0; --n, ++axis) add_axis(axis, whole[axis], 1);
    } else if (HasBit(new_axes, i)) {
      add_axis(-1, 1, 0);
    } else {
      const Entry entry{bound(0, i), bound(1, i), bound(2, i), HasBit(begin_mask, i),
                        HasBit(end_mask, i)};
      Check(entry.stride != 0, "strides[{}] must not be 0", i);
      if (HasBit(shrunk, i)) {
        begins_[axis] = ResolveIndex(entry, whole, axis);
      } else {
        const Interval interval = Resolve(entry, whole[axis]);
        begins_[axis] = interval.begin;
        add_axis(axis, interval.size, interval.size > 1 ? entry.stride.value_or(1) : 1);
      }
      ++axis;
    }
  }
  for (; axis < whole.rank(); ++axis) add_axis(axis, whole[axis], 1);
  shape_ = std::move(dims);
}

void StridedSlice::CheckAssignable(const Tensor& value) const {
  for (int i = 1; i <= value.rank() && shape_.has_rank(); ++i) {
    Check(value.dim(-i) == 1 || DimsAgree(value.dim(-i), i <= shape_.rank() ? shape_[-i] : 1),
          "cannot assign {} to a slice of shape {}", value, shape_);
  }
}

cpu::Strided StridedSlice::In(const Tensor& whole) const {
  const Dims strides = StridesOf(whole.shape().dims());
  cpu::Strided window{whole.dtype(), whole.data<char>(), shape_.dims(), {}};
  for (int axis = 0; axis < whole.rank() && whole.size() > 0; ++axis) {
    window.data += begins_[axis] * strides[axis] * SizeOf(whole.dtype());
  }
  for (size_t i = 0; i < sources_.size(); ++i) {
    window.strides.push_back(sources_[i] < 0 ? 0 : strides[sources_[i]] * spacings_[i]);
  }
  return window;
}

void StridedSlice::Assign(const Tensor& value, const Tensor& whole) const {
  cpu::Copy(cpu::Strided::Of(value).BroadcastTo(shape_.dims()), In(whole));
}

}  // namespace capstan
