// Pooling over a random grid, whose cells differ in size by at most one.

#include <cmath>
#include <numeric>
#include <vector>

#include "core/dispatch.h"
#include "ops/array/indexing/indexing.h"
#include "ops/random/streams.h"
#include "runtime/table/image_layout.h"

namespace capstan {
namespace {

// The edges of `cells` cells along `length` pixels, as TensorFlow draws them from the same stream.
Dims ShuffledEdges(int64_t length, int64_t cells, const cpu::Philox& stream) {
  Dims edges(cells + 1, length / cells);
  edges[0] = 0;
  int64_t* const sizes = edges.data() + 1;
  for (int64_t i = 0; i < length % cells; ++i) ++sizes[i];
  for (int64_t i = 0; i + 1 < cells; ++i) {
    std::swap(sizes[i], sizes[i + stream.Skipped(i / 4).Block()[i % 4] % (cells - i)]);
  }
  std::partial_sum(edges.begin(), edges.end(), edges.begin());
  return edges;
}

// Evenly spaced edges with one random offset, which leaves the outer cells their proper sizes.
Dims ShiftedEdges(int64_t length, int64_t cells, const cpu::Philox& stream) {
  const double spacing = static_cast<double>(length) / static_cast<double>(cells);
  const int64_t least = length / cells;
  double offset = 0;
  cpu::FillUniform(stream, DType::kFloat64, &offset, 1);
  offset *= std::min((least + 2) / spacing - 1, (length + 1 - least) / spacing - (cells - 1));
  Dims edges(cells + 1, length);
  edges[0] = 0;
  for (int64_t i = 1; i < cells; ++i) edges[i] = std::ceil(spacing * (i + offset)) - 1;
  return edges;
}

void FractionalShape(ShapeContext& c) {
  const auto& ratios = c.attr<std::vector<float>>("pooling_ratio");
  Check(ratios.size() == 4 && ratios[0] == 1 && ratios[3] == 1 && ratios[1] >= 1 && ratios[2] >= 1,
        "pooling_ratio must be [1, height, width, 1], with no ratio below 1");
  Check(c.attr<bool>("deterministic") || (c.attr<int64_t>("seed") | c.attr<int64_t>("seed2")) == 0,
        "seed and seed2 need deterministic");
  Dims dims = c.WithRank(0, 4).dims();
  for (int axis = 0; axis < 4; ++axis) {
    int64_t& dim = dims[axis];
    Check(dim < 0 || (static_cast<float>(dim) >= ratios[axis] && dim <= INT32_MAX),
          "axis {} of {} cannot be pooled by {}", axis, c.input(0), ratios[axis]);
    if (axis == 0 || axis == 3) continue;
    if (dim >= 0) dim = std::min<int64_t>(dim, static_cast<float>(dim) / ratios[axis]);
    c.SetShape(axis, {AddDims(dim, 1)});
  }
  c.SetShape(0, dims);
}

void DrawEdges(KernelContext& c) {
  const bool is_shifted = c.attr<bool>("pseudo_random");
  cpu::Philox seeded = {static_cast<uint64_t>(c.attr<int64_t>("seed")), 0,
                        static_cast<uint64_t>(c.attr<int64_t>("seed2"))};
  for (int axis = 1; axis <= 2; ++axis) {
    const int64_t cells = c.output_shape(0)[axis];
    const int64_t blocks = is_shifted ? 1 : CeilDivide(cells, 4);
    const cpu::Philox stream = c.attr<bool>("deterministic")
                                   ? std::exchange(seeded, seeded.Skipped(blocks))
                                   : ReserveRandomBlocks(c, blocks);
    const Dims edges = (is_shifted ? ShiftedEdges : ShuffledEdges)(c.shape(0)[axis], cells, stream);
    c.SetOutput(axis, Tensor::OfInts(edges, DType::kInt64));
  }
}

class CellGrid {
 public:
  CellGrid(const KernelContext& c, Shape whole, const Tensor& rows, const Tensor& columns)
      : whole_(std::move(whole)),
        edges_{rows.ToInts(), columns.ToInts()},
        overlap_(c.attr<bool>("overlapping") ? 1 : 0) {
    for (int axis = 0; axis < 2; ++axis) {
      for (int64_t i = 0; i + 1 < std::ssize(edges_[axis]); ++i) {
        Check(edges_[axis][i] >= 0 && edges_[axis][i] < End(axis, i),
              "the cell from {} to {} covers nothing of axis {} of {}", edges_[axis][i],
              edges_[axis][i + 1], axis + 1, whole_);
      }
    }
  }

  // Calls visit(cell, pixels) with the positions of their first channels. One thread sees a whole
  // image, so cells that overlap may be added up.
  void ForEachCell(const std::function<void(int64_t, const Dims&)>& visit) const {
    if (whole_.NumElements() == 0) return;
    const int64_t height = std::ssize(edges_[0]) - 1;
    const int64_t width = std::ssize(edges_[1]) - 1;
    cpu::ParallelFor(whole_[0], 2 * whole_.Slice(1).NumElements(), [&](int64_t begin, int64_t end) {
      Dims pixels;
      for (int64_t cell = begin * height * width; cell < end * height * width; ++cell) {
        const int64_t image = cell / (height * width);
        const int64_t row = cell / width % height;
        const int64_t column = cell % width;
        pixels.clear();
        for (int64_t y = edges_[0][row]; y < End(0, row); ++y) {
          for (int64_t x = edges_[1][column]; x < End(1, column); ++x) {
            pixels.push_back(((image * whole_[1] + y) * whole_[2] + x) * whole_[3]);
          }
        }
        visit(cell * whole_[3], pixels);
      }
    });
  }

  // For each pooled element, the position of its first NaN, or else of its first maximum.
  Tensor Winners(const Tensor& input, const Shape& pooled) const {
    Tensor winners = Tensor::Allocate(DType::kInt64, pooled);
    Dispatch<float, double, int32_t, int64_t>(input.dtype(), [&]<typename T>() {
      ForEachCell([&](int64_t cell, const Dims& pixels) {
        for (int64_t channel = 0; channel < whole_[3]; ++channel) {
          const T* const values = input.data<T>() + channel;
          int64_t best = pixels[0];
          for (const int64_t at : pixels) {
            if (!(values[at] <= values[best]) && !std::isnan(values[best])) best = at;
          }
          winners.data<int64_t>()[cell + channel] = best + channel;
        }
      });
    });
    return winners;
  }

  // Averages `from` over each cell, or if `spreads`, shares each of its elements out over one.
  Tensor Average(const Tensor& from, const Shape& shape, bool spreads) const {
    const Tensor source = Converted(from, DType::kFloat64);
    const Tensor result = Tensor::Zeros(DType::kFloat64, shape);
    const double* const in = source.data<double>();
    double* const out = result.data<double>();
    ForEachCell([&](int64_t cell, const Dims& pixels) {
      const auto count = static_cast<double>(pixels.size());
      for (const int64_t at : pixels) {
        for (int64_t i = 0; i < whole_[3]; ++i) {
          out[(spreads ? at : cell) + i] += spreads ? in[cell + i] / count : in[at + i];
        }
      }
      for (int64_t i = 0; i < whole_[3] && !spreads; ++i) out[cell + i] /= count;
    });
    return Converted(result, from.dtype());
  }

 private:
  int64_t End(int axis, int64_t cell) const {
    return std::min(edges_[axis][cell + 1], whole_[axis + 1] - overlap_) + overlap_;
  }

  const Shape whole_;
  const Dims edges_[2];
  const int64_t overlap_;
};

void FractionalPool(KernelContext& c, bool takes_largest) {
  DrawEdges(c);
  const Tensor& x = c.input(0);
  const CellGrid grid(c, x.shape(), c.output(1), c.output(2));
  if (!takes_largest) return c.SetOutput(0, grid.Average(x, c.output_shape(0), false));
  const Tensor winners = grid.Winners(x, c.output_shape(0));
  cpu::GatherRows(x, {1, x.size(), 1}, RowsIn(winners), c.Allocate(0));
}

// The last three inputs are the gradient and the edges.
void FractionalGradShape(ShapeContext& c, const Shape& whole) {
  const int grad = c.num_inputs() - 3;
  const Shape pooled = c.WithRank(grad, 4);
  ExpectShape(c, grad, {whole[0], pooled[1], pooled[2], whole[3]});
  for (int axis = 1; axis <= 2; ++axis) ExpectShape(c, grad + axis, {AddDims(pooled[axis], 1)});
  c.SetShape(0, whole);
}

void FractionalMaxPoolGrad(KernelContext& c) {
  const CellGrid grid(c, c.shape(0), c.input(3), c.input(4));
  const Tensor winners = grid.Winners(c.input(0), c.shape(2));
  cpu::ScatterRows(Combiner::kSum, c.input(2), RowsIn(winners), 1, c.AllocateZeros(0));
}

void FractionalAvgPoolGrad(KernelContext& c) {
  const CellGrid grid(c, c.output_shape(0), c.input(2), c.input(3));
  c.SetOutput(0, grid.Average(c.input(1), c.output_shape(0), true));
}

}  // namespace

CAPSTAN_OP_FAMILY(FractionalPooling) {
  const std::string edges = "row_pooling_sequence: int64, col_pooling_sequence: int64)";
  const auto add_pool = [&](const std::string& name, bool takes_largest) {
    return ops
        .Add(name + "(value: T) -> (output: T, " + edges +
             " [pooling_ratio: list(float) >= 4, pseudo_random: bool = false,"
             " overlapping: bool = false, deterministic: bool = false, seed: int = 0,"
             " seed2: int = 0, T: float32|float64|index]")
        .Shape(FractionalShape)
        .Kernel([takes_largest](KernelContext& c) { FractionalPool(c, takes_largest); })
        .Stateful();
  };
  add_pool("FractionalMaxPool", true)
      .Gradient(Saves::Input(0) | Saves::Output(0), [](const Backward& b) {
        return Call<"FractionalMaxPoolGrad">(
            {b.input(0), b.output(0), b.grad(0), b.output(1), b.output(2)}, AttrsOf(b.op()));
      });
  add_pool("FractionalAvgPool", false).Gradient(Saves::Shapes(), [](const Backward& b) {
    return Call<"FractionalAvgPoolGrad">(
        {ShapeOf(b.input_like(0), DType::kInt64), b.grad(0), b.output(1), b.output(2)},
        AttrsOf(b.op()));
  });

  const std::string rest = "out_backprop: T, " + edges +
                           " -> (output: T) [overlapping: bool = false, T: float32|float64|index]";
  ops.Add("FractionalMaxPoolGrad(orig_input: T, orig_output: T, " + rest)
      .Shape([](ShapeContext& c) {
        c.SameShape(1, 2);
        FractionalGradShape(c, c.WithRank(0, 4));
      })
      .Kernel(FractionalMaxPoolGrad)
      .LacksGradient();
  ops.Add("FractionalAvgPoolGrad(orig_input_tensor_shape: int64, " + rest)
      .Shape([](ShapeContext& c) { FractionalGradShape(c, ListedShape(c, 0, 4)); })
      .Kernel(FractionalAvgPoolGrad)
      .LacksGradient();
}

}  // namespace capstan
