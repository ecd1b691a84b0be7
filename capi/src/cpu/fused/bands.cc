#include "cpu/fused/bands.h"

#include <algorithm>
#include <cstring>
#include <memory>

#include "core/allocator.h"
#include "cpu/gemm/packed_matrix.h"
#include "cpu/threads/parallel.h"

namespace capstan::cpu {
namespace {

using Place = BandLayout::Place;
using Stage = BandLayout::Stage;

// Fewer rows do not repay reading the factors, and more leave the first-level cache.
constexpr int64_t kFewestBandRows = 4;
constexpr int64_t kMostBandRows = 48;
constexpr int64_t kFewestPackedUses = 4;

// One run over concrete tensors: the arguments, and then the results.
class Pass {
 public:
  Pass(const BandLayout& layout, TensorSpan tensors, int64_t bands)
      : layout_(layout), tensors_(tensors), packed_(layout.factors.size()) {
    for (size_t i = 0; i < packed_.size(); ++i) {
      if (layout.factors[i].uses * bands < kFewestPackedUses) continue;
      packed_[i] = std::make_unique<PackedMatrix>(ProductWith(layout.factors[i]));
    }
  }

  void RunBand(int64_t first_row, int64_t rows) const {
    const Scratch<char> scratch(rows * layout_.scratch_bytes);
    const auto address = [&](const Place& place) {
      const int64_t buffer = place.holder - std::ssize(tensors_);
      return place.offset + (buffer >= 0
                                 ? scratch.data() + rows * layout_.buffers[buffer]
                                 : tensors_[place.holder].data<char>() + first_row * place.stride);
    };
    for (const Stage& stage : layout_.stages) {
      const void* in[kMaxLoopInputs] = {};
      for (size_t k = 0; k < stage.inputs.size(); ++k) in[k] = address(stage.inputs[k]);
      char* const out = address(stage.output);
      if (stage.kind == Stage::Kind::kProduct) {
        Multiply(stage, in[0], out, rows);
      } else if (stage.is_flat) {
        stage.loop(in, stage.repeated, out, rows * stage.width);
      } else {
        RunRowByRow(stage, in, out, rows);
      }
    }
  }

 private:
  static void RunRowByRow(const Stage& stage, const void** in, char* out, int64_t rows) {
    for (int64_t row = 0; row < rows; ++row) {
      if (stage.kind == Stage::Kind::kCopy) {
        std::memcpy(out + row * stage.output.stride, in[0], stage.width * SizeOf(stage.dtype));
      } else {
        stage.loop(in, stage.repeated, out + row * stage.output.stride, stage.width);
      }
      for (size_t k = 0; k < stage.inputs.size() && row + 1 < rows; ++k) {
        in[k] = static_cast<const char*>(in[k]) + stage.inputs[k].stride;
      }
    }
  }

  // All but the rows and their places.
  MatrixProduct ProductWith(const BandLayout::Factor& factor) const {
    const Tensor& b = tensors_[factor.argument];
    const MatrixView plain = {b.raw(), b.dim(1)};
    return {.dtype = b.dtype(),
            .columns = b.dim(factor.is_transposed ? 0 : 1),
            .depth = b.dim(factor.is_transposed ? 1 : 0),
            .b = factor.is_transposed ? plain.Transposed() : plain};
  }

  void Multiply(const Stage& stage, const void* in, void* out, int64_t rows) const {
    const auto element = static_cast<int64_t>(SizeOf(stage.dtype));
    MatrixProduct product = ProductWith(layout_.factors[stage.factor]);
    product.rows = rows;
    product.a = {in, stage.inputs[0].stride / element};
    product.c = out;
    product.c_stride = stage.output.stride / element;
    if (packed_[stage.factor]) {
      packed_[stage.factor]->Multiply(product);
    } else {
      MatMul(product);
    }
  }

  const BandLayout& layout_;
  TensorSpan tensors_;
  std::vector<std::unique_ptr<PackedMatrix>> packed_;
};

}  // namespace

void RunBands(const BandLayout& layout, TensorSpan tensors, int64_t rows) {
  const double cycles = layout.cycles_per_row * static_cast<double>(rows);
  const int64_t threads = cycles < kParallelThreshold
                              ? 1
                              : std::clamp<int64_t>(rows / kFewestBandRows, 1, ThreadsAvailable());
  const int64_t bands = CeilDivide(rows, threads * kMostBandRows) * threads;
  const Pass pass(layout, tensors, bands);
  const auto cost = static_cast<int64_t>(std::min(cycles / static_cast<double>(bands), 1e15));
  ParallelFor(bands, cost + 1, [&](int64_t begin, int64_t end) {
    const auto start_of = [&](int64_t band) {
      return rows / bands * band + std::min(band, rows % bands);
    };
    // Bands that fall to one thread are merged again.
    const int64_t merged = std::max<int64_t>(1, kMostBandRows / CeilDivide(rows, bands));
    for (int64_t band = begin; band < end; band += merged) {
      pass.RunBand(start_of(band), start_of(std::min(band + merged, end)) - start_of(band));
    }
  });
}

}  // namespace capstan::cpu
