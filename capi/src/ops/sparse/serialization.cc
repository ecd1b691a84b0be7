// A sparse tensor as three strings, three variants or a handle, which can be batched like any
// other tensor.

#include <algorithm>
#include <map>
#include <mutex>

#include "core/tstring.h"
#include "formats/tensorflow/message.h"
#include "formats/tensorflow/tensor_proto.h"
#include "ops/lists/tensor_list.h"
#include "ops/sparse/sparse_tensor.h"
#include "runtime/context.h"

namespace capstan {
namespace {

// One of the three parts. No gradient passes through it, so it only ever meets zeros.
struct SparsePart final : Variant {
  explicit SparsePart(Tensor part) : tensor(std::move(part)) {}

  Ref<const HandleData> Describe() const override { return nullptr; }
  Ref<Variant> ZerosLike() const override { return New<ListVariant>(TensorList::Open()); }
  Ref<Variant> Add(const Variant& other) const override {
    Check(IsZeroOfAnything(other), "serialized sparse tensors cannot be added");
    return other.Add(*this);
  }

  const Tensor tensor;
};

// Strings too are in the message's content: every length as a varint, and then every string.
std::string SerializedPart(const Tensor& part) {
  proto::TensorProto message;
  message.set_dtype(ToProto(part.dtype()));
  ToProto(part.shape(), message.mutable_tensor_shape());
  std::string& content = *message.mutable_tensor_content();
  if (part.dtype() != DType::kString) {
    content.assign(part.data<char>(), part.bytes());
    return Serialize(message);
  }
  for (const TString& text : part.elements<TString>()) {
    size_t length = text.view().size();
    for (; length >= 128; length >>= 7) content += static_cast<char>(length | 128);
    content += static_cast<char>(length);
  }
  for (const TString& text : part.elements<TString>()) content += text.view();
  return Serialize(message);
}

void Encode(const SparseTensor& sparse, const Tensor& out, int64_t row) {
  int64_t at = 3 * row;
  for (const Tensor& part :
       {sparse.indices, sparse.values, Tensor::OfInts(sparse.shape, DType::kInt64)}) {
    if (out.dtype() == DType::kString) {
      out.data<TString>()[at++] = SerializedPart(part);
    } else {
      out.data<Ref<HandleTarget>>()[at++] = New<SparsePart>(part);
    }
  }
}

Tensor DecodePart(const Tensor& encoded, int64_t at, FillBudget& budget) {
  if (encoded.dtype() == DType::kVariant) {
    const auto* part = dynamic_cast<const SparsePart*>(encoded.data<Ref<HandleTarget>>()[at].get());
    Check(part != nullptr, "element {} of serialized_sparse is no part of a sparse tensor", at);
    return part->tensor;
  }
  proto::TensorProto message;
  Check(TryParseMessage(encoded.data<TString>()[at].view(), message),
        "element {} of serialized_sparse is not a serialized tensor", at);
  // Only a message that holds all of its elements is sure to cost no more than its size.
  const Shape shape = FromProto(message.tensor_shape());
  Check(std::cmp_less_equal(shape.NumElements(), encoded.data<TString>()[at].view().size()),
        "element {} of serialized_sparse is too short for a tensor of shape {}", at, shape);
  return FromProto(message, budget);
}

SparseTensor Decode(const Tensor& encoded, int64_t row, FillBudget& budget) {
  const Tensor indices = DecodePart(encoded, 3 * row, budget);
  const Tensor values = DecodePart(encoded, 3 * row + 1, budget);
  const Tensor shape = DecodePart(encoded, 3 * row + 2, budget);
  Check(indices.dtype() == DType::kInt64 && shape.dtype() == DType::kInt64 && values.rank() == 1 &&
            shape.rank() == 1 && indices.shape() == Shape{values.size(), shape.size()},
        "the parts of sparse tensor {} do not fit: indices {}, values {} and shape {}", row,
        indices, values, shape);
  const Shape dense = shape.ToInts();
  Check(dense.IsFullyKnown(), "sparse tensor {} has the shape {}", row, dense.dims());
  return {indices, values, dense.dims()};
}

// The parts as one, with the leading axes `batch` and the largest of their other dimensions.
SparseTensor Stacked(const std::vector<SparseTensor>& parts, const Dims& batch, DType dtype) {
  Check(!parts.empty(), "there must be at least one sparse tensor, to tell the rank");
  Dims inner = parts[0].shape;
  for (size_t i = 0; i < parts.size(); ++i) {
    Check(parts[i].values.dtype() == dtype, "dtype is {}, but sparse tensor {} has the values {}",
          dtype, i, parts[i].values);
    Check(parts[i].shape.size() == inner.size(),
          "the ranks differ: sparse tensor 0 has shape {}, and {} has {}", parts[0].shape, i,
          parts[i].shape);
    for (size_t axis = 0; axis < inner.size(); ++axis) {
      inner[axis] = std::max(inner[axis], parts[i].shape[axis]);
    }
  }
  if (batch.empty()) return parts[0];
  const SparseTensor joined = Joined(parts);
  const Dims shape = Shape(batch).Concat(inner).dims();
  const Tensor indices = Tensor::Allocate(DType::kInt64, {joined.count(), std::ssize(shape)});
  int64_t* next = indices.data<int64_t>();
  Dims place(batch.size(), 0);
  for (const SparseTensor& part : parts) {
    const Coordinates entries = part.coordinates();
    for (int64_t i = 0; i < entries.count; ++i) {
      next = std::copy(entries[i], entries[i + 1], std::ranges::copy(place, next).out);
    }
    for (size_t axis = batch.size() - 1; ++place[axis] == batch[axis] && axis > 0; --axis) {
      place[axis] = 0;
    }
  }
  return {indices, joined.values, shape};
}

// Each row of a sorted sparse tensor, as one of its own.
template <typename Take>
void ForEachSparseRow(const SparseTensor& whole, const Take& take) {
  const Coordinates entries = whole.coordinates();
  const Dims shape(whole.shape.begin() + 1, whole.shape.end());
  Positions members;
  for (int64_t row = 0, i = 0; row < whole.shape[0]; ++row) {
    members.clear();
    while (i < entries.count && entries[i][0] == row) members.push_back(i++);
    const Tensor indices = Tensor::Allocate(DType::kInt64, {std::ssize(members), entries.rank - 1});
    int64_t* next = indices.data<int64_t>();
    for (const int64_t k : members) next = std::copy(entries[k] + 1, entries[k + 1], next);
    take(row, SparseTensor{indices, Picked(whole.values, members), shape});
  }
}

void SerializeOneShape(ShapeContext& c) {
  CheckSparse(c, 0);
  c.SetShape(0, {3});
}

void SerializeRows(KernelContext& c) {
  const SparseTensor whole = SparseTensor::Canonical(c, 0);
  const Tensor& out = c.Allocate(0);
  ForEachSparseRow(whole, [&](int64_t row, const SparseTensor& part) { Encode(part, out, row); });
}

void DeserializeShape(ShapeContext& c) {
  Check(DimsAgree(c.WithRankAtLeast(0, 1)[-1], 3),
        "the last dimension of serialized_sparse must be 3, got {}", c.input(0));
  SetSparse(c, kUnknownDim, kUnknownDim);
}

void Deserialize(KernelContext& c) {
  FillBudget budget;
  std::vector<SparseTensor> parts(c.input(0).size() / 3);
  for (int64_t i = 0; i < std::ssize(parts); ++i) parts[i] = Decode(c.input(0), i, budget);
  Stacked(parts, c.shape(0).Slice(0, -1).dims(), c.output_dtype(1)).SetOutputs(c);
}

// Where TensorFlow 1's input queues leave sparse tensors while their handles wait. An op that adds
// may go by its node's name, which a kernel cannot see, so a container has one map for all names.
class SparseTensorsMap final : public Object {
 public:
  static Ref<SparseTensorsMap> Of(const KernelContext& c) {
    const Ref<Object> shared = c.context().resources.Insert(
        "sparse_tensors/" + c.attr<std::string>("container"), New<SparseTensorsMap>());
    return static_cast<SparseTensorsMap*>(shared.get());
  }

  int64_t Add(const SparseTensor& sparse) {
    const std::lock_guard lock(mutex_);
    held_.emplace(next_handle_, sparse);
    return next_handle_++;
  }

  // Takes none if it fails.
  SparseTensor Take(std::span<const int64_t> handles, DType dtype) {
    const std::lock_guard lock(mutex_);
    std::vector<SparseTensor> parts;
    for (const int64_t handle : handles) {
      Check(held_.contains(handle), "no sparse tensor has the handle {}", handle);
      parts.push_back(held_.at(handle));
    }
    SparseTensor stacked = Stacked(parts, {std::ssize(parts)}, dtype);
    for (const int64_t handle : handles) held_.erase(handle);
    return stacked;
  }

 private:
  std::mutex mutex_;
  std::map<int64_t, SparseTensor> held_;
  int64_t next_handle_ = 0;
};

void AddOneToMap(KernelContext& c) {
  c.SetOutput(0, Tensor::Of(SparseTensorsMap::Of(c)->Add(SparseTensor::Of(c, 0))));
}

void AddRowsToMap(KernelContext& c) {
  const SparseTensor whole = SparseTensor::Canonical(c, 0);
  const Ref<SparseTensorsMap> map = SparseTensorsMap::Of(c);
  int64_t* const handles = c.Allocate(0).data<int64_t>();
  ForEachSparseRow(whole,
                   [&](int64_t row, const SparseTensor& part) { handles[row] = map->Add(part); });
}

void TakeFromMapShape(ShapeContext& c) {
  c.WithRank(0, 1);
  SetSparse(c, kUnknownDim, kUnknownDim);
}

void TakeFromMap(KernelContext& c) {
  SparseTensorsMap::Of(c)->Take(RowsIn(c.input(0)), c.output_dtype(1)).SetOutputs(c);
}

}  // namespace

CAPSTAN_OP_FAMILY(SparseSerialization) {
  const std::string inputs = "(sparse_indices: int64, sparse_values: T, sparse_shape: int64) -> ";
  const std::string outputs =
      " -> (sparse_indices: int64, sparse_values: dtype, sparse_shape: int64) [dtype: plain|string";
  const std::string serialized =
      "(serialized_sparse: out_type) [T: plain|string, out_type: string|variant = string]";
  const std::string names = ", container: string = '', shared_name: string = '']";

  ops.Add("SerializeSparse" + inputs + serialized)
      .Shape(SerializeOneShape)
      .Kernel([](KernelContext& c) { Encode(SparseTensor::Of(c, 0), c.Allocate(0), 0); })
      .LacksGradient();
  ops.Add("SerializeManySparse" + inputs + serialized)
      .Shape([](ShapeContext& c) { c.SetShape(0, {CheckSparse(c, 0, 2).dense[0], 3}); })
      .Kernel(SerializeRows)
      .LacksGradient();
  ops.Add("DeserializeSparse(serialized_sparse: Tserialized)" + outputs +
          ", Tserialized: string|variant = string]")
      .Shape(DeserializeShape)
      .Kernel(Deserialize)
      .LacksGradient();
  ops.Add("DeserializeManySparse(serialized_sparse: string)" + outputs + "]")
      .Shape(DeserializeShape)
      .Kernel(Deserialize);

  ops.Add("AddSparseToTensorsMap" + inputs + "(sparse_handle: int64) [T: plain|string" + names)
      .Shape([](ShapeContext& c) {
        CheckSparse(c, 0);
        ScalarOutputs(c);
      })
      .Kernel(AddOneToMap)
      .Stateful()
      .Internal();
  ops.Add("AddManySparseToTensorsMap" + inputs + "(sparse_handles: int64) [T: plain|string" + names)
      .Shape([](ShapeContext& c) { c.SetShape(0, {CheckSparse(c, 0, 2).dense[0]}); })
      .Kernel(AddRowsToMap)
      .Stateful()
      .Internal();
  ops.Add("TakeManySparseFromTensorsMap(sparse_handles: int64)" + outputs + names)
      .Shape(TakeFromMapShape)
      .Kernel(TakeFromMap)
      .Stateful()
      .Internal();
}

}  // namespace capstan
