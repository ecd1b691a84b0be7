// Eigen's transform is quadratic for prime lengths, and FFTW's licence is not ours.

#include "cpu/signal/fourier.h"

#include <algorithm>
#include <bit>
#include <numbers>

#include "core/allocator.h"
#include "cpu/threads/parallel.h"

namespace capstan::cpu {
namespace {

using Complex = std::complex<double>;

// Without the recovery of infinities that makes operator* a library call.
Complex Times(Complex a, Complex b) {
  return {a.real() * b.real() - a.imag() * b.imag(), a.real() * b.imag() + a.imag() * b.real()};
}

// exp(-2 pi i * part / parts)
Complex Turn(size_t part, size_t parts) {
  return std::polar(1.0,
                    -2 * std::numbers::pi * static_cast<double>(part) / static_cast<double>(parts));
}

// The forward transform of one length. Lengths other than powers of two become a convolution with
// a chirp (Bluestein's method).
class Transform {
 public:
  explicit Transform(size_t length)
      : length_(length),
        size_(std::has_single_bit(length) ? length : std::bit_ceil(2 * length)),
        roots_(size_ / 2),
        chirp_(size_ == length ? 0 : length),
        response_(size_ == length ? 0 : size_) {
    for (size_t i = 0; i < size_ / 2; ++i) roots_[i] = Turn(i, size_);
    if (size_ == length) return;
    std::fill_n(response_.data(), size_, Complex());
    for (size_t i = 0, square = 0; i < length; square = (square + 2 * i + 1) % (2 * length), ++i) {
      chirp_[i] = Turn(square, 2 * length);
      response_[i] = response_[(size_ - i) % size_] = conj(chirp_[i]) / static_cast<double>(size_);
    }
    Butterflies(response_.data());
  }

  // The elements that Run needs room for.
  size_t size() const { return size_; }

  void Run(Complex* line) const {
    if (size_ == length_) {
      Butterflies(line);
      return;
    }
    for (size_t i = 0; i < length_; ++i) line[i] = Times(line[i], chirp_[i]);
    std::fill(line + length_, line + size_, Complex());
    Butterflies(line);
    for (size_t i = 0; i < size_; ++i) line[i] = conj(Times(line[i], response_[i]));
    Butterflies(line);
    for (size_t i = 0; i < length_; ++i) line[i] = Times(conj(line[i]), chirp_[i]);
  }

 private:
  void Butterflies(Complex* line) const {
    for (size_t i = 1, mirrored = 0; i < size_; ++i) {
      size_t bit = size_ / 2;
      for (; (mirrored & bit) != 0; bit /= 2) mirrored ^= bit;
      mirrored |= bit;
      if (i < mirrored) std::swap(line[i], line[mirrored]);
    }
    for (size_t half = 1; half < size_; half *= 2) {
      const size_t stride = size_ / (2 * half);
      for (Complex* low = line; low < line + size_; low += 2 * half) {
        for (size_t i = 0; i < half; ++i) {
          const Complex turned = Times(low[half + i], roots_[i * stride]);
          low[half + i] = low[i] - turned;
          low[i] += turned;
        }
      }
    }
  }

  size_t length_;
  size_t size_;
  Scratch<Complex> roots_;
  Scratch<Complex> chirp_;
  Scratch<Complex> response_;
};

}  // namespace

void Fourier(Complex* data, int64_t outer, int64_t length, int64_t inner, bool inverse) {
  const Transform transform(length);
  const auto cost = static_cast<int64_t>(4 * transform.size() * std::bit_width(transform.size()));
  ParallelFor(outer * inner, cost, [&](int64_t begin, int64_t end) {
    const Scratch<Complex> line(transform.size());
    for (int64_t at = begin; at < end; ++at) {
      Complex* const first = data + at / inner * length * inner + at % inner;
      for (int64_t i = 0; i < length; ++i) {
        line[i] = inverse ? conj(first[i * inner]) : first[i * inner];
      }
      transform.Run(line.data());
      for (int64_t i = 0; i < length; ++i) {
        first[i * inner] = inverse ? conj(line[i]) / static_cast<double>(length) : line[i];
      }
    }
  });
}

}  // namespace capstan::cpu
