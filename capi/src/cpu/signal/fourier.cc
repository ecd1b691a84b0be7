// Eigen's transform is quadratic for prime lengths, and FFTW's licence is not ours.
// Several lines are transformed side by side, one in each lane of a vector.

#include "cpu/signal/fourier.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <complex>
#include <numbers>
#include <utility>
#include <vector>

#include "core/allocator.h"
#include "core/shape.h"
#include "cpu/signal/fourier_pass.h"
#include "cpu/threads/parallel.h"

namespace capstan::cpu {
namespace {

constexpr int64_t kMostLanes = 16;

// exp(-2 pi i * part / parts), as the product of two short tables.
class Turns {
 public:
  explicit Turns(int64_t parts)
      : parts_(parts), shift_(static_cast<int>(std::bit_width<uint64_t>(parts)) / 2) {
    for (int64_t i = 0; i < int64_t{1} << shift_; ++i) fine_.push_back(Computed(i));
    for (int64_t i = 0; i <= parts >> shift_; ++i) coarse_.push_back(Computed(i << shift_));
  }

  std::complex<double> operator[](int64_t part) const {
    return Product(coarse_[part >> shift_], fine_[part & ((int64_t{1} << shift_) - 1)]);
  }

  // Writes the first `count`, with the quarter turns exact.
  template <typename T>
  void Fill(int64_t count, std::complex<T>* out) const {
    const std::complex<double>* const fine = fine_.data();
    for (int64_t first = 0; first < count; first += std::ssize(fine_)) {
      const std::complex<double> coarse = coarse_[first >> shift_];
      const int64_t length = std::min<int64_t>(std::ssize(fine_), count - first);
      for (int64_t i = 0; i < length; ++i)
        out[first + i] = std::complex<T>(Product(coarse, fine[i]));
    }
    constexpr std::complex<T> kQuarters[] = {{1, 0}, {0, -1}, {-1, 0}, {0, 1}};
    for (int64_t i = 0; i < 4; ++i) {
      if (i * parts_ % 4 == 0 && i * parts_ / 4 < count) out[i * parts_ / 4] = kQuarters[i];
    }
  }

 private:
  // Without the recovery of infinities that makes operator* a library call.
  static std::complex<double> Product(std::complex<double> a, std::complex<double> b) {
    return {a.real() * b.real() - a.imag() * b.imag(), a.real() * b.imag() + a.imag() * b.real()};
  }

  std::complex<double> Computed(int64_t part) const {
    const int64_t nearest = 2 * part > parts_ ? part - parts_ : part;
    const double angle =
        -2 * std::numbers::pi * static_cast<double>(nearest) / static_cast<double>(parts_);
    return {std::cos(angle), std::sin(angle)};
  }

  int64_t parts_;
  int shift_;
  std::vector<std::complex<double>> fine_;
  std::vector<std::complex<double>> coarse_;
};

bool HasOnlySmallFactors(int64_t length) {
  for (const int radix : kFourierRadices) {
    while (length % radix == 0) length /= radix;
  }
  return length == 1;
}

// Room for a circular convolution of lines of that length.
int64_t ConvolutionSizeFor(int64_t length) {
  int64_t best = INT64_MAX;
  for (int64_t size : {1, 3, 5, 9, 15, 25}) {
    while (size < 2 * length - 1) size *= 2;
    best = std::min(best, size);
  }
  return best;
}

// Calls visit(point, point * lanes + lane, lanes) for all of them. No call may depend on another.
template <typename Visit>
[[gnu::flatten]] void ForEachLane(int64_t points, int64_t lanes, const Visit visit) {
  if (lanes == 1) {
#pragma omp simd
    for (int64_t i = 0; i < points; ++i) visit(i, i, 1);
    return;
  }
  for (int64_t i = 0; i < points; ++i) {
#pragma omp simd
    for (int64_t at = i * lanes; at < (i + 1) * lanes; ++at) visit(i, at, lanes);
  }
}

// Complex numbers as [point, lane], with their parts apart, and as much room again to write to.
template <typename T>
class Lines {
 public:
  Lines(int64_t points, int64_t most_lanes) : pitch_(PitchFor(points * most_lanes)) {
    // The passes read beyond the lines, where a denormal number would slow them.
    std::fill_n(memory_.data(), 4 * pitch_, T{0});
  }

  void TakeSpare() {
    std::swap(re, spare_re);
    std::swap(im, spare_im);
  }

  // Between two of these, the forward transform is the inverse but for the scale.
  void SwapParts() { std::swap(re, im); }

  void Multiply(const std::complex<T>* factors, int64_t points) {
    ForEachLane(points, lanes, [factors, re = re, im = im](int64_t i, int64_t at, int64_t) {
      const T real = re[at];
      re[at] = real * factors[i].real() - im[at] * factors[i].imag();
      im[at] = real * factors[i].imag() + im[at] * factors[i].real();
    });
  }

 private:
  static int64_t PitchFor(int64_t count) {
    return (CeilDivide(count, kMostLanes) + 1) * kMostLanes;
  }

  int64_t pitch_;
  Scratch<T> memory_{static_cast<size_t>(4 * pitch_)};

 public:
  int64_t lanes = 1;
  T* re = memory_.data();
  T* im = re + pitch_;
  T* spare_re = im + pitch_;
  T* spare_im = spare_re + pitch_;
};

// The forward complex transform of one length. One with a large prime factor becomes a convolution
// with a chirp (Bluestein's method).
template <typename T>
class ComplexTransform {
 public:
  explicit ComplexTransform(int64_t length)
      : length_(length),
        size_(HasOnlySmallFactors(length) ? length : ConvolutionSizeFor(length)),
        roots_(size_),
        chirp_(size_ == length ? 0 : length),
        response_(size_ == length ? 0 : size_) {
    Turns(size_).Fill(size_, roots_.data());
    if (size_ != length) MakeChirp();
  }

  // The points that Run needs room for.
  int64_t size() const { return size_; }

  void Run(Lines<T>& lines) const {
    if (size_ == length_) return RunPasses(lines);
    lines.Multiply(chirp_.data(), length_);
    for (T* part : {lines.re, lines.im}) {
      std::fill(part + length_ * lines.lanes, part + size_ * lines.lanes, T{0});
    }
    RunPasses(lines);
    lines.Multiply(response_.data(), size_);
    lines.SwapParts();
    RunPasses(lines);
    lines.SwapParts();
    lines.Multiply(chirp_.data(), length_);
  }

 private:
  void MakeChirp() {
    const Turns turns(2 * length_);
    Lines<T> line(size_, 1);
    for (int64_t i = 0, square = 0; i < length_; square = (square + 2 * i++ + 1) % (2 * length_)) {
      chirp_[i] = std::complex<T>(turns[square]);
      const int64_t mirrored = (size_ - i) % size_;
      line.re[i] = line.re[mirrored] = chirp_[i].real();
      line.im[i] = line.im[mirrored] = -chirp_[i].imag();
    }
    RunPasses(line);
    const auto size = static_cast<T>(size_);
    for (int64_t i = 0; i < size_; ++i) response_[i] = {line.re[i] / size, line.im[i] / size};
  }

  void RunPasses(Lines<T>& lines) const {
    int64_t done = 1;
    for (const int radix : kFourierRadices) {
      for (; size_ / done % radix == 0; done *= radix) {
        RunFourierPass({.precision = kDTypeOf<T>,
                        .radix = radix,
                        .count = size_ / done / radix,
                        .run = done * lines.lanes,
                        .roots = roots_.data(),
                        .root_step = done,
                        .from = {lines.re, lines.im},
                        .to = {lines.spare_re, lines.spare_im}});
        lines.TakeSpare();
      }
    }
  }

  int64_t length_;
  int64_t size_;
  Scratch<std::complex<T>> roots_;
  Scratch<std::complex<T>> chirp_;
  Scratch<std::complex<T>> response_;
};

// Where a group of lines start in an array of [outer, points, inner] numbers of `parts` parts each.
template <typename T>
struct Strands {
  Strands(T* array, const FourierAxis& axis, int64_t points, int parts, int64_t line, int64_t count)
      : lanes(count), step(axis.inner * parts) {
    for (int64_t i = 0; i < count; ++i, ++line) {
      starts[i] = array + line / axis.inner * points * step + line % axis.inner * parts;
    }
  }

  // Takes every n-th point from `offset` numbers in, and pads `count` of those to `points`.
  void Gather(int64_t offset, int64_t n, int64_t count, int64_t points,
              std::remove_const_t<T>* to) const {
    Visit(offset, n, count, [to](const T& number, int64_t at) { to[at] = number; });
    std::fill(to + count * lanes, to + points * lanes, T{0});
  }

  void Scatter(const T* from, T scale, int64_t offset, int64_t n, int64_t count) const {
    Visit(offset, n, count, [from, scale](T& number, int64_t at) { number = from[at] * scale; });
  }

  // Goes through the array in its own order.
  template <typename Move>
  void Visit(int64_t offset, int64_t n, int64_t count, const Move move) const {
    const int64_t width = lanes;
    const int64_t stride = n * step;
    if (step > 2) {
      for (int64_t i = 0; i < count; ++i, offset += stride) {
        for (int64_t lane = 0; lane < width; ++lane) move(starts[lane][offset], i * width + lane);
      }
      return;
    }
    constexpr int64_t kBlock = 256;
    for (int64_t first = 0; first < count; first += kBlock) {
      const int64_t last = std::min(first + kBlock, count);
      for (int64_t lane = 0; lane < width; ++lane) {
        T* const line = starts[lane];
#pragma GCC unroll 4
        for (int64_t i = first; i < last; ++i) move(line[offset + i * stride], i * width + lane);
      }
    }
  }

  int64_t lanes;
  int64_t step;
  T* starts[kMostLanes];
};

// A real signal of even length is folded into a complex one of half that: its even points are the
// real parts, and its odd points the imaginary ones.
template <typename T>
class AxisTransform {
 public:
  explicit AxisTransform(const FourierAxis& axis)
      : axis_(axis),
        reads_real_(axis.kind == FourierKind::kFromReal),
        writes_real_(axis.kind == FourierKind::kToReal),
        is_inverse_(writes_real_ || axis.kind == FourierKind::kInverse),
        is_folded_((reads_real_ || writes_real_) && axis.length % 2 == 0),
        points_(is_folded_ ? axis.length / 2 : axis.length),
        transform_(points_),
        turns_(is_folded_ ? points_ + 1 : 0) {
    if (is_folded_) Turns(axis.length).Fill(points_ + 1, turns_.data());
  }

  void Run(const T* in, T* out) const {
    constexpr int64_t kPointsInCache = 1 << 15;
    const int64_t count = axis_.outer * axis_.inner;
    const int64_t size = transform_.size() + 1;
    const int64_t in_vector = std::clamp<int64_t>(FourierVectorBytes() / sizeof(T), 4, kMostLanes);
    const int64_t lanes = std::clamp<int64_t>(kPointsInCache / size, 1, std::min(in_vector, count));
    const int64_t written = reads_real_ ? HalfSpectrumOf(axis_.length) : axis_.length;
    const int64_t cost = lanes * size * (4 + std::bit_width<uint64_t>(size) / 2);
    ParallelFor(CeilDivide(count, lanes), cost, [&](int64_t begin, int64_t end) {
      Lines<T> lines(size, lanes);
      for (int64_t first = begin * lanes; first < end * lanes; first += lanes) {
        lines.lanes = std::min(lanes, count - first);
        Read({in, axis_, axis_.stored, reads_real_ ? 1 : 2, first, lines.lanes}, lines);
        if (is_inverse_) lines.SwapParts();
        transform_.Run(lines);
        if (is_inverse_) lines.SwapParts();
        Write(lines, {out, axis_, written, writes_real_ ? 1 : 2, first, lines.lanes}, written);
      }
    });
  }

 private:
  void Read(const Strands<const T>& from, Lines<T>& lines) const {
    const int64_t wanted = writes_real_ ? HalfSpectrumOf(axis_.length) : axis_.length;
    const int64_t present = std::min(wanted, axis_.stored);
    if (reads_real_) {
      const int64_t n = is_folded_ ? 2 : 1;
      from.Gather(0, n, CeilDivide(present, n), points_, lines.re);
      from.Gather(from.step, n, is_folded_ ? present / 2 : 0, points_, lines.im);
      return;
    }
    from.Gather(0, 1, present, wanted, lines.re);
    from.Gather(1, 1, present, wanted, lines.im);
    if (!writes_real_) return;
    // The spectrum of a real signal is its own conjugate mirror image.
    const int64_t lanes = lines.lanes;
    std::fill_n(lines.im, lanes, T{0});
    if (is_folded_) {
      std::fill_n(lines.im + points_ * lanes, lanes, T{0});
      return Refold(lines);
    }
    for (int64_t i = wanted; i < points_; ++i) {
      for (int64_t lane = 0; lane < lanes; ++lane) {
        lines.re[i * lanes + lane] = lines.re[(points_ - i) * lanes + lane];
        lines.im[i * lanes + lane] = -lines.im[(points_ - i) * lanes + lane];
      }
    }
  }

  void Write(Lines<T>& lines, const Strands<T>& to, int64_t written) const {
    const T scale = is_inverse_ ? 1 / static_cast<T>(points_) : 1;
    if (writes_real_) {
      to.Scatter(lines.re, scale, 0, is_folded_ ? 2 : 1, points_);
      if (is_folded_) to.Scatter(lines.im, scale, to.step, 2, points_);
      return;
    }
    if (is_folded_) {
      for (T* part : {lines.re, lines.im}) {
        std::copy_n(part, lines.lanes, part + points_ * lines.lanes);
      }
      Refold(lines);
    }
    if (reads_real_) std::fill_n(lines.im, lines.lanes, T{0});
    to.Scatter(lines.re, scale, 0, 1, written);
    to.Scatter(lines.im, scale, 1, 1, written);
  }

  // From the folded signal's spectrum to the real one's, or for an inverse the other way.
  void Refold(Lines<T>& lines) const {
    const auto refold = [re = lines.re, im = lines.im, new_re = lines.spare_re,
                         new_im = lines.spare_im, turns = turns_.data(), points = points_,
                         half = is_inverse_ ? T{0.5} : T{-0.5}](int64_t i, int64_t at,
                                                                int64_t lanes) {
      const int64_t mirror = at + (points - 2 * i) * lanes;
      const T cosine = turns[i].imag() / 2;
      const T sine = turns[i].real() * half;
      const T odd_re = re[at] - re[mirror];
      const T odd_im = im[at] + im[mirror];
      new_re[at] = (re[at] + re[mirror]) / 2 + (odd_re * cosine - odd_im * sine);
      new_im[at] = (im[at] - im[mirror]) / 2 + (odd_re * sine + odd_im * cosine);
    };
    ForEachLane(points_ + 1, lines.lanes, refold);
    lines.TakeSpare();
  }

  const FourierAxis axis_;
  const bool reads_real_;
  const bool writes_real_;
  const bool is_inverse_;
  const bool is_folded_;
  const int64_t points_;
  const ComplexTransform<T> transform_;
  const Scratch<std::complex<T>> turns_;
};

}  // namespace

void Fourier(const FourierAxis& axis, const void* in, void* out) {
  if (axis.precision == DType::kFloat32) {
    AxisTransform<float>(axis).Run(static_cast<const float*>(in), static_cast<float*>(out));
  } else {
    AxisTransform<double>(axis).Run(static_cast<const double*>(in), static_cast<double*>(out));
  }
}

}  // namespace capstan::cpu
