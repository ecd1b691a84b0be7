// Walks over arrays that have channels. Include it after cpu/simd/simd.h.

#if defined(CAPSTAN_CPU_CHANNEL_ROWS_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef CAPSTAN_CPU_CHANNEL_ROWS_H_
#undef CAPSTAN_CPU_CHANNEL_ROWS_H_
#else
#define CAPSTAN_CPU_CHANNEL_ROWS_H_
#endif

#include "cpu/simd/simd.h"
#include "cpu/simd/simd_rows.h"

HWY_BEFORE_NAMESPACE();
namespace capstan::cpu::HWY_NAMESPACE {

// The arrays as rows. Either a row belongs to one channel, or it runs through all the channels a
// whole number of times; then the last row may be short.
struct ChannelRows {
  // Short rows of channels are joined up to about this many elements, so that vectors are full.
  static constexpr int64_t kJoinedLength = 256;

  explicit ChannelRows(const Channels& channels)
      : size(channels.outer * channels.count * channels.inner),
        count(channels.count),
        is_uniform(channels.inner > 1),
        length(is_uniform ? channels.inner : count) {
    if (!is_uniform && channels.outer >= 64) {
      const int64_t filling = 16 / std::gcd(count, int64_t{16});
      if (count * filling <= 4 * kJoinedLength) {
        length *= filling * std::max<int64_t>(kJoinedLength / (filling * count), 1);
      }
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

// Arrays with a value for each channel, laid out so that any part of a row reads a whole vector.
template <typename T>
class ChannelParameters {
 public:
  struct OfRow {
    template <typename Part>
    HWY_INLINE VectorOf<T> Get(int index, Part part) const {
      return hn::Load(hn::ScalableTag<T>(), first + index * stride + (part.offset & mask));
    }

    const T* first;
    int64_t stride;
    int64_t mask;
  };

  // A null array is zeros.
  ChannelParameters(const ChannelRows& rows, std::initializer_list<const void*> arrays)
      : rows_(rows),
        stride_((rows.is_uniform ? rows.count : CeilDivide(rows.length, kLanes<T>)) * kLanes<T>),
        table_(std::max<size_t>(arrays.size() * stride_, 1)) {
    T* to = table_.data();
    for (const void* const array : arrays) {
      const T* const values = static_cast<const T*>(array);
      T* const end = to + stride_;
      if (values != nullptr && rows.is_uniform) {
        for (int64_t i = 0; i < rows.count; ++i) to = std::fill_n(to, kLanes<T>, values[i]);
      } else if (values != nullptr) {
        for (int64_t i = 0; i < rows.length; i += rows.count) {
          to = std::copy_n(values, rows.count, to);
        }
      }
      std::fill(to, end, T{0});
      to = end;
    }
  }

  const ChannelRows& rows() const { return rows_; }
  HWY_INLINE OfRow At(int64_t row) const {
    if (!rows_.is_uniform) return {table_.data(), stride_, -1};
    return {table_.data() + row % rows_.count * kLanes<T>, stride_, 0};
  }

 private:
  ChannelRows rows_;
  int64_t stride_;
  Scratch<T> table_;
};

// Calls body(part, the row's first element, the row's parameters) for each part of each row.
template <typename T, typename Body>
void MapRows(const ChannelParameters<T>& parameters, const Body& given, int64_t begin,
             int64_t end) {
  // Copies, which no store can be taken to change.
  const Body body = given;
  const ChannelRows rows = parameters.rows();
  for (int64_t row = begin; row < end; ++row) {
    const auto of_row = parameters.At(row);
    ForEachPart<T>(rows.LengthOf(row),
                   [&](auto part) HWY_ATTR { body(part, row * rows.length, of_row); });
  }
}

template <typename T, typename Body>
void MapAllRows(const ChannelParameters<T>& parameters, const Body& body) {
  ParallelFor(parameters.rows().rows, parameters.rows().length / 3 + 2,
              [&](int64_t begin, int64_t end) { MapRows(parameters, body, begin, end); });
}

template <typename T>
struct TwoTerms {
  VectorOf<T> first;
  VectorOf<T> second;
};

// Adds up by channel the terms that a body like MapRows's gives: one, or two.
template <typename T, int kCount, typename Body>
class ChannelSummer {
 public:
  ChannelSummer(const ChannelParameters<T>& parameters, const Body& body)
      : parameters_(parameters), body_(body) {}

  void Sum(double* sums) const {
    const ChannelRows& rows = parameters_.rows();
    const int64_t width = kCount * rows.count;
    const int64_t cost = rows.size / 4 * kCount;
    const int64_t parts =
        cost < kParallelThreshold ? 1 : std::min(kMostParts, CeilDivide(rows.rows, 32));
    if (parts == 1) return SumRows(0, rows.rows, sums);
    // Each part has cache lines of its own.
    const int64_t stride = CeilDivide(width, 8) * 8;
    const Scratch<double> partial(parts * stride);
    ParallelFor(parts, cost / parts + 1, [&](int64_t begin, int64_t end) {
      for (int64_t part = begin; part < end; ++part) {
        SumRows(rows.rows * part / parts, rows.rows * (part + 1) / parts, &partial[part * stride]);
      }
    });
    std::copy_n(partial.data(), width, sums);
    for (int64_t part = 1; part < parts; ++part) {
      for (int64_t i = 0; i < width; ++i) sums[i] += partial[part * stride + i];
    }
  }

 private:
  using D = hn::ScalableTag<T>;

  static constexpr int64_t kMostParts = 16;
  // How many terms add up in a lane before their sum moves on to a double.
  static constexpr int64_t kTermsPerSum = 64;
  // This many rows go through a register, and memory is still read nearly in order.
  static constexpr int64_t kRowsAtOnce = 4;

  template <typename Part>
  static HWY_INLINE void AddTo(TwoTerms<T>& sums, const TwoTerms<T>& terms, Part part) {
    sums.first = hn::Add(sums.first, part.Padded(terms.first, hn::Zero(D())));
    sums.second = hn::Add(sums.second, part.Padded(terms.second, hn::Zero(D())));
  }

  void SumRows(int64_t begin, int64_t end, double* sums) const {
    std::fill_n(sums, kCount * parameters_.rows().count, 0.0);
    if (parameters_.rows().is_uniform) return SumUniformRows(begin, end, sums);
    SumMixedRows(begin, end, sums);
  }

  void SumUniformRows(int64_t begin, int64_t end, double* sums) const {
    constexpr int64_t kBlock = kTermsPerSum * kLanes<T>;
    const Body body = body_;
    const ChannelRows rows = parameters_.rows();
    for (int64_t row = begin; row < end; ++row) {
      const auto of_row = parameters_.At(row);
      for (int64_t first = 0; first < rows.length; first += kBlock) {
        TwoTerms<T> sum = {hn::Zero(D()), hn::Zero(D())};
        ForEachPart<T>(std::min(kBlock, rows.length - first), [&](auto part) HWY_ATTR {
          AddTo(sum, body(part, row * rows.length + first, of_row), part);
        });
        sums[row % rows.count] += SumOf(sum.first);
        if constexpr (kCount > 1) sums[rows.count + row % rows.count] += SumOf(sum.second);
      }
    }
  }

  void SumMixedRows(int64_t begin, int64_t end, double* sums) const {
    const Body body = body_;
    const ChannelRows rows = parameters_.rows();
    const auto of_row = parameters_.At(0);
    const int64_t whole_end = std::min(end, rows.size / rows.length);
    const int64_t stride = CeilDivide(rows.length, kLanes<T>) * kLanes<T>;
    const Scratch<T> scratch(kCount * stride);
    T* const partial = scratch.data();
    for (int64_t row = begin; row < end;) {
      std::fill_n(partial, kCount * stride, T{0});
      const int64_t block_end = std::min(end, row + kTermsPerSum * kRowsAtOnce);
      while (row < block_end) {
        const int64_t count = std::clamp<int64_t>(whole_end - row, 1, kRowsAtOnce);
        ForEachPart<T>(rows.LengthOf(row), [&](auto part) HWY_ATTR {
          TwoTerms<T> sum = {hn::Zero(D()), hn::Zero(D())};
          for (int64_t i = row; i < row + count; ++i) {
            AddTo(sum, body(part, i * rows.length, of_row), part);
          }
          T* const to = partial + part.offset;
          hn::Store(hn::Add(sum.first, hn::Load(D(), to)), D(), to);
          if constexpr (kCount > 1) {
            hn::Store(hn::Add(sum.second, hn::Load(D(), to + stride)), D(), to + stride);
          }
        });
        row += count;
      }
      for (int k = 0; k < kCount; ++k) {
        for (int64_t first = 0; first < rows.length; first += rows.count) {
          AddWidened(partial + k * stride + first, rows.count, sums + k * rows.count);
        }
      }
    }
  }

  static void AddWidened(const T* terms, int64_t count, double* sums) {
    int64_t i = 0;
    if constexpr (std::is_same_v<T, float>) {
      const hn::ScalableTag<double> wide;
      const hn::Rebind<float, decltype(wide)> narrow;
      for (; i + kLanes<double> <= count; i += kLanes<double>) {
        const auto widened = hn::PromoteTo(wide, hn::LoadU(narrow, terms + i));
        hn::StoreU(hn::Add(hn::LoadU(wide, sums + i), widened), wide, sums + i);
      }
    }
    for (; i < count; ++i) sums[i] += terms[i];
  }

  const ChannelParameters<T>& parameters_;
  const Body& body_;
};

template <int kCount, typename T, typename Body>
void SumAllRows(const ChannelParameters<T>& parameters, double* sums, const Body& body) {
  ChannelSummer<T, kCount, Body>(parameters, body).Sum(sums);
}

}  // namespace capstan::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
