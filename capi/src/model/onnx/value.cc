#include "model/onnx/value.h"

#include <algorithm>

#include "formats/onnx/narrow_types.h"
#include "nn/weights.h"

namespace capstan::onnx {
namespace {

Dims ChannelsLastAxes(int rank) {
  Check(rank >= 2, "the input must have a batch and channels, and its rank is {}", rank);
  Dims axes = AxesUpTo(rank);
  std::rotate(axes.begin() + 1, axes.begin() + 2, axes.end());
  return axes;
}

// Adds leading axes of length 1.
Value RaisedTo(const Value& x, int rank) {
  const int added = rank - x.rank();
  Tensor stored = x.stored();
  Dims order = AxesUpTo(added);
  for (int axis = 0; axis < x.rank(); ++axis) order.push_back(added + x.StoredAxis(axis));
  for (int i = 0; i < added; ++i) stored = WithAxis(stored, 0);
  return {stored, order};
}

}  // namespace

Value::Value(Tensor stored, Dims order) : stored_(std::move(stored)) {
  if (!std::ranges::is_sorted(order)) order_ = std::move(order);
}

Value Value::Sequence(std::vector<Value> items) {
  Value sequence;
  sequence.items_ = std::make_shared<const Values>(std::move(items));
  return sequence;
}

Value Value::Of(const StoredTensor& stored) {
  if (stored.value.dtype() == DType::kResource) return nn::Read(stored.value);
  if (FindDType(stored.type) != DType::kInvalid) return Literal(stored.value);
  return Value(Literal(Widened(stored))).WithElementType(stored.type);
}

const Values& Value::items() const {
  Check(is_sequence(), "a sequence is needed, and {} was given", stored_ ? "a tensor" : "nothing");
  return *items_;
}

const Tensor& Value::stored() const {
  Check(static_cast<bool>(stored_), "a tensor is needed, and {} was given",
        is_sequence() ? "a sequence" : "nothing");
  return stored_;
}

Tensor Value::tensor() const {
  // A constant may have come from a sequence, or from the trace around this one.
  const Tensor x = stored().has_data() ? Literal(stored_) : stored_;
  return order_.empty() ? x : Call<"Transpose">({x, Ints(order_)});
}

Value Value::Transposed(const Dims& permutation) const {
  const auto count = static_cast<int>(permutation.size());
  Check((!shape().has_rank() || count == rank()) &&
            std::ranges::is_permutation(permutation, AxesUpTo(count)),
        "{} is not an order of the axes of {}", permutation, shape());
  Dims order = permutation;
  if (!order_.empty()) {
    for (int64_t& axis : order) axis = order_[axis];
  }
  Value result(stored_, order);
  result.narrow_type_ = narrow_type_;
  return result;
}

int Value::StoredAxis(int64_t axis) const {
  const int normal = NormalizeAxis(axis, rank());
  return order_.empty() ? normal : static_cast<int>(order_[normal]);
}

Shape Value::shape() const {
  if (order_.empty()) return stored().shape();
  Dims dims;
  for (const int64_t axis : order_) dims.push_back(stored_.dim(axis));
  return dims;
}

int Value::rank() const {
  if (!order_.empty()) return static_cast<int>(order_.size());
  if (stored().rank() < 0) FailUntilRun("the rank of an input");
  return stored_.rank();
}

ElementType Value::element_type() const {
  return narrow_type_ != ElementType::kUndefined ? narrow_type_ : ElementTypeOf(dtype());
}

Value Value::WithElementType(ElementType type) const {
  Value typed = *this;
  const DType own = FindDType(type);
  const bool is_held = stored_ && kInteger.Contains(own) && kFloating.Contains(dtype());
  typed.narrow_type_ = own == DType::kInvalid || is_held ? type : ElementType::kUndefined;
  return typed;
}

void FailUntilRun(std::string_view what) {
  Fail(Code::kFailedPrecondition,
       "{} is known only when the model runs, so the model cannot be part of a traced function",
       what);
}

Tensor ChannelsLast(const Value& x) { return x.InOrder(ChannelsLastAxes(x.rank())); }

Value FromChannelsLast(Tensor x) {
  const int rank = Value(x).rank();
  return {std::move(x), InverseOf(ChannelsLastAxes(rank))};
}

Aligned::Aligned(const Values& operands) {
  const auto bulk = [](const Value& x) {
    const int64_t size = x.stored().size();
    return std::tuple(x.rank(), size < 0 ? INT64_MAX : size, !x.order().empty());
  };
  if (!operands.empty() &&
      std::ranges::all_of(operands, [](const Value& x) { return x.shape().has_rank(); })) {
    order = std::ranges::max_element(operands, {}, bulk)->order();
  }
  for (const Value& x : operands) {
    tensors.push_back(order.empty() || x.rank() == 0
                          ? x.tensor()
                          : RaisedTo(x, static_cast<int>(order.size())).InOrder(InverseOf(order)));
  }
}

}  // namespace capstan::onnx
