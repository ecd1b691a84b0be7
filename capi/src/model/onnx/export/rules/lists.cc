#include "model/onnx/export/rules/lists.h"

#include "model/onnx/export/rule.h"
#include "runtime/call.h"

// A tensor list is its elements, stacked. Until their shape is known they are blank: they have a
// length of 0 in place of each unknown one, and become zeros when the first one is written.

namespace capstan::onnx::exporter {
namespace {

using List = Operand::List;

// A length of -1 is unknown, and a scalar leaves the rank unknown too.
Operand BlankList(const OpCall& c, const Operand& count) {
  const Operand lengths = AtLeast(Listed({c[0]}), 0);
  return Filled(Listed({count, lengths}), Number(0, c.attr<DType>("element_dtype")))
      .WithShape(Shape::Unknown());
}

// Running it fails if the list has elements of another size.
Operand WithElementsOf(const Operand& list, const Operand& lengths) {
  if (list.list == List::kFilled) return list;
  const Operand wanted = Listed({LengthOf(list, 0), lengths});
  const Operand is_blank = AsInt64(Equals(Emit("Size", {list}), 0));
  const Operand missing = Emit("ReduceProd", {wanted}).WithShape({1}) * is_blank;
  return ReshapedTo(Padded(ReshapedTo(list, Index(-1)), Indices({0}), missing), wanted);
}

// `stated` is the shape that the reader expects of an element.
Operand ForReading(const Operand& list, const Operand& stated) {
  if (list.list == List::kFilled || stated.shape.rank() != 1) return list;
  return WithElementsOf(list, Larger(AsInt64(stated), LengthsOf(list, 1)));
}

Operand AsFilled(Operand list) {
  list.list = List::kFilled;
  return list;
}

Operand SetItem(const OpCall& c) {
  Operand list = WithElementsOf(c[0], LengthsOf(c[2]));
  const Operand index = AsInt64(c[1]);
  if (c.attr<bool>("resize_if_index_out_of_bounds")) {
    const Operand added = AtLeast(index + 1 - LengthOf(list, 0), 0);
    list = Joined({list, Filled(Listed({added, LengthsOf(c[2])}), Like(0, list))}, 0);
  }
  return AsFilled(Emit("ScatterND", {list, Reshaped(index, {1}), c[2]}));
}

// Stacking would not do: the elements of such a list usually differ in length.
Operand Concatenate(const OpCall& c) {
  if (c[0].list != List::kFlat) Refuse("of a list that no loop has filled");
  const Shape& shape = c.results[0].shape;
  return IsListable(shape) ? Reshaped(c[0], shape.dims()) : ReshapedTo(c[0], c[1]);
}

Operand PushBack(const OpCall& c) {
  if (c[0].list == List::kFlat) return Flattened(Joined({c[0], Flattened(c[1])}, 0));
  return AsFilled(Joined({WithElementsOf(c[0], LengthsOf(c[1])), Unsqueezed(c[1], 0)}, 0));
}

}  // namespace

Operand ConstantList(const Tensor& list) {
  const TensorType type = list.type();
  if (type.held() == nullptr || !list.shape().IsScalar()) Refuse("of a variant that is no list");
  const DType dtype = type.held()->dtype;
  try {
    Operand stacked =
        Constant(Call<"TensorListStack">({list, Int(-1)}, {{"element_dtype", dtype}}));
    return stacked.constant.size() > 0 ? AsFilled(stacked) : stacked.WithShape(Shape::Unknown());
  } catch (const Error&) {
    // No element has told their shape yet. If they differ instead, this fails too.
    const Shape& shape = type.held()->shape;
    Dims blank = shape.has_rank() ? shape.dims() : Dims{0};
    std::ranges::replace(blank, kUnknownDim, 0);
    return Constant(Call<"TensorListStack">({list, Ints(blank)}, {{"element_dtype", dtype}}))
        .WithShape(Shape::Unknown());
  }
}

Operand Flattened(const Operand& x) {
  Operand flat = Reshaped(x, {kUnknownDim}).WithShape({kUnknownDim});
  flat.list = List::kFlat;
  return flat;
}

Operand WithItems(const Operand& list, const Operand& items, const Operand& indices) {
  // If there is no item, it is their lengths that are blank.
  const Operand lengths =
      Larger(LengthsOf(items, 1), LengthsOf(list, 1)).WithShape({items.rank() - 1});
  const Operand trips = LengthOf(items, 0);
  Operand all =
      Joined({WithElementsOf(list, lengths), ReshapedTo(items, Listed({trips, lengths}))}, 0);
  if (!indices) return all;
  const Operand count = LengthOf(list, 0);
  const Operand latest =
      Emit("ScatterElements", {CountedTo(count), indices, CountedTo(trips) + count},
           {{"reduction", "max"}});
  return Emit("Gather", {all, latest});
}

CAPSTAN_EXPORT_RULES(List) {
  rules.Add("EmptyTensorList", [](const OpCall& c) { return BlankList(c, Index(0)); });
  rules.Add("TensorListReserve", [](const OpCall& c) { return BlankList(c, c[1]); });
  rules.Add("TensorListFromTensor", [](const OpCall& c) { return AsFilled(c[0]); });
  rules.Add("TensorListSetItem", SetItem);
  rules.Add("TensorListPushBack", PushBack);
  rules.Add("TensorListConcatV2", Concatenate);
  rules.Add("TensorListLength", [](const OpCall& c) { return LengthOf(c[0], 0); });
  rules.Add("TensorListStack", [](const OpCall& c) { return ForReading(c[0], c[1]); });
  rules.Add("TensorListGetItem",
            [](const OpCall& c) { return Taken(ForReading(c[0], c[2]), 0, c[1]); });
  rules.Add("TensorListGather",
            [](const OpCall& c) { return Emit("Gather", {ForReading(c[0], c[2]), c[1]}); });
  rules.AddAll("TensorListPopBack", [](const OpCall& c) {
    const Operand list = ForReading(c[0], c[1]);
    return Operands{Sliced(list, {0}, Index(0), Index(-1)), Taken(list, 0, Index(-1))};
  });
}

}  // namespace capstan::onnx::exporter
