#include "cpu/reduce/reduce_loops.h"

#include <algorithm>
#include <cstring>
#include <limits>
#include <numeric>
#include <utility>

#include "core/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/reduce/reduce_loops.cc"
#include "cpu/simd/simd.h"

HWY_BEFORE_NAMESPACE();
namespace capstan::cpu::HWY_NAMESPACE {
namespace {

struct Plus {
  template <typename T>
  static T Of(T a, T b) {
    return a + b;
  }
};

struct Times {
  template <typename T>
  static T Of(T a, T b) {
    return a * b;
  }
};

template <bool kLargest>
struct Extreme {
  template <typename T>
  static auto Beats(T a, T b) {
    if constexpr (kLargest) {
      return a > b;
    } else {
      return a < b;
    }
  }

  template <typename T>
  static T Of(T a, T b) {
    const T best = Beats(b, a) ? b : a;
    return b != b ? b : best;
  }

#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
  // The compiler does not find these instructions, which give their second operand for any NaN.
  template <typename V>
    requires(sizeof(V) >= 16 &&
             requires(V v) {
               requires std::is_floating_point_v<std::remove_reference_t<decltype(v[0])>>;
             })
  static V Of(V a, V b) {
    using Native =
        hn::Vec<hn::FixedTag<std::remove_reference_t<decltype(a[0])>, sizeof(V) / sizeof(a[0])>>;
    const Native x{a};
    const Native y{b};
    return hn::IfThenElse(hn::IsNaN(y), y, kLargest ? hn::Max(y, x) : hn::Min(y, x)).raw;
  }
#endif
};

using Larger = Extreme<true>;
using Smaller = Extreme<false>;

// The compiler's own vectors take the same operators as scalars, so each Op is written once.
template <typename T, size_t kBytes>
struct Lanes {
  using Vector [[gnu::vector_size(kBytes)]] = T;
  static constexpr int64_t kCount = kBytes / sizeof(T);

  static HWY_INLINE Vector Load(const void* from) {
    Vector vector;
    std::memcpy(&vector, from, kBytes);
    return vector;
  }
};

constexpr size_t kVectorBytes = std::max<size_t>(16, HWY_LANES(uint8_t));

// By shuffles: taking the vector's address would keep it in memory through the caller's loop.
template <typename Op, typename Vector, size_t... kLow>
HWY_INLINE auto FoldHalves(Vector v, std::index_sequence<kLow...> /*lanes*/) {
  return Op::Of(__builtin_shufflevector(v, v, kLow...),
                __builtin_shufflevector(v, v, (kLow + sizeof...(kLow))...));
}

// Combines the lanes of `running` and `count` more elements, fewer than a vector, by halving.
template <typename Op, typename T, size_t kBytes>
HWY_INLINE T Finish(typename Lanes<T, kBytes>::Vector running, const T* in, int64_t count) {
  if constexpr (kBytes == sizeof(T)) {
    return running[0];
  } else if constexpr (kBytes == 2 * sizeof(T)) {
    const T result = Op::Of(T{running[0]}, T{running[1]});
    return count > 0 ? Op::Of(result, *in) : result;
  } else {
    using Half = Lanes<T, kBytes / 2>;
    auto folded = FoldHalves<Op>(running, std::make_index_sequence<Half::kCount>());
    if (count >= Half::kCount) {
      folded = Op::Of(folded, Half::Load(in));
      in += Half::kCount;
      count -= Half::kCount;
    }
    return Finish<Op, T, kBytes / 2>(folded, in, count);
  }
}

template <typename Op, typename T, size_t kBytes>
HWY_INLINE T ReduceInLanes(const T* in, int64_t count) {
  using L = Lanes<T, kBytes>;
  constexpr int64_t kWidth = L::kCount;
  if constexpr (kWidth > 1) {
    if (count < kWidth) return ReduceInLanes<Op, T, kBytes / 2>(in, count);
  }
  auto running = L::Load(in);
  int64_t done = kWidth;
  if constexpr (kBytes == kVectorBytes) {
    if (count >= 4 * kWidth) {
      auto second = L::Load(in + kWidth);
      auto third = L::Load(in + 2 * kWidth);
      auto fourth = L::Load(in + 3 * kWidth);
      for (done = 4 * kWidth; done + 4 * kWidth <= count; done += 4 * kWidth) {
        running = Op::Of(running, L::Load(in + done));
        second = Op::Of(second, L::Load(in + done + kWidth));
        third = Op::Of(third, L::Load(in + done + 2 * kWidth));
        fourth = Op::Of(fourth, L::Load(in + done + 3 * kWidth));
      }
      running = Op::Of(Op::Of(running, second), Op::Of(third, fourth));
    }
    for (; done + kWidth <= count; done += kWidth) running = Op::Of(running, L::Load(in + done));
  }
  return Finish<Op, T, kBytes>(running, in + done, count - done);
}

template <typename Op, typename T>
[[gnu::noinline]] T ReduceRow(const T* in, int64_t count) {
  if constexpr (kIsComplex<T>) {
    return std::accumulate(in + 1, in + count, in[0], Op::template Of<T>);
  } else {
    if constexpr (std::is_same_v<Op, Plus> && std::is_same_v<T, float>) {
      // In order, as TensorFlow adds a row that is shorter than its vectors.
      if (count < 8) return std::accumulate(in + 1, in + count, in[0]);
    }
    // So that narrow vectors add no more terms to one running sum than wide ones do.
    constexpr int64_t kLongest = 512 * Lanes<T, kVectorBytes>::kCount;
    if (count > kLongest) {
      return Op::Of(ReduceRow<Op>(in, kLongest), ReduceRow<Op>(in + kLongest, count - kLongest));
    }
    return ReduceInLanes<Op, T, kVectorBytes>(in, count);
  }
}

template <typename Op, typename T>
[[gnu::noinline]] void ReduceColumns(const T* in, int64_t rows, int64_t columns, int64_t stride,
                                     T* __restrict out) {
  std::copy_n(in, columns, out);
  int64_t r = 1;
  for (; r + 4 <= rows; r += 4) {
    const T* row = in + r * stride;
    for (int64_t i = 0; i < columns; ++i) {
      out[i] = Op::Of(out[i], Op::Of(Op::Of(row[i], row[stride + i]),
                                     Op::Of(row[2 * stride + i], row[3 * stride + i])));
    }
  }
  for (; r < rows; ++r) {
    for (int64_t i = 0; i < columns; ++i) out[i] = Op::Of(out[i], in[r * stride + i]);
  }
}

template <typename Op, typename T>
void ReduceMatrices(const void* data, AxisSplit split, int64_t stride, void* results) {
  constexpr int64_t kFold = 16;  // Narrow rows are taken this many at a time, as one wide row.
  const auto [outer, rows, columns] = split;
  const T* in = static_cast<const T*>(data);
  T* out = static_cast<T*>(results);
  for (int64_t i = 0; i < outer; ++i, in += rows * stride, out += columns) {
    if (stride == 1) {
      *out = ReduceRow<Op>(in, rows);
    } else if (stride < kFold && rows >= 4 * kFold) {
      T folded[2 * kFold * kFold];
      const int64_t width = kFold * columns;
      ReduceColumns<Op>(in, rows / kFold, width, width, folded);
      std::copy_n(in + rows / kFold * width, rows % kFold * columns, folded + width);
      ReduceColumns<Op>(folded, kFold + rows % kFold, columns, columns, out);
    } else {
      ReduceColumns<Op>(in, rows, columns, stride, out);
    }
  }
}

// The extreme of a long row is quick to find, and then only the block that holds it is searched.
// Negative if there is a NaN, which hides the extreme.
template <typename Op, typename T>
int64_t SearchByBlocks(const T* in, int64_t count, T extreme) {
  constexpr int64_t kBlock = 512;
  int64_t start = 0;
  for (int64_t block = 0; block < count; block += kBlock) {
    const T found = ReduceRow<Op>(in + block, std::min(kBlock, count - block));
    if (found != found) return -1;
    if (Op::Beats(found, extreme)) {
      extreme = found;
      start = block;
    }
  }
  return std::find(in + start, in + count, extreme) - in;
}

template <typename Op, typename T>
int64_t SearchRow(const T* in, int64_t count, T best) {
  int64_t position = count >= 64 ? SearchByBlocks<Op>(in, count, best) : -1;
  if (position >= 0) return position;
  position = 0;
  for (int64_t i = 0; i < count; ++i) {
    const bool beats = Op::Beats(in[i], best);
    position = beats ? i : position;
    best = beats ? in[i] : best;
  }
  return position;
}

template <typename Op, typename T>
void Search(const void* data, int64_t rows, int64_t columns, int64_t stride, int64_t* positions) {
  using Limits = std::numeric_limits<T>;
  const T highest = Limits::has_infinity ? Limits::infinity() : Limits::max();
  const T lowest = Limits::has_infinity ? -Limits::infinity() : Limits::lowest();
  const T worst = Op::Beats(highest, lowest) ? lowest : highest;
  const T* in = static_cast<const T*>(data);
  if (stride == 1) {
    *positions = SearchRow<Op>(in, rows, worst);
    return;
  }
  T best[kSearchColumns];
  std::fill_n(best, columns, worst);
  std::fill_n(positions, columns, 0);
  for (int64_t r = 0; r < rows; ++r, in += stride) {
    for (int64_t i = 0; i < columns; ++i) {
      const bool beats = Op::Beats(in[i], best[i]);
      positions[i] = beats ? r : positions[i];
      best[i] = beats ? in[i] : best[i];
    }
  }
}

}  // namespace

ReduceLoop ChooseReduceLoop(Combiner combiner, DType dtype) {
  ReduceLoop loop = nullptr;
  if (combiner == Combiner::kMax || combiner == Combiner::kMin) {
    Dispatch<float, double, int32_t, int64_t, uint64_t, uint8_t>(
        dtype == DType::kBool ? DType::kUInt8 : dtype, [&]<typename T>() {
          loop =
              combiner == Combiner::kMax ? ReduceMatrices<Larger, T> : ReduceMatrices<Smaller, T>;
        });
    return loop;
  }
  Dispatch<float, double, uint32_t, uint64_t, Complex64, Complex128>(
      WrappingTypeOf(dtype), [&]<typename T>() {
        loop = ReduceMatrices<Times, T>;
        if constexpr (!kIsComplex<T>) {
          if (combiner == Combiner::kSum) loop = ReduceMatrices<Plus, T>;
        }
      });
  return loop;
}

SearchLoop ChooseSearchLoop(Combiner combiner, DType dtype) {
  SearchLoop loop = nullptr;
  DispatchReal(dtype, [&]<typename T>() {
    loop = combiner == Combiner::kMax ? Search<Larger, T> : Search<Smaller, T>;
  });
  return loop;
}

}  // namespace capstan::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace capstan::cpu {

HWY_EXPORT(ChooseReduceLoop);
HWY_EXPORT(ChooseSearchLoop);

ReduceLoop ReduceLoopFor(Combiner combiner, DType dtype) {
  return HWY_DYNAMIC_DISPATCH(ChooseReduceLoop)(combiner, dtype);
}

SearchLoop SearchLoopFor(Combiner combiner, DType dtype) {
  return HWY_DYNAMIC_DISPATCH(ChooseSearchLoop)(combiner, dtype);
}

}  // namespace capstan::cpu
#endif
