#include "cpu/reduce/reduce.h"

#include <algorithm>
#include <cstring>
#include <limits>

#include "core/allocator.h"
#include "core/dispatch.h"
#include "cpu/copy/strided.h"
#include "cpu/elementwise/convert.h"
#include "cpu/reduce/reduce_loops.h"
#include "cpu/threads/parallel.h"

namespace capstan::cpu {
namespace {

// A leaf of the tree has at least this many rows, and more while they hold under kLeafElements.
// Its columns' running results stay in the first-level cache.
struct LeafShape {
  int64_t rows;
  int64_t columns;
};
constexpr int64_t kLeafElements = 8192;
constexpr LeafShape kLeaf = {128, 2048};
// A leaf that has to be converted stays there whole.
constexpr LeafShape kConvertedLeaf = {16, kLeafElements / 16};

// A ReduceLoop for `dtype`, over elements that are stored as `stored`.
struct LeafReducer {
  void operator()(const char* in, AxisSplit split, int64_t stride, char* out) const {
    if (stored == dtype) return loop(in, split, stride, out);
    const auto [outer, rows, columns] = split;
    const int64_t batch = std::clamp<int64_t>(kLeafElements / 4 / (rows * columns), 1, outer);
    const Scratch<char> tile(batch * rows * columns * SizeOf(dtype));
    for (int64_t done = 0; done < outer; done += batch) {
      const int64_t count = std::min(batch, outer - done);
      const int64_t run = stride == columns ? count * rows : 1;
      for (int64_t row = 0; row < count * rows; row += run) {
        Convert(stored, in + (done * rows + row) * stride * SizeOf(stored), dtype,
                tile.data() + row * columns * SizeOf(dtype), run * columns);
      }
      loop(tile.data(), {count, rows, columns}, columns, out + done * columns * SizeOf(dtype));
    }
  }

  ReduceLoop loop;
  DType stored;
  DType dtype;
};

void ReduceMiddle(const LeafReducer& reduce, const char* in, AxisSplit split, char* out) {
  const DType dtype = reduce.dtype;
  const auto bytes = static_cast<int64_t>(SizeOf(dtype));
  const auto stored_bytes = static_cast<int64_t>(SizeOf(reduce.stored));
  const LeafShape leaf_shape = reduce.stored == dtype ? kLeaf : kConvertedLeaf;
  const auto [outer, length, inner] = split;
  const int64_t height = std::max(leaf_shape.rows, kLeafElements / inner);
  const int64_t leaves = CeilDivide(length, height);
  if (leaves == 1 && inner <= leaf_shape.columns) {
    ParallelFor(outer, 4 + length * inner * bytes / 16, [&](int64_t begin, int64_t end) {
      reduce(in + begin * split.length * split.inner * stored_bytes,
             {end - begin, split.length, split.inner}, split.inner,
             out + begin * split.inner * bytes);
    });
    return;
  }
  const Tensor partial = leaves > 1 ? Tensor::Allocate(dtype, {outer, leaves, inner}) : Tensor();
  char* results = partial ? partial.data<char>() : out;
  const int64_t blocks = CeilDivide(inner, leaf_shape.columns);
  const int64_t width = std::min(inner, leaf_shape.columns);
  const int64_t cost = length / leaves * (inner / blocks) * bytes / 16;
  ParallelFor(outer * leaves * blocks, cost, [&](int64_t begin, int64_t end) {
    for (int64_t item = begin; item < end; ++item) {
      const int64_t column = item % blocks * width;
      const int64_t leaf = item / blocks;
      const int64_t row = leaf % leaves * height;
      reduce(in + ((leaf / leaves * split.length + row) * split.inner + column) * stored_bytes,
             {1, std::min(height, split.length - row), std::min(width, split.inner - column)},
             split.inner, results + (leaf * split.inner + column) * bytes);
    }
  });
  if (partial) ReduceMiddle({reduce.loop, dtype, dtype}, results, {outer, leaves, inner}, out);
}

}  // namespace

AxisSplit AxisSplit::Of(const Dims& dims, int begin, int end) {
  AxisSplit split;
  for (int axis = 0; axis < static_cast<int>(dims.size()); ++axis) {
    (axis < begin ? split.outer : axis < end ? split.length : split.inner) *= dims[axis];
  }
  return split;
}

Tensor IdentityOf(Combiner combiner, DType dtype) {
  Tensor identity = Tensor::Allocate(dtype, Shape());
  const bool is_max = combiner == Combiner::kMax;
  const bool is_extreme = is_max || combiner == Combiner::kMin;
  if (is_extreme && !kInexact.Contains(dtype)) {
    const uint64_t ones = UINT64_MAX >> (64 - 8 * SizeOf(dtype));
    const uint64_t highest = kSigned.Contains(dtype) ? ones >> 1 : ones;
    const uint64_t bits = is_max ? ones - highest : highest;
    Convert(DType::kUInt64, &bits, dtype, identity.raw(), 1);
  } else {
    const double infinity = std::numeric_limits<double>::infinity();
    double value = combiner == Combiner::kProduct ? 1 : 0;
    if (is_extreme) value = is_max ? -infinity : infinity;
    Convert(DType::kFloat64, &value, dtype, identity.raw(), 1);
  }
  return identity;
}

Tensor FiniteIdentityOf(Combiner combiner, DType dtype) {
  Tensor identity = IdentityOf(combiner, dtype);
  if (kFloating.Contains(dtype) && (combiner == Combiner::kMax || combiner == Combiner::kMin)) {
    // In every floating-point format, the bits before an infinity's are the largest finite value's.
    uint64_t bits = 0;
    std::memcpy(&bits, identity.raw(), identity.bytes());
    --bits;
    std::memcpy(identity.raw(), &bits, identity.bytes());
  }
  return identity;
}

void Reduce(Combiner combiner, const Tensor& in, const Dims& reduced, const Tensor& out) {
  if (in.size() == 0) {
    Fill(IdentityOf(combiner, out.dtype()), Strided::Of(out));
    return;
  }
  // Runs of neighbouring axes, kept and reduced by turns: the reduced ones have odd positions.
  Dims runs{1};
  const auto append = [&](int64_t dim, bool is_reduced) {
    if (dim == 1) return;
    if ((runs.size() % 2 == 0) != is_reduced) runs.push_back(1);
    runs.back() *= dim;
  };
  for (int axis = 0; axis < in.rank(); ++axis) append(in.dim(axis), reduced[axis] != 0);
  DType dtype = out.dtype();
  if (combiner == Combiner::kSum && kComplex.Contains(dtype)) {
    dtype = RealPartOf(dtype);
    append(2, false);
  }
  if (runs.size() == 1) runs.push_back(1);

  const ReduceLoop loop = ReduceLoopFor(combiner, dtype);
  Tensor source = in;
  for (size_t left = runs.size() / 2; left > 0; --left) {
    // The longest run goes first, which leaves the least for the later passes.
    size_t longest = 1;
    for (size_t i = 3; i < runs.size(); i += 2) longest = runs[i] > runs[longest] ? i : longest;
    const AxisSplit split = AxisSplit::Of(runs, static_cast<int>(longest));
    Tensor target = left == 1 ? out : Tensor::Allocate(dtype, {split.outer, split.inner});
    const DType stored = kComplex.Contains(source.dtype()) ? dtype : source.dtype();
    ReduceMiddle({loop, stored, dtype}, source.data<char>(), split, target.data<char>());
    runs[longest] = 1;
    source = std::move(target);
  }
}

void FindExtremes(Combiner combiner, const Tensor& in, AxisSplit split, int64_t* positions) {
  if (in.size() == 0) return;
  const SearchLoop loop = SearchLoopFor(combiner, in.dtype());
  const auto bytes = static_cast<int64_t>(SizeOf(in.dtype()));
  const int64_t blocks = CeilDivide(split.inner, kSearchColumns);
  const int64_t width = std::min(split.inner, kSearchColumns);
  ParallelFor(split.outer * blocks, split.length * width, [&](int64_t begin, int64_t end) {
    for (int64_t item = begin; item < end; ++item) {
      const int64_t slab = blocks == 1 ? item : item / blocks;
      const int64_t column = (item - slab * blocks) * width;
      loop(in.data<char>() + (slab * split.length * split.inner + column) * bytes, split.length,
           std::min(width, split.inner - column), split.inner,
           positions + slab * split.inner + column);
    }
  });
}

}  // namespace capstan::cpu
