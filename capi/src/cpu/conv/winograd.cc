// Winograd's F(2x2, 3x3): a tile of 2x2 outputs takes 16 products for each pair of channels, and
// not 36. Filters, tiles of 4x4 inputs and tiles of outputs map to and from 16 planes, by sums and
// halvings that are applied along both axes. Each plane is then one matrix product.

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>

#include "core/allocator.h"
#include "cpu/conv/convolution.h"
#include "cpu/copy/strided.h"
#include "cpu/gemm/matmul.h"
#include "cpu/threads/parallel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/conv/winograd.cc"
#include "cpu/simd/simd.h"
#include "cpu/simd/simd_rows.h"

HWY_BEFORE_NAMESPACE();
namespace capstan::cpu::HWY_NAMESPACE {
namespace {

constexpr int kPlanes = 16;
// The planes of a chunk of tiles stay in the second-level cache.
constexpr int64_t kChunkBytes = 384 << 10;
// A filter's gradient is summed in parts whose number does not depend on the threads.
constexpr int64_t kMaxParts = 16;
constexpr int64_t kMinPartTiles = 384;
constexpr int64_t kMaxPartsSize = 1 << 18;  // Elements in one plane of all the parts.

enum class Map : uint8_t {
  kInputToPlanes,
  kFilterToPlanes,
  kPlanesToFilter,
  kOutputToPlanes,
  kPlanesToOutput
};

constexpr int SideBefore(Map map) {
  return map == Map::kFilterToPlanes ? 3 : map == Map::kOutputToPlanes ? 2 : 4;
}
constexpr int SideAfter(Map map) {
  return map == Map::kPlanesToFilter ? 3 : map == Map::kPlanesToOutput ? 2 : 4;
}

// In place, along one axis. The maps that serve gradients are the others' transposes.
template <Map kMap, typename V>
HWY_INLINE void MapLine(V& a, V& b, V& c, V& d) {
  const V half = hn::Set(hn::DFromV<V>(), 0.5);
  const V x[] = {a, b, c, d};
  if constexpr (kMap == Map::kInputToPlanes) {
    a = x[0] - x[2];
    b = x[1] + x[2];
    c = x[2] - x[1];
    d = x[1] - x[3];
  } else if constexpr (kMap == Map::kFilterToPlanes) {
    b = (x[0] + x[2] + x[1]) * half;
    c = (x[0] + x[2] - x[1]) * half;
    d = x[2];
  } else if constexpr (kMap == Map::kPlanesToFilter) {
    a = (x[1] + x[2]) * half + x[0];
    b = (x[1] - x[2]) * half;
    c = (x[1] + x[2]) * half + x[3];
  } else if constexpr (kMap == Map::kOutputToPlanes) {
    b = x[0] + x[1];
    c = x[0] - x[1];
    d = hn::Neg(x[1]);
  } else {
    a = x[0] + x[1] + x[2];
    b = x[1] - x[2] - x[3];
  }
}

// A square of rows of channels, row-major.
template <typename T>
using Square = std::array<T*, kPlanes>;

// False if a result is not finite.
template <Map kMap, typename T>
HWY_NOINLINE bool MapSquare(const Square<T>& from, const Square<T>& to, int64_t channels) {
  constexpr int kBefore = SideBefore(kMap);
  constexpr int kAfter = SideAfter(kMap);
  const hn::ScalableTag<T> d;
  auto total = hn::Zero(d);
  // The last vector overlaps the one before it, so there is no partial one.
  for (int64_t next = 0; next < channels; next += kLanes<T>) {
    const int64_t at = std::min(next, channels - kLanes<T>);
    VectorOf<T> v[4][4];
#pragma GCC unroll 4
    for (int i = 0; i < 4; ++i) {
#pragma GCC unroll 4
      for (int j = 0; j < 4; ++j) {
        v[i][j] =
            i < kBefore && j < kBefore ? hn::LoadU(d, from[i * kBefore + j] + at) : hn::Zero(d);
      }
      MapLine<kMap>(v[i][0], v[i][1], v[i][2], v[i][3]);
    }
#pragma GCC unroll 4
    for (int j = 0; j < kAfter; ++j) {
      MapLine<kMap>(v[0][j], v[1][j], v[2][j], v[3][j]);
#pragma GCC unroll 4
      for (int i = 0; i < kAfter; ++i) {
        hn::StoreU(v[i][j], d, to[i * kAfter + j] + at);
        if constexpr (kAfter < 4) total = total + v[i][j];
      }
    }
  }
  return hn::AllTrue(d, hn::IsFinite(total));
}

// Sixteen matrices.
template <typename T>
class Planes {
 public:
  Planes(int64_t rows, int64_t columns)
      : columns_(columns),
        stride_(((rows * columns / 16 + 1) | 1) * 16),
        data_(kPlanes * stride_) {}

  T* plane(int i) const { return &data_[i * stride_]; }
  MatrixView View(int i) const { return {plane(i), columns_}; }
  Square<T> Row(int64_t row) const {
    Square<T> square;
    for (int i = 0; i < kPlanes; ++i) square[i] = plane(i) + row * columns_;
    return square;
  }

 private:
  int64_t columns_;
  int64_t stride_;  // An odd number of cache lines, so that the planes use different cache sets.
  Scratch<T> data_;
};

template <typename T>
struct Images {
  T* data;
  int64_t height;
  int64_t width;
  int64_t channels;
  int64_t top = 0;  // Padding.
  int64_t left = 0;
};

// Walks over the tiles of `output`, row-major through the batch.
class TileCursor {
 public:
  template <typename T>
  TileCursor(const Images<T>& output, int64_t tile)
      : rows_((output.height + 1) / 2),
        columns_((output.width + 1) / 2),
        image_(tile / (rows_ * columns_)),
        row_(tile / columns_ % rows_),
        column_(tile % columns_) {}

  // The pixels of the next tile, with `outside` for those beyond the image.
  template <int kSide, typename T>
  Square<T> Next(const Images<T>& images, T* outside) {
    Square<T> square;
    for (int i = 0; i < kSide; ++i) {
      const int64_t y = 2 * row_ - images.top + i;
      for (int j = 0; j < kSide; ++j) {
        const int64_t x = 2 * column_ - images.left + j;
        const bool is_inside = y >= 0 && y < images.height && x >= 0 && x < images.width;
        const int64_t pixel = (image_ * images.height + y) * images.width + x;
        square[i * kSide + j] = is_inside ? images.data + pixel * images.channels : outside;
      }
    }
    if (++column_ == columns_) {
      column_ = 0;
      row_ = row_ + 1 == rows_ ? 0 : row_ + 1;
      if (row_ == 0) ++image_;
    }
    return square;
  }

 private:
  int64_t rows_;
  int64_t columns_;
  int64_t image_;
  int64_t row_;
  int64_t column_;
};

template <typename T>
class Winograd {
 public:
  Winograd(int64_t batch, const Images<T>& input, const Images<T>& output)
      : in_(input),
        out_(output),
        tiles_(batch * ((out_.height + 1) / 2) * ((out_.width + 1) / 2)),
        chunk_(std::clamp<int64_t>(
            kChunkBytes / (kPlanes * sizeof(T) * (in_.channels + out_.channels)) / 12 * 12, 48,
            96)),
        tile_cost_(in_.channels * out_.channels / 2),
        zeros_(std::max(in_.channels, out_.channels)) {
    std::fill_n(zeros_.data(), std::max(in_.channels, out_.channels), T{0});
  }

  bool ComputeOutput(T* filter, const Epilogue& epilogue = {}) const {
    const Planes<T> weights(in_.channels, out_.channels);
    ParallelFor(in_.channels, 4 * out_.channels, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        MapSquare<Map::kFilterToPlanes>(FilterRow(filter, i), weights.Row(i), out_.channels);
      }
    });
    std::atomic<bool> finite = true;
    ParallelFor(tiles_, tile_cost_, [&](int64_t begin, int64_t end) {
      const Planes<T> inputs(chunk_, in_.channels);
      const Planes<T> outputs(chunk_, out_.channels);
      const Scratch<T> unwanted(out_.channels);
      for (int64_t first = begin; first < end; first += chunk_) {
        const int64_t count = std::min(chunk_, end - first);
        ToPlanes<Map::kInputToPlanes>(in_, first, count, inputs);
        for (int i = 0; i < kPlanes; ++i) {
          MatMul({kDTypeOf<T>, count, out_.channels, in_.channels, inputs.View(i), weights.View(i),
                  outputs.plane(i), out_.channels});
        }
        TileCursor cursor(out_, first);
        for (int64_t i = 0; i < count; ++i) {
          const Square<T> pixels = cursor.Next<2>(out_, unwanted.data());
          if (!MapSquare<Map::kPlanesToOutput>(outputs.Row(i), pixels, out_.channels))
            finite = false;
          if (epilogue) Finish(epilogue, pixels, unwanted.data());
        }
      }
    });
    return finite;
  }

  bool ComputeFilterGradient(T* filter) const {
    const int64_t size = in_.channels * out_.channels;
    const auto parts = static_cast<int64_t>(std::bit_floor<uint64_t>(
        std::clamp<int64_t>(std::min(tiles_ / kMinPartTiles, kMaxPartsSize / size), 2, kMaxParts)));
    const Planes<T> sums(parts * in_.channels, out_.channels);
    ParallelFor(parts, tiles_ * tile_cost_, [&](int64_t begin, int64_t end) {
      const Planes<T> inputs(chunk_, in_.channels);
      const Planes<T> outputs(chunk_, out_.channels);
      for (int64_t part = begin; part < end; ++part) {
        const int64_t start = tiles_ * part / parts;
        const int64_t stop = tiles_ * (part + 1) / parts;
        // It runs once even with no tiles, which clears the sums.
        for (int64_t first = start; first < stop || first == start; first += chunk_) {
          const int64_t count = std::min(chunk_, stop - first);
          ToPlanes<Map::kInputToPlanes>(in_, first, count, inputs);
          ToPlanes<Map::kOutputToPlanes>(out_, first, count, outputs);
          for (int i = 0; i < kPlanes; ++i) {
            MatMul({kDTypeOf<T>, in_.channels, out_.channels, count, inputs.View(i).Transposed(),
                    outputs.View(i), sums.plane(i) + part * size, out_.channels, first > start});
          }
        }
      }
    });
    std::atomic<bool> finite = true;
    ParallelFor(in_.channels, 4 * parts * out_.channels, [&](int64_t begin, int64_t end) {
      for (int i = 0; i < kPlanes; ++i) {
        T* const total = sums.plane(i) + begin * out_.channels;
        for (int64_t part = 1; part < parts; ++part) {
          ForEachPart<T>((end - begin) * out_.channels, [=](auto lanes) HWY_ATTR {
            lanes.Store(lanes.Load(total) + lanes.Load(total + part * size), total);
          });
        }
      }
      for (int64_t i = begin; i < end; ++i) {
        if (!MapSquare<Map::kPlanesToFilter>(sums.Row(i), FilterRow(filter, i), out_.channels)) {
          finite = false;
        }
      }
    });
    return finite;
  }

 private:
  void Finish(const Epilogue& epilogue, const Square<T>& pixels, const T* unwanted) const {
    for (const int left : {0, 2}) {
      if (pixels[left] == unwanted) continue;
      const int64_t count = pixels[left + 1] == unwanted ? 1 : 2;
      epilogue.Apply(pixels[left], count, out_.channels, out_.channels);
    }
  }

  Square<T> FilterRow(T* filter, int64_t row) const {
    Square<T> square = {};
    for (int i = 0; i < 9; ++i) square[i] = filter + (i * in_.channels + row) * out_.channels;
    return square;
  }

  template <Map kMap>
  void ToPlanes(const Images<T>& images, int64_t first, int64_t count, const Planes<T>& to) const {
    TileCursor cursor(out_, first);
    for (int64_t i = 0; i < count; ++i) {
      MapSquare<kMap>(cursor.Next<SideBefore(kMap)>(images, zeros_.data()), to.Row(i),
                      images.channels);
    }
  }

  Images<T> in_;
  Images<T> out_;
  int64_t tiles_;
  int64_t chunk_;
  int64_t tile_cost_;
  Scratch<T> zeros_;
};

template <typename T>
bool ConvolveAs(const Convolution& c) {
  const WindowAxis& rows = c.window.axes[1];
  const WindowAxis& columns = c.window.axes[2];
  Images<T> input = {static_cast<T*>(c.input), rows.input, columns.input, c.group_inputs};
  Images<T> output = {static_cast<T*>(c.output), rows.output, columns.output, c.group_outputs};
  T* const filter = static_cast<T*>(c.filter);
  if (c.pass != ConvolutionPass::kInputGradient) {
    input.top = rows.before;
    input.left = columns.before;
    const Winograd<T> winograd(c.window.batch, input, output);
    return c.pass == ConvolutionPass::kOutput ? winograd.ComputeOutput(filter, c.epilogue)
                                              : winograd.ComputeFilterGradient(filter);
  }
  // That gradient is a convolution of the output's, by the filter turned round and transposed.
  const int64_t size = input.channels * output.channels;
  const Scratch<T> turned(9 * size);
  Copy({c.dtype,
        reinterpret_cast<char*>(filter + 8 * size),
        {9, output.channels, input.channels},
        {-size, 1, output.channels}},
       {c.dtype,
        reinterpret_cast<char*>(turned.data()),
        {9, output.channels, input.channels},
        {size, input.channels, 1}});
  output.top = 2 - rows.before;
  output.left = 2 - columns.before;
  return Winograd<T>(c.window.batch, output, input).ComputeOutput(turned.data());
}

bool ConvolveTiles(const Convolution& c) {
  return c.dtype == DType::kFloat32 ? ConvolveAs<float>(c) : ConvolveAs<double>(c);
}

}  // namespace
}  // namespace capstan::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace capstan::cpu {

HWY_EXPORT(ConvolveTiles);

bool ConvolveByWinograd(const Convolution& c) {
  constexpr int64_t kWidestVector = 16;
  const auto is_plain = [](const WindowAxis& axis) {
    return axis.size == 3 && axis.stride == 1 && axis.dilation == 1;
  };
  return kFloating.Contains(c.dtype) && c.groups == 1 && c.window.IsFlat() &&
         is_plain(c.window.axes[1]) && is_plain(c.window.axes[2]) &&
         std::min(c.group_inputs, c.group_outputs) >= kWidestVector &&
         HWY_DYNAMIC_DISPATCH(ConvolveTiles)(c);
}

}  // namespace capstan::cpu
#endif
