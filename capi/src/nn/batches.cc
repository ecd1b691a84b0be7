#include "nn/batches.h"

#include <algorithm>
#include <limits>

#include "distributed/job.h"
#include "nn/catalog/bounds.h"
#include "nn/random.h"
#include "runtime/call.h"
#include "runtime/frame.h"

namespace capstan::nn {

Tensor ShardIndices(int count, bool shuffle) {
  const FrameScope eager(EmptyFrame());
  const int64_t size = distributed::Size();
  const int64_t rank = distributed::Rank();
  const distributed::Exchange exchange([&] {
    RequireNotNegative("the number of examples", count);
    Check(!shuffle || count == 0 || count >= size, "{} examples are too few for {} ranks", count,
          size);
    return fmt::format("sharding {} examples {}", count, shuffle ? "shuffled" : "in order");
  });
  const Tensor order = shuffle ? exchange.Broadcast(RandomPermutation(count), 0) : Tensor();
  Tensor share =
      Tensor::Allocate(DType::kInt32, {shuffle ? count / size : CeilDivide(count - rank, size)});
  for (int64_t i = 0; i < share.size(); ++i) {
    const int64_t position = i * size + rank;
    share.data<int32_t>()[i] = order ? order.data<int32_t>()[position] : position;
  }
  return share;
}

Batching::Batching(TensorSpan data, int batch_size, bool shuffle, bool sharded)
    : batch_size_(batch_size), shuffle_(shuffle), sharded_(sharded) {
  RequirePositive("the batch size", batch_size);
  std::string shapes;
  bool agree = !data.empty();
  for (const Tensor& each : data) {
    shapes += (shapes.empty() ? "" : ", ") + ToString(each.shape());
    agree = agree && each.rank() > 0 && each.dim(0) >= 0 && each.dim(0) == data[0].dim(0);
  }
  Check(agree, "batches need tensors with the same known first dimension, but the shapes are [{}]",
        shapes);
  Check(data[0].dim(0) <= std::numeric_limits<int>::max(), "{} examples are too many to number",
        data[0].dim(0));
  examples_ = static_cast<int>(data[0].dim(0));
}

int Batching::num_batches() const {
  const int size = sharded_ ? distributed::Size() : 1;
  return CeilDivide(shuffle_ ? examples_ / size : CeilDivide(examples_, size), batch_size_);
}

Tensors Batching::Deal() const {
  const FrameScope eager(EmptyFrame());
  const Tensor order = sharded_   ? ShardIndices(examples_, shuffle_)
                       : shuffle_ ? RandomPermutation(examples_)
                                  : Call<"Range">({Int(0), Int(examples_), Int(1)});
  // A rank that is one example short still needs every batch, or the others would wait for it. The
  // batch before then spares it one.
  const int64_t count = num_batches();
  Dims ends(count);
  for (int64_t i = 0; i < count; ++i) {
    const int64_t spared = order.size() >= count ? count - 1 - i : 0;
    ends[i] = std::min((i + 1) * batch_size_, order.size() - spared);
  }
  return {order, Tensor::OfInts(ends)};
}

}  // namespace capstan::nn
