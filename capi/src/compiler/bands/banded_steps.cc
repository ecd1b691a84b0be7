#include "compiler/bands/banded_steps.h"

#include <algorithm>
#include <cstring>
#include <memory>

#include "cpu/gemm/packed_matrix.h"
#include "cpu/threads/parallel.h"

namespace capstan {
namespace {

using Place = BandLayout::Place;
using Stage = BandLayout::Stage;

// Fewer rows do not repay reading the factors, and more leave the first-level cache.
constexpr int64_t kFewestBandRows = 4;
constexpr int64_t kMostBandRows = 48;
constexpr int64_t kFewestPackedUses = 4;

}  // namespace

// One run over concrete tensors: the arguments, and then the results.
class BandedSteps::Pass {
 public:
  Pass(const BandLayout& layout, TensorSpan tensors, int64_t bands)
      : layout_(layout), tensors_(tensors), packed_(layout.factors.size()) {
    for (size_t i = 0; i < packed_.size(); ++i) {
      if (layout.factors[i].uses * bands < kFewestPackedUses) continue;
      packed_[i] = std::make_unique<cpu::PackedMatrix>(ProductWith(layout.factors[i]));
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
      const void* in[cpu::kMaxLoopInputs] = {};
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
  cpu::MatrixProduct ProductWith(const BandLayout::Factor& factor) const {
    const Tensor& b = tensors_[factor.argument];
    const cpu::MatrixView plain = {b.raw(), b.dim(1)};
    return {.dtype = b.dtype(),
            .columns = b.dim(factor.is_transposed ? 0 : 1),
            .depth = b.dim(factor.is_transposed ? 1 : 0),
            .b = factor.is_transposed ? plain.Transposed() : plain};
  }

  void Multiply(const Stage& stage, const void* in, void* out, int64_t rows) const {
    const auto element = static_cast<int64_t>(SizeOf(stage.dtype));
    cpu::MatrixProduct product = ProductWith(layout_.factors[stage.factor]);
    product.rows = rows;
    product.a = {in, stage.inputs[0].stride / element};
    product.c = out;
    product.c_stride = stage.output.stride / element;
    if (packed_[stage.factor]) {
      packed_[stage.factor]->Multiply(product);
    } else {
      cpu::MatMul(product);
    }
  }

  const BandLayout& layout_;
  TensorSpan tensors_;
  std::vector<std::unique_ptr<cpu::PackedMatrix>> packed_;
};

BandedSteps::BandedSteps(const Program& program, Program one_by_one)
    : layout_(program), one_by_one_(std::move(one_by_one)) {
  const auto type_of = [&](int value) {
    return TensorType{program.values[value].dtype, program.values[value].shape};
  };
  for (int i = 0; i < program.num_arguments; ++i) arguments_.push_back(type_of(i));
  for (const int result : program.results) results_.push_back(type_of(result));
}

int64_t BandedSteps::CountRows(TensorSpan inputs) const {
  int64_t rows = kUnknownDim;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Tensor& input = inputs[i];
    if (!input.has_data() || input.dtype() != arguments_[i].dtype ||
        !arguments_[i].shape.Covers(input.shape())) {
      return 0;
    }
    if (!layout_.has_rows[i]) continue;
    if (!DimsAgree(rows, input.dim(0))) return 0;
    rows = input.dim(0);
  }
  return rows;
}

Tensors BandedSteps::Run(const Frame& frame, Context& context, Tensors inputs) const {
  const int64_t rows = CountRows(inputs);
  // A product of one row is summed in another order.
  if (rows < 2) return one_by_one_.Run(frame, context, std::move(inputs));
  Tensors tensors = std::move(inputs);
  for (const TensorType& result : results_) {
    Dims dims = result.shape.dims();
    dims[0] = rows;
    tensors.push_back(Tensor::Allocate(result.dtype, dims));
  }

  const double cycles = layout_.cycles_per_row * static_cast<double>(rows);
  const int64_t threads =
      cycles < cpu::kParallelThreshold
          ? 1
          : std::clamp<int64_t>(rows / kFewestBandRows, 1, cpu::ThreadsAvailable());
  const int64_t bands = CeilDivide(rows, threads * kMostBandRows) * threads;
  const Pass pass(layout_, tensors, bands);
  const auto cost = static_cast<int64_t>(std::min(cycles / static_cast<double>(bands), 1e15));
  cpu::ParallelFor(bands, cost + 1, [&](int64_t begin, int64_t end) {
    const auto start_of = [&](int64_t band) {
      return rows / bands * band + std::min(band, rows % bands);
    };
    // Bands that fall to one thread are merged again.
    const int64_t step = std::max<int64_t>(1, kMostBandRows / CeilDivide(rows, bands));
    for (int64_t band = begin; band < end; band += step) {
      pass.RunBand(start_of(band), start_of(std::min(band + step, end)) - start_of(band));
    }
  });
  return {std::make_move_iterator(tensors.begin() + arguments_.size()),
          std::make_move_iterator(tensors.end())};
}

}  // namespace capstan
