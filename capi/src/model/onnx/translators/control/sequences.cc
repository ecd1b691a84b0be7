#include <algorithm>

#include "model/onnx/held_integers.h"
#include "model/onnx/translator.h"
#include "model/onnx/translators/text/operands.h"

// A sequence is a list that exists only while the graph is translated, and an optional is its
// element or an absent value.

namespace capstan::onnx {
namespace {

// An empty tensor can have any length at no cost, but each part of it takes memory.
constexpr int64_t kMostSequenceParts = 1 << 20;

Value SequenceOf(Values items) {
  for (const Value& item : items) {
    Check(item.element_type() == items[0].element_type(), "a sequence cannot hold both {} and {}",
          items[0].element_type(), item.element_type());
  }
  return Value::Sequence(std::move(items));
}

// From -length, which is the first too, to `last`.
int64_t PlaceInSequence(const NodeCall& n, size_t input, int64_t last) {
  const int64_t length = std::ssize(n.value(0).items());
  const Dims given = n.KnownInts(input);
  Check(given.size() == 1, "the position must be one number, got {}", given);
  Check(given[0] >= -length && given[0] <= last, "a sequence of {} has no position {}", length,
        given[0]);
  return given[0] < 0 ? given[0] + length : given[0];
}

Value InsertIntoSequence(const NodeCall& n) {
  Values items = n.value(0).items();
  const int64_t end = std::ssize(items);
  items.insert(items.begin() + (n.has(2) ? PlaceInSequence(n, 2, end) : end), n.value(1));
  return SequenceOf(std::move(items));
}

Value EraseFromSequence(const NodeCall& n) {
  Values items = n.value(0).items();
  Check(!items.empty(), "the sequence is empty");
  const int64_t last = std::ssize(items) - 1;
  items.erase(items.begin() + (n.has(1) ? PlaceInSequence(n, 1, last) : last));
  return Value::Sequence(std::move(items));
}

Tensor LengthsOfParts(const NodeCall& n, int64_t length) {
  if (n.has(1) && n.value(1).rank() > 0) {
    const Tensor given = ShapedInput(n, 1, "split", Shape::OfRank(1));
    if (given.dim(0) < 0) FailUntilRun("the number of parts");
    if (const std::optional<Dims> known = KnownInts(given)) {
      Check(std::ranges::all_of(*known, [](int64_t part) { return part >= 0; }),
            "split cannot be negative, got {}", *known);
    }
    return given;
  }
  const int64_t each = n.has(1) ? n.KnownInts(1)[0] : 1;
  Check(each > 0, "split must be positive, got {}", each);
  if (length < 0) FailUntilRun("the number of parts");
  Check(length / each <= kMostSequenceParts, "{} parts are too many", length / each);
  Dims lengths(length / each, each);
  if (length % each != 0) lengths.push_back(length % each);
  return Ints(lengths, DType::kInt64);
}

Value SplitIntoSequence(const NodeCall& n) {
  const bool drops_axis = !n.has(1) && !n.flag("keepdims", true);
  const Value x = drops_axis ? Value(n.input(0)) : n.value(0);
  const int axis = x.StoredAxis(n.int_attr("axis", 0));
  const Tensor lengths = LengthsOfParts(n, x.stored().dim(axis));
  Values items;
  if (lengths.size() == 0) {
    Check(x.stored().dim(axis) <= 0, "split is empty, and the input is {}", x.shape());
    return Value::Sequence(items);
  }
  for (const Tensor& part :
       CallAll<"SplitV">({x.stored(), lengths, Int(axis)}, {{"num_split", lengths.size()}})) {
    items.push_back(x.WithStored(drops_axis ? WithoutAxis(part, axis) : part));
  }
  return Value::Sequence(std::move(items));
}

Tensor JoinSequence(const NodeCall& n) {
  const Values& items = n.value(0).items();
  Check(!items.empty(), "the sequence is empty");
  Tensors parts;
  for (const Value& item : items) parts.push_back(item.tensor());
  const bool stacks = n.flag("new_axis");
  const int axis = NormalizeAxis(n.int_attr("axis"), items[0].rank() + (stacks ? 1 : 0));
  return stacks ? Call<"Pack">(parts, {{"axis", axis}}) : JoinAlong(parts, axis);
}

Values MapOverSequences(const NodeCall& n) {
  const size_t length = n.value(0).items().size();
  for (const Value& x : n.values()) {
    if (!x.is_sequence()) continue;
    Check(x.items().size() == length, "the sequences have the lengths {} and {}", length,
          x.items().size());
  }
  std::vector<Values> mapped(n.graph_attr("body").outputs.size());
  for (size_t i = 0; i < length; ++i) {
    Values arguments;
    for (const Value& x : n.values()) arguments.push_back(x.is_sequence() ? x.items()[i] : x);
    const Values results = n.RunGraph("body", std::move(arguments));
    for (size_t k = 0; k < mapped.size(); ++k) mapped[k].push_back(Released(results[k]));
  }
  Values sequences;
  for (Values& items : mapped) sequences.push_back(SequenceOf(std::move(items)));
  return sequences;
}

}  // namespace

CAPSTAN_ONNX_FAMILY(SequencesAndOptionals) {
  ops.Add("SequenceEmpty() dtype", [](const NodeCall&) { return Value::Sequence({}); });
  ops.Add("SequenceConstruct(inputs...)", [](const NodeCall& n) { return SequenceOf(n.values()); });
  ops.Add("SequenceLength(input_sequence)",
          [](const NodeCall& n) { return Int(std::ssize(n.value(0).items()), DType::kInt64); });
  ops.Add("SequenceAt(input_sequence, position)", [](const NodeCall& n) {
    const Values& items = n.value(0).items();
    return items[PlaceInSequence(n, 1, std::ssize(items) - 1)];
  });
  ops.Add("SequenceInsert(input_sequence, tensor, position)", InsertIntoSequence);
  ops.Add("SequenceErase(input_sequence, position)", EraseFromSequence);
  ops.Add("SplitToSequence(input, split) axis keepdims", SplitIntoSequence);
  ops.Add("ConcatFromSequence(input_sequence) axis new_axis", JoinSequence);
  ops.Add("SequenceMap(input_sequence, additional_inputs...) body", MapOverSequences);

  ops.Add("Optional(input) type",
          [](const NodeCall& n) { return n.has(0) ? n.value(0) : Value(); });
  ops.Add("OptionalHasElement(input)",
          [](const NodeCall& n) { return Scalar(n.has(0) ? 1 : 0, DType::kBool); });
  ops.Add("OptionalGetElement(input)", [](const NodeCall& n) {
    Check(n.has(0), "the optional is empty");
    return n.value(0);
  });
}

}  // namespace capstan::onnx
