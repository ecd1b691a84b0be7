#include "cpu/copy/strided.h"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <cstring>

#include "cpu/copy/copy_loops.h"
#include "cpu/threads/parallel.h"

namespace capstan::cpu {
namespace {

// What one thread copies before it looks up its next position.
constexpr int64_t kBlockBytes = 32768;
constexpr int64_t kTransposeEdge = 64;
constexpr int64_t kBytesPerCycle = 8;

using Axes = SmallVector<CopyAxis, 6>;

struct Plan {
  const char* from;
  char* to;
  int64_t element_bytes;
  Axes axes;  // The destination's fastest axis is first.
};

// Orders the axes by the destination's layout and merges those that are adjacent on both sides.
Plan Simplify(const Strided& from, const Strided& to) {
  const auto bytes = static_cast<int64_t>(SizeOf(to.dtype));
  Plan plan{from.data, to.data, bytes, {}};
  Axes sorted;
  for (size_t i = to.dims.size(); i-- > 0;) {
    if (to.dims[i] == 1) continue;
    CopyAxis axis{to.dims[i], from.strides[i] * bytes, to.strides[i] * bytes};
    if (axis.to < 0) {
      plan.from += (axis.size - 1) * axis.from;
      plan.to += (axis.size - 1) * axis.to;
      axis = {axis.size, -axis.from, -axis.to};
    }
    sorted.insert(std::ranges::upper_bound(sorted, axis.to, {}, &CopyAxis::to), axis);
  }
  for (const CopyAxis& axis : sorted) {
    CopyAxis* last = plan.axes.empty() ? nullptr : &plan.axes.back();
    if (last != nullptr && axis.from == last->from * last->size &&
        axis.to == last->to * last->size) {
      last->size *= axis.size;
    } else {
      plan.axes.push_back(axis);
    }
  }
  return plan;
}

// A short contiguous run moves faster as one wide element than as a call to memcpy.
void WidenElements(Plan& plan) {
  if (plan.axes.empty()) return;
  const CopyAxis& run = plan.axes.front();
  const int64_t bytes = run.size * plan.element_bytes;
  if (run.from == plan.element_bytes && run.to == plan.element_bytes && bytes <= kMaxElementBytes &&
      std::has_single_bit(static_cast<uint64_t>(bytes))) {
    plan.element_bytes = bytes;
    plan.axes.erase(plan.axes.begin());
  }
}

// Brings the source's fastest axis next to the destination's, if they differ.
bool ArrangeTranspose(Plan& plan) {
  if (plan.axes.size() < 2 || std::abs(plan.axes[0].from) <= plan.element_bytes) return false;
  CopyAxis* fastest = std::find_if(plan.axes.begin() + 1, plan.axes.end(),
                                   [&](const CopyAxis& a) { return a.from == plan.element_bytes; });
  if (fastest == plan.axes.end()) return false;
  std::rotate(plan.axes.begin() + 1, fastest, fastest + 1);
  return true;
}

void CopyObjects(DType dtype, const char* from, char* to, CopyAxis rows, CopyAxis columns) {
  for (int64_t r = 0; r < rows.size; ++r, from += rows.from, to += rows.to) {
    for (int64_t i = 0; i < columns.size; ++i) {
      CopyElements(dtype, from + i * columns.from, to + i * columns.to, 1);
    }
  }
}

// Cuts `axis` into blocks of `size`: the result goes from block to block.
CopyAxis Blocks(const CopyAxis& axis, int64_t size) {
  return {(axis.size + size - 1) / size, axis.from * size, axis.to * size};
}

}  // namespace

Strided& Strided::Narrow(int axis, int64_t begin, int64_t size, int64_t spacing) {
  if (size > 0) data += begin * strides[axis] * static_cast<int64_t>(SizeOf(dtype));
  if (size > 1) strides[axis] *= spacing;
  dims[axis] = size;
  return *this;
}

Strided& Strided::Permute(const Dims& order) {
  const Strided old = *this;
  for (size_t i = 0; i < order.size(); ++i) {
    dims[i] = old.dims[order[i]];
    strides[i] = old.strides[order[i]];
  }
  return *this;
}

Strided& Strided::BroadcastTo(const Dims& target) {
  Dims spread(target.size(), 0);
  for (size_t i = 1; i <= std::min(dims.size(), target.size()); ++i) {
    if (dims[dims.size() - i] != 1) spread[target.size() - i] = strides[dims.size() - i];
  }
  dims = target;
  strides = std::move(spread);
  return *this;
}

bool Strided::IsEmpty() const { return std::ranges::find(dims, 0) != dims.end(); }

bool Strided::IsContiguous() const {
  int64_t expected = 1;
  for (size_t i = dims.size(); i-- > 0; expected *= dims[i]) {
    if (dims[i] != 1 && strides[i] != expected) return false;
  }
  return true;
}

void Copy(const Strided& from, const Strided& to) {
  if (to.IsEmpty()) return;
  const bool is_plain = kPlain.Contains(to.dtype);
  Plan plan = Simplify(from, to);
  if (is_plain) WidenElements(plan);
  const bool transposes = ArrangeTranspose(plan);
  const int64_t bytes = plan.element_bytes;
  Axes& axes = plan.axes;
  while (axes.size() < 2) axes.push_back({1, bytes, bytes});

  const auto copy_block = [&](const char* source, char* target, CopyAxis rows, CopyAxis columns) {
    if (is_plain) {
      CopyBlock(bytes, source, target, rows, columns);
    } else {
      CopyObjects(to.dtype, source, target, rows, columns);
    }
  };
  const CopyAxis columns = axes[0];
  const CopyAxis rows = axes[1];
  const int64_t block = kBlockBytes / bytes;
  if (axes.size() == 2 && rows.size * columns.size <= block) {
    copy_block(plan.from, plan.to, rows, columns);
    return;
  }
  const int64_t width =
      std::min(columns.size, transposes ? block / std::min(rows.size, kTransposeEdge) : block);
  const int64_t height = std::min(rows.size, block / width);
  axes[0] = Blocks(columns, width);
  axes[1] = Blocks(rows, height);
  int64_t count = 1;
  for (const CopyAxis& axis : axes) count *= axis.size;

  const int64_t cost = 8 + height * (2 + width * bytes / kBytesPerCycle);
  ParallelFor(count, cost, [&](int64_t begin, int64_t end) {
    Dims index(axes.size());
    int64_t source = 0;
    int64_t target = 0;
    for (int64_t i = 0, left = begin; left > 0; left /= axes[i++].size) {
      index[i] = left % axes[i].size;
      source += index[i] * axes[i].from;
      target += index[i] * axes[i].to;
    }
    for (int64_t item = begin; item < end; ++item) {
      copy_block(plan.from + source, plan.to + target,
                 {std::min(height, rows.size - index[1] * height), rows.from, rows.to},
                 {std::min(width, columns.size - index[0] * width), columns.from, columns.to});
      for (size_t i = 0; i < axes.size(); ++i) {
        source += axes[i].from;
        target += axes[i].to;
        if (++index[i] < axes[i].size) break;
        source -= axes[i].size * axes[i].from;
        target -= axes[i].size * axes[i].to;
        index[i] = 0;
      }
    }
  });
}

void Fill(const Tensor& value, const Strided& to) {
  Copy({to.dtype, value.data<char>(), to.dims, Dims(to.dims.size(), 0)}, to);
}

Tensor CloneOf(const Tensor& tensor) {
  if (tensor.bytes() <= kBlockBytes) return tensor.Clone();
  Tensor clone = Tensor::Allocate(tensor.dtype(), tensor.shape());
  Copy(Strided::Of(tensor), Strided::Of(clone));
  return clone;
}

Tensor ZerosOf(DType dtype, const Shape& shape) {
  Tensor zeros = Tensor::Allocate(dtype, shape);
  const auto lines = static_cast<int64_t>(zeros.bytes() + 63) / 64;
  ParallelFor(lines, 4, [&](size_t begin, size_t end) {
    std::memset(zeros.data<char>() + begin * 64, 0, std::min(end * 64, zeros.bytes()) - begin * 64);
  });
  return zeros;
}

}  // namespace capstan::cpu
