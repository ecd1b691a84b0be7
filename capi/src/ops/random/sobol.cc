// Sobol's sequence of points that fill a cube evenly.

#include <array>
#include <bit>
#include <vector>

#include "core/dispatch.h"
#include "ops/op_family.h"

namespace capstan {
namespace {

// Those whose polynomials have a degree of up to 15.
constexpr int64_t kMostDimensions = 3667;
constexpr int kDigits = 31;

constexpr uint64_t kPackedDirections[] = {
#include "ops/random/sobol_directions.inc"
};

// For each binary digit of a point's number, what it adds to each coordinate, in units of 2^-31.
std::vector<uint32_t> DirectionsOf(int64_t dimensions) {
  size_t position = 0;
  const auto read = [&](int count) {
    uint32_t bits = 0;
    for (; count > 0; --count, ++position)
      bits = bits * 2 + (kPackedDirections[position / 64] >> (63 - position % 64) & 1);
    return bits;
  };
  std::vector<uint32_t> directions(kDigits * dimensions);
  uint32_t polynomial = 1;
  std::array<uint32_t, kDigits> m;
  m.fill(1);
  for (int64_t dimension = 0; dimension < dimensions; ++dimension) {
    if (dimension > 0) {
      do {
        polynomial += 2;
      } while (read(1) == 0);
      const int degree = 31 - std::countl_zero(polynomial);
      for (int k = 1; k < kDigits; ++k) {
        m[k] = k < degree ? 2 * read(k) + 1 : m[k - degree];
        for (int j = 1; j <= degree && k >= degree; ++j)
          m[k] ^= (polynomial >> (degree - j) & 1) * m[k - j] << j;
      }
    }
    for (int k = 0; k < kDigits; ++k)
      directions[k * dimensions + dimension] = m[k] << (kDigits - 1 - k);
  }
  return directions;
}

void SobolShape(ShapeContext& c) {
  for (int i = 0; i < 3; ++i) c.WithRank(i, 0);
  const int64_t dimensions = c.KnownInt(0).value_or(1);
  const int64_t count = c.KnownInt(1).value_or(1);
  const int64_t skip = c.KnownInt(2).value_or(0);
  Check(dimensions >= 1 && dimensions <= kMostDimensions, "dim must be from 1 to {}, got {}",
        kMostDimensions, dimensions);
  Check(
      count >= 1 && skip >= 0 && count + skip < INT32_MAX,
      "num_results must be positive, skip at least 0, and their sum below 2^31 - 1, got {} and {}",
      count, skip);
  c.SetShape(0, {c.KnownInt(1).value_or(kUnknownDim), c.KnownInt(0).value_or(kUnknownDim)});
}

// In the order of the Gray code, where each point differs from the last by one direction.
void Sobol(KernelContext& c) {
  const Tensor& out = c.Allocate(0);
  const int64_t dimensions = out.dim(1);
  const int64_t skip = c.input(2).ToInt();
  const std::vector<uint32_t> directions = DirectionsOf(dimensions);
  cpu::ParallelFor(out.dim(0), 2 * dimensions, [&](int64_t begin, int64_t end) {
    std::vector<uint32_t> point(dimensions);
    uint32_t code = 0;
    for (int64_t i = begin; i < end; ++i) {
      const auto number = static_cast<uint32_t>(skip + i + 1);
      for (const uint32_t wanted = number ^ number >> 1; code != wanted;) {
        const int digit = std::countr_zero(code ^ wanted);
        code ^= uint32_t{1} << digit;
        for (int64_t j = 0; j < dimensions; ++j) point[j] ^= directions[digit * dimensions + j];
      }
      DispatchFloating(out.dtype(), [&]<typename T>() {
        T* const row = out.data<T>() + i * dimensions;
        for (int64_t j = 0; j < dimensions; ++j) row[j] = static_cast<T>(point[j] * 0x1p-31);
      });
    }
  });
}

}  // namespace

CAPSTAN_OP_FAMILY(Sobol) {
  ops.Add(
         "SobolSample(dim: int32, num_results: int32, skip: int32) -> (samples: dtype)"
         " [dtype: float32|float64 = float32]")
      .Shape(SobolShape)
      .Kernel(Sobol)
      .NotDifferentiable();
}

}  // namespace capstan
