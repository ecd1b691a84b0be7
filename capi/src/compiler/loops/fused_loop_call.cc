#include "compiler/loops/fused_loop_call.h"

#include <algorithm>

#include "runtime/fused_call.h"

namespace capstan::loops {
namespace {

// An operand that has the batch as its last axis but one.
class Batched {
 public:
  Batched(Tensor& tensor, int rank) : tensor_(tensor), rank_(rank) {
    if (tensor.rank() != rank)
      tensor = Call<"EnsureShape">({tensor}, {{"shape", Shape::OfRank(rank)}});
  }

  int64_t batch() const { return tensor_.dim(rank_ - 2); }

  void BroadcastTo(const Batched& other) const {
    if (&other == this || batch() > 1 || (batch() >= 0 && batch() == other.batch())) return;
    Tensors dims;
    for (int axis = 0; axis < rank_; ++axis) {
      dims.push_back(axis == rank_ - 2 ? DimOf(other.tensor_, other.rank_ - 2)
                                       : DimOf(tensor_, axis));
    }
    tensor_ = Call<"BroadcastTo">({tensor_, Call<"Pack">(dims)});
  }

 private:
  Tensor& tensor_;
  int rank_;
};

void BroadcastBatches(const std::vector<Batched>& operands) {
  const auto widest =
      std::ranges::find_if(operands, [](const Batched& each) { return each.batch() != 1; });
  if (widest == operands.end()) return;
  for (const Batched& each : operands) each.BroadcastTo(*widest);
}

// The elements of a list that no step sets are zeros.
Tensor PaddedTo(const Tensor& length, const Tensor& outputs) {
  if (KnownInts(length) == Dims{outputs.dim(0)}) return outputs;
  const Tensor none = Int(0);
  const Tensor margins = Call<"Pack">({none, length - DimOf(outputs, 0), none, none, none, none});
  const Tensor padded = Call<"Pad">({outputs, Reshape(margins, {3, 2})});
  return Call<"EnsureShape">({padded},
                             {{"shape", Shape{kUnknownDim, outputs.dim(1), outputs.dim(2)}}});
}

Tensor OnlyElement(const Tensor& output, const Tensor& sequence) {
  const Tensor element = sequence.dim(0) > 0 ? output
                                             : Select(Call<"Greater">({DimOf(sequence, 0), Int(0)}),
                                                      output, ScalarLike(0, output));
  return Call<"ExpandDims">({element, Int(0)});
}

}  // namespace

Tensors FusedLoopCall::operator()(const Tensors& inputs) const {
  constexpr size_t kMask = 4;
  Tensors operands(inputs.begin(), inputs.end() - 1);
  std::vector<Batched> batched = {{operands[0], 3}, {operands[2], 2}};
  if (is_lstm) batched.emplace_back(operands[3], 2);
  if (operands.size() > kMask) batched.emplace_back(operands[kMask], 3);
  BroadcastBatches(batched);
  if (operands.size() > kMask) {
    operands[kMask] = Call<"Squeeze">({operands[kMask]}, {{"squeeze_dims", Dims{2}}});
  }
  Tensors results = CallFused(GetFusedOp(is_lstm ? "_Lstm" : "_Gru"), operands, attrs);
  if (gives_list) {
    results[0] =
        keeps_outputs ? PaddedTo(inputs.back(), results[0]) : OnlyElement(results[0], operands[0]);
  }
  return results;
}

Tensors JoinGates(Tensors gates) {
  std::vector<Batched> batched;
  for (Tensor& gate : gates) batched.emplace_back(gate, 3);
  BroadcastBatches(batched);
  gates.push_back(Int(2));
  return {Call<"ConcatV2">(gates)};
}

}  // namespace capstan::loops
