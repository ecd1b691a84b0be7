#include "cpu/copy/rows.h"

#include <algorithm>
#include <cstring>

#include "cpu/elementwise/convert.h"
#include "cpu/threads/parallel.h"

namespace capstan::cpu {
namespace {

constexpr size_t kPrefetchDistance = 8;

const char* OpNameOf(Combiner combiner, DType dtype) {
  const bool is_bool = dtype == DType::kBool;
  switch (combiner) {
    case Combiner::kSum:
      return is_bool ? "LogicalOr" : "AddV2";
    case Combiner::kProduct:
      return is_bool ? "LogicalAnd" : "Mul";
    case Combiner::kMax:
      return is_bool ? "LogicalOr" : "Maximum";
    case Combiner::kMin:
      return is_bool ? "LogicalAnd" : "Minimum";
    case Combiner::kSubtract:
      return "Sub";
    default:
      return "Div";
  }
}

// A `kBytes` of 0 stands for any row size. The fixed ones turn memcpy into one move.
template <int64_t kBytes>
void PickRows(const char* from, RowIndices rows, int64_t row_bytes, char* to) {
  const int64_t bytes = kBytes > 0 ? kBytes : row_bytes;
  for (size_t i = 0; i < rows.size(); ++i, to += bytes) {
    if (kBytes == 0 && i + kPrefetchDistance < rows.size()) {
      __builtin_prefetch(from + std::max<int64_t>(rows[i + kPrefetchDistance], 0) * bytes);
    }
    if (rows[i] >= 0) std::memcpy(to, from + rows[i] * bytes, bytes);
  }
}

void PickRows(DType dtype, const char* from, RowIndices rows, int64_t row_size, char* to) {
  const int64_t bytes = row_size * static_cast<int64_t>(SizeOf(dtype));
  if (!kPlain.Contains(dtype)) {
    for (size_t i = 0; i < rows.size(); ++i, to += bytes) {
      if (rows[i] >= 0) CopyElements(dtype, from + rows[i] * bytes, to, row_size);
    }
  } else if (bytes == 4) {
    PickRows<4>(from, rows, bytes, to);
  } else if (bytes == 8) {
    PickRows<8>(from, rows, bytes, to);
  } else {
    PickRows<0>(from, rows, bytes, to);
  }
}

// Single sums, as in a histogram or the gradient of a gather along the last axis.
template <typename T>
void AddElements(const Tensor& updates, RowIndices rows, const Tensor& target) {
  const T* term = updates.data<T>();
  const int64_t stride = updates.rank() == 0 ? 0 : 1;
  T* sums = target.data<T>();
  for (const int64_t row : rows) {
    if (row >= 0) sums[row] += *term;
    term += stride;
  }
}

// Found before anything is written, since the target may be a variable.
void CheckDivisors(const Tensor& divisors) {
  const size_t bytes = SizeOf(divisors.dtype());
  const uint64_t zero = 0;
  for (int64_t i = 0; i < divisors.size(); ++i) {
    Check(std::memcmp(divisors.data<char>() + i * bytes, &zero, bytes) != 0,
          "integer division by zero: element {} of the updates", i);
  }
}

}  // namespace

RowCombiner::RowCombiner(Combiner combiner, DType dtype) : dtype_(dtype) {
  if (combiner == Combiner::kAssign) return;
  const char* name = OpNameOf(combiner, dtype);
  loop_ = &(*FindLoops(name))[dtype];
  Check(loop_->run != nullptr && kPlain.Contains(dtype), "cannot combine {} by {}", dtype, name);
}

void RowCombiner::operator()(char* into, const char* terms, int64_t count, bool repeated) const {
  const auto bytes = static_cast<int64_t>(SizeOf(dtype_));
  const uint32_t repeats = repeated ? 0b10 : 0;
  if (loop_ == nullptr && !repeated) {
    CopyElements(dtype_, terms, into, count);
  } else if (loop_ == nullptr) {
    for (int64_t i = 0; i < count; ++i) CopyElements(dtype_, terms, into + i * bytes, 1);
  } else if (!loop_->widened) {
    const void* operands[] = {into, terms};
    loop_->run(operands, repeats, into, count);
  } else {
    constexpr int64_t kTile = 256;
    const DType wide = WideTypeOf(dtype_);
    int64_t left[kTile];
    int64_t right[kTile];
    const void* operands[] = {left, right};
    for (int64_t done = 0; done < count; done += kTile) {
      const int64_t size = std::min(kTile, count - done);
      Convert(dtype_, into + done * bytes, wide, left, size);
      Convert(dtype_, repeated ? terms : terms + done * bytes, wide, right, repeated ? 1 : size);
      loop_->run(operands, repeats, left, size);
      Convert(wide, left, dtype_, into + done * bytes, size);
    }
  }
}

void GatherRows(const Tensor& from, AxisSplit split, RowIndices rows, const Tensor& out,
                int64_t batches) {
  if (out.size() == 0) return;
  const int64_t picks = static_cast<int64_t>(rows.size()) / batches;
  const int64_t slabs_per_batch = split.outer / batches;
  const int64_t row_bytes = split.inner * static_cast<int64_t>(SizeOf(out.dtype()));
  ParallelFor(split.outer * picks, 2 + row_bytes / 8, [&](int64_t begin, int64_t end) {
    int64_t slab = begin / picks;
    for (int64_t first = begin % picks; begin < end; first = 0, ++slab) {
      const int64_t count = std::min(picks - first, end - begin);
      const int64_t batch = batches == 1 ? 0 : slab / slabs_per_batch;
      PickRows(out.dtype(), from.data<char>() + slab * split.length * row_bytes,
               rows.subspan(batch * picks + first, count), split.inner,
               out.data<char>() + begin * row_bytes);
      begin += count;
    }
  });
}

void ScatterRows(Combiner combiner, const Tensor& updates, RowIndices rows, int64_t row_size,
                 const Tensor& target, RowIndices sources) {
  const DType dtype = target.dtype();
  const RowCombiner combine(combiner, dtype);
  if (rows.empty() || target.size() == 0) return;
  if (combiner == Combiner::kDivide && kInteger.Contains(dtype)) CheckDivisors(updates);
  if (combiner == Combiner::kSum && row_size == 1 && sources.empty()) {
    if (dtype == DType::kFloat32) return AddElements<float>(updates, rows, target);
    if (dtype == DType::kFloat64) return AddElements<double>(updates, rows, target);
  }
  const bool repeated = updates.rank() == 0;
  const auto count = static_cast<int64_t>(rows.size());
  const int64_t row_bytes = row_size * static_cast<int64_t>(SizeOf(dtype));
  // A thread owns a range of the target's rows and reads every index, which keeps the order.
  constexpr int64_t kRanges = 64;
  constexpr int64_t kBatch = 64;
  const int64_t range = (target.size() / row_size + kRanges - 1) / kRanges;
  const int64_t cost = row_bytes < 128 ? 0 : count * (row_bytes / 8) / kRanges;
  ParallelFor(kRanges, cost, [&](int64_t begin, int64_t end) {
    for (int64_t first = 0; first < count; first += kBatch) {
      // Listing the thread's own updates first avoids a branch that no processor could predict.
      int64_t own[kBatch];
      size_t found = 0;
      for (int64_t i = first; i < std::min(count, first + kBatch); ++i) {
        own[found] = i;
        found += static_cast<size_t>(rows[i] >= begin * range) &
                 static_cast<size_t>(rows[i] < end * range);
      }
      for (const int64_t i : std::span(own, found)) {
        const int64_t source = repeated ? 0 : sources.empty() ? i : sources[i];
        combine(target.data<char>() + rows[i] * row_bytes,
                updates.data<char>() + source * row_bytes, row_size, repeated);
      }
    }
  });
}

}  // namespace capstan::cpu
