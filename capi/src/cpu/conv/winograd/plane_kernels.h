#pragma once

#include <array>
#include <cstdint>
#include <span>

// The vector loops of Winograd's way. A tile of 2x2 or 4x4 outputs, the square of inputs under it
// and the 3x3 filter all map to 16 or 36 planes, in each of which the convolution is a matrix
// product.

namespace capstan::cpu::winograd {

// In a plane of inputs, channels come in blocks of this many: [blocks, tiles, kBlockChannels].
inline constexpr int64_t kBlockChannels = 16;
inline constexpr int kLongestSquare = 6;
inline constexpr int kFilterPlaces = 9;

// An array for each plane.
template <typename T>
struct Planes {
  Planes operator+(int64_t offset) const { return {first + offset, stride}; }
  Planes From(int64_t plane) const { return *this + plane * stride; }

  T* first;
  int64_t stride;
};

// Evenly spaced squares, each of whose places is a row of channels.
template <typename T>
struct Squares {
  T* const* places;  // Of the first square, row-major.
  int64_t count;
  int64_t stride;
  int64_t channels;  // They are read up to a whole vector, and written exactly.
};

// In each plane, sums[rows, width] = a[rows, depth] * b[depth, width].
template <typename T>
struct PlaneProducts {
  int64_t rows;
  int64_t depth;
  int64_t width;  // One or two vectors.
  Planes<T> a;
  int64_t block_stride;  // Of a.
  Planes<T> b;
  Planes<T> sums;
  // Whether the products are summed apart and then added, which loses fewer digits than one sum.
  bool adds;
  std::span<const T* const> ahead;  // Cache lines to fetch meanwhile.
};

template <typename T>
struct PlaneKernels {
  // In a plane, the squares lie `pitch` apart, and their blocks of channels `block_stride`.
  using ToPlanes = void (*)(const Squares<T>& from, Planes<T> to, int64_t pitch,
                            int64_t block_stride);
  // False if a result is not finite.
  using FromPlanes = bool (*)(Planes<T> from, int64_t pitch, const Squares<T>& to, bool adds);

  int64_t square() const { return side + 2; }
  int64_t planes() const { return square() * square(); }

  int64_t side;  // Of a tile of outputs.
  int64_t lanes;
  ToPlanes from_input;
  // Each makes one row of the square of planes, which fits in the first-level cache.
  std::array<ToPlanes, kLongestSquare> from_filter;
  ToPlanes from_output;
  FromPlanes to_output;
  FromPlanes to_filter;
  // The rows of a are its tiles, and the depth is its channels.
  void (*sum_channels)(const PlaneProducts<T>& products, int64_t planes);
  // The rows of a are all the channels of one block, and the depth is its tiles.
  void (*sum_tiles)(const PlaneProducts<T>& products, int64_t planes);
};

// Those of the best target that the machine runs. The side is 2, or for float32 also 4.
void GetPlaneKernels(int64_t side, PlaneKernels<float>& kernels);
void GetPlaneKernels(int64_t side, PlaneKernels<double>& kernels);

}  // namespace capstan::cpu::winograd
