#include "distributed/reductions.h"

#include <cstring>
#include <map>
#include <vector>

#include "cpu/elementwise/convert.h"
#include "runtime/call.h"
#include "runtime/frame.h"

namespace capstan::distributed {
namespace {

// From this size, a message of its own costs a tensor less than being copied into a bucket.
constexpr size_t kLargeBytes = size_t{256} << 10;
constexpr size_t kBucketBytes = size_t{4} << 20;

struct Bucket {
  std::vector<Tensor*> values;
  size_t bytes = 0;
};

void Average(const Exchange& exchange, const Bucket& bucket) {
  if (bucket.values.empty()) return;
  const DType dtype = bucket.values[0]->dtype();
  const Tensor packed =
      Tensor::Allocate(dtype, {static_cast<int64_t>(bucket.bytes / SizeOf(dtype))});
  size_t offset = 0;
  for (const Tensor* value : bucket.values) {
    std::memcpy(packed.data<char>() + offset, value->raw(), value->bytes());
    offset += value->bytes();
  }
  const Tensor mean = Combine(exchange, packed, "mean");
  offset = 0;
  for (Tensor* value : bucket.values) {
    *value = mean.View(dtype, value->shape(), offset);
    offset += value->bytes();
  }
}

}  // namespace

Tensor Combine(const Exchange& exchange, const Tensor& value, std::string_view combination) {
  if (Size() == 1 || value.size() == 0) return value;
  const FrameScope eager(EmptyFrame());
  if (combination == "min" || combination == "max") {
    // What MPI's own extremes make of a NaN depends on the rank.
    const Tensors inputs = {exchange.Gather(value.Reshaped({1, value.size()})), Int(0)};
    return (combination == "min" ? Call<"Min">(inputs) : Call<"Max">(inputs))
        .Reshaped(value.shape());
  }
  const Tensor total = exchange.Sum(Cast(value, cpu::WideTypeOf(value.dtype())));
  return Cast(combination == "mean" ? total / Size() : total, value.dtype());
}

void AverageInBuckets(const Exchange& exchange, std::span<Tensor* const> values) {
  std::map<DType, Bucket> open;
  for (Tensor* value : values) {
    if (value->size() == 0 || value->bytes() >= kLargeBytes) {
      *value = Combine(exchange, *value, "mean");
      continue;
    }
    Bucket& bucket = open[value->dtype()];
    bucket.values.push_back(value);
    bucket.bytes += value->bytes();
    if (bucket.bytes >= kBucketBytes) Average(exchange, std::exchange(bucket, {}));
  }
  for (const auto& [dtype, bucket] : open) Average(exchange, bucket);
}

void RequireSendable(DType dtype) {
  Check(kPlain.Contains(dtype), "only numbers and bools can be sent between ranks, not {}", dtype);
}

void RequireRoot(int64_t root) {
  Check(root >= 0 && root < Size(), "the root must be a rank from 0 to {}, got {}", Size() - 1,
        root);
}

}  // namespace capstan::distributed
