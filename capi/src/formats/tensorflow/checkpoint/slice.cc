#include "formats/tensorflow/checkpoint/slice.h"

#include <algorithm>
#include <bit>
#include <charconv>

namespace capstan {
namespace {

// The key's parts use an encoding that sorts as the values do.

void AppendOrderedCount(std::string& key, uint8_t count) {
  key += count == 0 ? '\0' : '\1';
  if (count != 0) key += static_cast<char>(count);
}

void AppendOrderedText(std::string& key, std::string_view text) {
  for (const char byte : text) {
    key += byte;
    if (byte == '\0' || byte == '\xff') key += static_cast<char>(~byte);
  }
  key.append({'\0', '\1'});
}

// Big-endian in as few bytes as leave one leading bit to flip for each of them, and a sign.
void AppendOrderedInteger(std::string& key, int64_t value) {
  const auto magnitude = static_cast<uint64_t>(value < 0 ? ~value : value);
  const int size = static_cast<int>(std::bit_width(magnitude)) / 7 + 1;
  for (int i = 0; i < size; ++i) {
    const int flipped = 0xff00 >> std::clamp(size - 8 * i, 0, 8);
    key += static_cast<char>((value >> std::min(63, 8 * (size - 1 - i))) ^ flipped);
  }
}

// Takes the text up to `separator`, and that too, off the front of `text`.
std::string_view TakeField(std::string_view& text, char separator) {
  const std::string_view field = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(text.size(), field.size() + 1));
  return field;
}

}  // namespace

TensorSlice::TensorSlice(const Shape& whole)
    : whole_(whole), starts_(whole.dims().size(), 0), lengths_(whole.dims().size(), kWholeLength) {}

TensorSlice::TensorSlice(const Shape& whole, const proto::TensorSliceProto& extents)
    : TensorSlice(whole) {
  Check(extents.extent_size() == whole.rank(), "a slice of rank {} is not of a tensor of shape {}",
        extents.extent_size(), whole);
  for (int axis = 0; axis < whole.rank(); ++axis) {
    const auto& extent = extents.extent(axis);
    if (extent.has_length()) SetExtent(axis, extent.start(), extent.length());
  }
}

TensorSlice TensorSlice::Parse(std::string_view text) {
  const auto number = [&](std::string_view digits) {
    int64_t value = -1;
    const char* end = std::from_chars(digits.begin(), digits.end(), value).ptr;
    Check(end == digits.end() && value >= 0, "'{}' is not a shape and a slice", text);
    return value;
  };
  std::string_view rest = text;
  Dims dims;
  while (rest.find(' ') != rest.npos) dims.push_back(number(TakeField(rest, ' ')));
  Check(std::ssize(dims) <= kMaxRank && std::ranges::count(rest, ':') + 1 == std::ssize(dims),
        "'{}' is not a shape and a slice of the same rank", text);
  TensorSlice slice(dims);
  for (int axis = 0; axis < std::ssize(dims); ++axis) {
    std::string_view extent = TakeField(rest, ':');
    if (extent == "-") continue;
    const int64_t start = number(TakeField(extent, ','));
    slice.SetExtent(axis, start, number(extent));
  }
  return slice;
}

void TensorSlice::SetExtent(int axis, int64_t start, int64_t length) {
  Check(start >= 0 && length >= 0 && length <= whole_[axis] - start,
        "{} elements from {} on do not lie within axis {} of {}", length, start, axis, whole_);
  starts_[axis] = start;
  lengths_[axis] = length;
}

Shape TensorSlice::shape() const {
  Dims dims = lengths_;
  for (int axis = 0; axis < whole_.rank(); ++axis) {
    if (dims[axis] == kWholeLength) dims[axis] = whole_[axis];
  }
  return dims;
}

void TensorSlice::ToProto(proto::TensorSliceProto* out) const {
  for (int axis = 0; axis < whole_.rank(); ++axis) {
    auto* extent = out->add_extent();
    extent->set_start(starts_[axis]);
    if (lengths_[axis] != kWholeLength) extent->set_length(lengths_[axis]);
  }
}

std::string TensorSlice::Key(std::string_view name) const {
  std::string key;
  AppendOrderedCount(key, 0);
  AppendOrderedText(key, name);
  AppendOrderedCount(key, whole_.rank());
  for (int axis = 0; axis < whole_.rank(); ++axis) {
    AppendOrderedInteger(key, starts_[axis]);
    AppendOrderedInteger(key, lengths_[axis]);
  }
  return key;
}

std::optional<TensorSlice> TensorSlice::Intersect(const TensorSlice& other) const {
  const Shape mine = shape();
  const Shape theirs = other.shape();
  TensorSlice common(whole_);
  for (int axis = 0; axis < whole_.rank(); ++axis) {
    const int64_t start = std::max(starts_[axis], other.starts_[axis]);
    const int64_t end = std::min(starts_[axis] + mine[axis], other.starts_[axis] + theirs[axis]);
    if (end <= start) return std::nullopt;
    common.SetExtent(axis, start, end - start);
  }
  return common;
}

void TensorSlice::Copy(const TensorSlice& source, const Tensor& from, const TensorSlice& target,
                       const Tensor& to) const {
  const Shape box = shape();
  const Dims from_strides = StridesOf(from.shape().dims());
  const Dims to_strides = StridesOf(to.shape().dims());
  const int64_t run = box.IsScalar() ? 1 : box[-1];
  const int64_t size = box.NumElements();
  const size_t width = SizeOf(from.dtype());
  for (int64_t first = 0; first < size; first += run) {
    int64_t from_offset = 0;
    int64_t to_offset = 0;
    int64_t rest = first;
    for (int axis = box.rank() - 1; axis >= 0; rest /= box[axis--]) {
      const int64_t position = starts_[axis] + rest % box[axis];
      from_offset += (position - source.starts_[axis]) * from_strides[axis];
      to_offset += (position - target.starts_[axis]) * to_strides[axis];
    }
    CopyElements(from.dtype(), from.data<char>() + from_offset * width,
                 to.data<char>() + to_offset * width, run);
  }
}

}  // namespace capstan
