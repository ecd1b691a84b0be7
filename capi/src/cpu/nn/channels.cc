#include "cpu/nn/channels.h"

#include <algorithm>
#include <cstring>
#include <optional>

#include "core/allocator.h"
#include "cpu/threads/parallel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/nn/channels.cc"
#include "cpu/simd/simd.h"
#include "cpu/simd/simd_rows.h"

HWY_BEFORE_NAMESPACE();
namespace capstan::cpu::HWY_NAMESPACE {
namespace {

// Short rows of channels are joined up to about this many elements, so that vectors are full.
constexpr int64_t kJoinedLength = 256;
// How many terms add up in a lane before their sum moves on to a double.
constexpr int64_t kTermsPerSum = 64;
constexpr int64_t kMaxParts = 16;

// The arrays as rows. Either a row belongs to one channel, or it runs through all the channels a
// whole number of times; then the last row may be short.
struct Rows {
  explicit Rows(const Channels& channels)
      : size(channels.outer * channels.count * channels.inner),
        count(channels.count),
        is_uniform(channels.inner > 1),
        length(is_uniform ? channels.inner : count) {
    if (!is_uniform && count % 16 != 0 && count * 16 <= 4 * kJoinedLength && channels.outer >= 64) {
      length *= 16 * std::max<int64_t>(kJoinedLength / (16 * count), 1);
    }
    rows = (size + length - 1) / length;
  }

  int64_t LengthOf(int64_t row) const { return std::min(length, size - row * length); }

  int64_t size;
  int64_t count;
  bool is_uniform;
  int64_t length;
  int64_t rows;
};

// A value for each channel, repeated to the length of a joined row.
template <typename T>
class Parameter {
 public:
  Parameter(const Rows& rows, const void* values) : data_(static_cast<const T*>(values)) {
    if (!values || rows.is_uniform || rows.length == rows.count) return;
    repeated_.emplace(rows.length);
    for (int64_t i = 0; i < rows.length; i += rows.count) {
      std::memcpy(repeated_->data() + i, values, rows.count * sizeof(T));
    }
    data_ = repeated_->data();
  }

  const T* data() const { return data_; }

 private:
  const T* data_;
  std::optional<Scratch<T>> repeated_;
};

// `channel` is that of a uniform row, and otherwise negative.
template <typename T, typename Part>
HWY_INLINE VectorOf<T> Read(const T* parameter, int64_t channel, Part part) {
  return channel < 0 ? part.Load(parameter) : hn::Set(hn::ScalableTag<T>(), parameter[channel]);
}

template <typename T>
void MapRows(const Rows& rows, const ChannelMap& map, T* out, int64_t begin, int64_t end) {
  const Parameter<T> parameters[] = {
      {rows, map.shift}, {rows, map.center}, {rows, map.scale}, {rows, map.y_scale}};
  const T* shift = parameters[0].data();
  const T* center = parameters[1].data();
  const T* scale = parameters[2].data();
  const T* y_scale = parameters[3].data();
  const T* x = static_cast<const T*>(map.x);
  const T* y = static_cast<const T*>(map.y);
  for (int64_t row = begin; row < end; ++row) {
    const int64_t at = row * rows.length;
    const int64_t channel = rows.is_uniform ? row % rows.count : -1;
    ForEachPart<T>(rows.LengthOf(row), [=](auto part) HWY_ATTR {
      auto offset = Read(shift, channel, part);
      const auto value = part.Load(x + at);
      if (!scale) return part.Store(hn::Add(value, offset), out + at);
      if (y) offset = hn::MulAdd(part.Load(y + at), Read(y_scale, channel, part), offset);
      const auto centered = hn::Sub(value, Read(center, channel, part));
      part.Store(hn::MulAdd(centered, Read(scale, channel, part), offset), out + at);
    });
  }
}

template <typename T>
struct Terms {
  template <typename Part>
  HWY_INLINE VectorOf<T> AddTo(VectorOf<T> sum, int64_t at, int64_t channel, Part part) const {
    if (!y) return hn::Add(sum, part.Load(x + at));
    const auto product = hn::Mul(hn::Sub(part.Load(x + at), Read(x_center, channel, part)),
                                 hn::Sub(part.Load(y + at), Read(y_center, channel, part)));
    return hn::Add(sum, part.Padded(product, hn::Zero(hn::ScalableTag<T>())));
  }

  const T* x;
  const T* x_center;
  const T* y;
  const T* y_center;
};

template <typename T>
void SumUniformRows(const Rows& rows, Terms<T> terms, int64_t begin, int64_t end, double* sums) {
  constexpr int64_t kBlock = kTermsPerSum * kLanes<T>;
  for (int64_t row = begin; row < end; ++row) {
    const int64_t channel = row % rows.count;
    for (int64_t first = 0; first < rows.length; first += kBlock) {
      auto sum = hn::Zero(hn::ScalableTag<T>());
      ForEachPart<T>(std::min(kBlock, rows.length - first), [&](auto part) HWY_ATTR {
        sum = terms.AddTo(sum, row * rows.length + first, channel, part);
      });
      sums[channel] += SumOf(sum);
    }
  }
}

template <typename T>
void SumMixedRows(const Rows& rows, Terms<T> terms, int64_t begin, int64_t end, double* sums) {
  // A few rows at a time go through a register, and memory is still read nearly in order.
  constexpr int64_t kRowsAtOnce = 8;
  const int64_t length = rows.length;
  const int64_t whole_end = std::min(end, rows.size / length);
  const Scratch<T> scratch(length);
  T* const partial = scratch.data();
  for (int64_t row = begin; row < end;) {
    std::fill_n(partial, length, T{0});
    const int64_t block_end = std::min(end, row + kTermsPerSum * kRowsAtOnce / 2);
    while (row < block_end) {
      const int64_t count = std::clamp<int64_t>(whole_end - row, 1, kRowsAtOnce);
      ForEachPart<T>(rows.LengthOf(row), [=](auto part) HWY_ATTR {
        auto sum = hn::Zero(hn::ScalableTag<T>());
        for (int64_t i = 0; i < count; ++i) sum = terms.AddTo(sum, (row + i) * length, -1, part);
        part.Store(hn::Add(sum, part.Load(partial)), partial);
      });
      row += count;
    }
    for (int64_t first = 0; first < length; first += rows.count) {
      for (int64_t i = 0; i < rows.count; ++i) sums[i] += partial[first + i];
    }
  }
}

template <typename T>
void SumRows(const Rows& rows, const ChannelTerms& given, int64_t begin, int64_t end,
             double* sums) {
  const Parameter<T> x_center(rows, given.x_center);
  const Parameter<T> y_center(rows, given.y_center);
  const Terms<T> terms = {static_cast<const T*>(given.x), x_center.data(),
                          static_cast<const T*>(given.y), y_center.data()};
  std::fill_n(sums, rows.count, 0.0);
  (rows.is_uniform ? SumUniformRows<T> : SumMixedRows<T>)(rows, terms, begin, end, sums);
}

void MapAll(const Channels& channels, const ChannelMap& map, void* out) {
  const Rows rows(channels);
  ParallelFor(rows.rows, rows.length / 3 + 2, [&](int64_t begin, int64_t end) {
    if (channels.dtype == DType::kFloat32) {
      MapRows(rows, map, static_cast<float*>(out), begin, end);
    } else {
      MapRows(rows, map, static_cast<double*>(out), begin, end);
    }
  });
}

void SumAll(const Channels& channels, const ChannelTerms& terms, double* sums) {
  const Rows rows(channels);
  const auto sum_rows = channels.dtype == DType::kFloat32 ? SumRows<float> : SumRows<double>;
  const int64_t cost = rows.size / 4;
  const int64_t parts = cost < kParallelThreshold ? 1 : std::min(kMaxParts, (rows.rows + 15) / 16);
  if (parts == 1) return sum_rows(rows, terms, 0, rows.rows, sums);
  const Scratch<double> partial(parts * rows.count);
  ParallelFor(parts, cost / parts + 1, [&](int64_t begin, int64_t end) {
    for (int64_t part = begin; part < end; ++part) {
      sum_rows(rows, terms, rows.rows * part / parts, rows.rows * (part + 1) / parts,
               &partial[part * rows.count]);
    }
  });
  std::copy_n(partial.data(), rows.count, sums);
  for (int64_t part = 1; part < parts; ++part) {
    for (int64_t i = 0; i < rows.count; ++i) sums[i] += partial[part * rows.count + i];
  }
}

}  // namespace
}  // namespace capstan::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace capstan::cpu {

HWY_EXPORT(MapAll);
HWY_EXPORT(SumAll);

void MapChannels(const Channels& channels, const ChannelMap& map, void* out) {
  HWY_DYNAMIC_DISPATCH(MapAll)(channels, map, out);
}

void SumChannels(const Channels& channels, const ChannelTerms& terms, double* sums) {
  HWY_DYNAMIC_DISPATCH(SumAll)(channels, terms, sums);
}

}  // namespace capstan::cpu
#endif
