#include "cpu/conv/chain.h"

#include <algorithm>
#include <cstring>
#include <vector>

#include "core/allocator.h"
#include "core/shape.h"
#include "cpu/threads/parallel.h"
#include "platform/caches.h"

namespace capstan::cpu {
namespace {

// Each band reads every filter anew, which fewer pixels do not repay.
constexpr int64_t kFewestBandPixels = 96;
// Threads repeat the work on the rows where their shares meet, and some wait for the others.
constexpr int64_t kRowsPerWastedRow = 6;

struct RowRange {
  int64_t size() const { return end - begin; }

  int64_t begin = 0;
  int64_t end = 0;
};

const WindowAxis& Down(const Convolution& c) { return c.window.axes[1]; }
// The most rows of the input that so many of the output need.
int64_t RowsUnder(const Convolution& c, int64_t rows) {
  return std::min((rows - 1) * Down(c).stride + Down(c).size, Down(c).input);
}
int64_t BytesOf(const Convolution& c, int64_t elements) {
  return elements * static_cast<int64_t>(SizeOf(c.dtype));
}
int64_t InputRowBytes(const Convolution& c) {
  return BytesOf(c, c.window.axes[2].input * c.InputChannels());
}
int64_t OutputRowBytes(const Convolution& c) {
  return BytesOf(c, c.window.axes[2].output * c.OutputChannels());
}

// Each row of the output meets the input, and no row of that is skipped. Winograd's tiles are too
// tall for bands.
bool SuitsBands(const Convolution& c) {
  const WindowAxis& down = Down(c);
  return c.pass == ConvolutionPass::kOutput && c.window.IsFlat() && down.dilation == 1 &&
         down.stride <= down.size && down.before < down.size &&
         (down.output - 1) * down.stride - down.before < down.input && WinogradSideFor(c) == 0;
}

// Whether so many threads get even shares of the last one's rows, and repeat little work.
bool SharesWell(std::span<const Convolution> before, const Convolution& last, int64_t threads) {
  if (last.window.batch % threads == 0) return true;
  int64_t rows = last.window.batch * Down(last).output;
  int64_t share = CeilDivide(rows, threads);
  for (size_t i = before.size(); i > 0; --i) {
    const WindowAxis& down = Down(i == before.size() ? last : before[i]);
    rows *= down.stride;
    share = (share - 1) * down.stride + down.size;
  }
  return (share * threads - rows) * kRowsPerWastedRow <= rows;
}

// One thread's way down the images.
class Bands {
 public:
  Bands(std::span<const Convolution> chain, int64_t band_rows, char* result)
      : chain_(chain),
        band_rows_(band_rows),
        result_(result),
        memory_(BytesFor(chain, band_rows)),
        held_(chain.size() - 1) {
    char* next = memory_.data();
    ForEachBuffer(chain, band_rows, [&](size_t i, int64_t bytes) {
      held_[i].data = next;
      next += bytes;
    });
  }

  static int64_t BytesFor(std::span<const Convolution> chain, int64_t band_rows) {
    int64_t total = 0;
    ForEachBuffer(chain, band_rows, [&](size_t, int64_t bytes) { total += bytes; });
    return total;
  }

  void Compute(int64_t image, RowRange rows) {
    for (Held& held : held_) held.rows = {};
    const int64_t bands = CeilDivide(rows.size(), band_rows_);
    const Convolution& last = chain_.back();
    for (int64_t band = 0; band < bands; ++band) {
      const int64_t begin = rows.begin + rows.size() * band / bands;
      Make(chain_.size() - 1, image, {begin, rows.begin + rows.size() * (band + 1) / bands},
           result_ + (image * Down(last).output + begin) * OutputRowBytes(last));
    }
  }

 private:
  // The latest rows of a convolution's output.
  struct Held {
    char* data = nullptr;
    RowRange rows;
  };

  template <typename Visit>
  static void ForEachBuffer(std::span<const Convolution> chain, int64_t rows, const Visit& visit) {
    constexpr auto kGrain = static_cast<int64_t>(kAlignment);
    for (size_t i = chain.size() - 1; i > 0; --i) {
      rows = RowsUnder(chain[i], rows);
      visit(i - 1, CeilDivide(rows * InputRowBytes(chain[i]), kGrain) * kGrain);
    }
  }

  // Writes some rows of the output of convolution i.
  void Make(size_t i, int64_t image, RowRange rows, char* to) {
    Convolution band = chain_[i];
    WindowAxis& down = band.window.axes[1];
    const int64_t top = rows.begin * down.stride - down.before;
    const RowRange under = {
        std::max<int64_t>(top, 0),
        std::min(top + (rows.size() - 1) * down.stride + down.size, down.input)};
    band.input = i > 0 ? Hold(i - 1, image, under)
                       : static_cast<char*>(band.input) +
                             (image * down.input + under.begin) * InputRowBytes(band);
    band.output = to;
    if (band.epilogue.residual_offset != 0) {
      band.epilogue.residual_offset += (image * down.output + rows.begin) * OutputRowBytes(band) -
                                       reinterpret_cast<intptr_t>(to);
    }
    band.window.batch = 1;
    down = {under.size(), rows.size(), down.size, down.stride, 1, under.begin - top};
    Convolve(band);
  }

  // Gives some rows of the output of convolution i, and makes those that the last band did not.
  char* Hold(size_t i, int64_t image, RowRange rows) {
    Held& held = held_[i];
    const int64_t row_bytes = OutputRowBytes(chain_[i]);
    const int64_t kept = std::max<int64_t>(held.rows.end - rows.begin, 0);
    if (kept > 0) {
      std::memmove(held.data, held.data + (rows.begin - held.rows.begin) * row_bytes,
                   kept * row_bytes);
    }
    if (kept < rows.size()) {
      Make(i, image, {rows.begin + kept, rows.end}, held.data + kept * row_bytes);
    }
    held.rows = rows;
    return held.data;
  }

  std::span<const Convolution> chain_;
  int64_t band_rows_;
  char* result_;
  Scratch<char> memory_;
  std::vector<Held> held_;
};

int64_t BandRowsFor(std::span<const Convolution> chain) {
  const Convolution& last = chain.back();
  int64_t rows = CeilDivide(kFewestBandPixels, last.window.axes[2].output);
  while (rows < Down(last).output &&
         Bands::BytesFor(chain, rows + 1) <= SecondLevelCacheBytes() / 2) {
    ++rows;
  }
  return rows;
}

}  // namespace

bool OutgrowsCache(const Convolution& c) {
  return c.window.batch * Down(c).output * OutputRowBytes(c) >
         ThreadsAvailable() * SecondLevelCacheBytes() / 4;
}

bool JoinsChain(std::span<const Convolution> chain, const Convolution& next) {
  int64_t filters = next.FilterSize();
  for (const Convolution& c : chain) filters += c.FilterSize();
  if (!SuitsBands(next) || BytesOf(next, filters) > SecondLevelCacheBytes() / 2 ||
      Down(next).output * next.window.axes[2].output < kFewestBandPixels) {
    return false;
  }
  if (chain.empty()) return true;
  const Convolution& last = chain.back();
  return last.window.batch == next.window.batch && Down(last).output == Down(next).input &&
         OutputRowBytes(last) == InputRowBytes(next) && SharesWell(chain, next, ThreadsAvailable());
}

void ConvolveChain(std::span<const Convolution> chain, void* result) {
  const Convolution& last = chain.back();
  const int64_t height = Down(last).output;
  const int64_t rows = last.window.batch * height;
  const int64_t threads = ThreadsAvailable();
  // Whole images need nothing of each other, so more parts then cost nothing.
  const int64_t parts = last.window.batch % threads == 0 ? last.window.batch : threads;
  const int64_t band_rows = BandRowsFor(chain);
  int64_t cycles_per_row = 0;
  for (const Convolution& c : chain) {
    cycles_per_row += c.window.OutputsPerImage() * c.FilterSize() / 8 / height;
  }
  ParallelFor(parts, cycles_per_row * CeilDivide(rows, parts), [&](int64_t begin, int64_t end) {
    Bands bands(chain, band_rows, static_cast<char*>(result));
    for (int64_t part = begin; part < end; ++part) {
      const int64_t stop = rows * (part + 1) / parts;
      for (int64_t row = rows * part / parts; row < stop;) {
        const int64_t image = row / height;
        const int64_t next = std::min(stop, (image + 1) * height);
        bands.Compute(image, {row - image * height, next - image * height});
        row = next;
      }
    }
  });
}

}  // namespace capstan::cpu
