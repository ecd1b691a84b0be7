#include "model/onnx/export/rule.h"

namespace capstan::onnx::exporter {
namespace {

Operand ReshapeAsAsked(const OpCall& c) {
  const Shape& shape = c.results[0].shape;
  return IsListable(shape) ? Reshaped(c[0], shape.dims()) : ReshapedTo(c[0], c[1]);
}

Operand Squeeze(const OpCall& c) {
  const Dims& listed = c.attr<Dims>("squeeze_dims");
  if (listed.empty() && !c[0].shape.IsFullyKnown()) return Emit("Squeeze", {c[0]});
  if (!c[0].shape.has_rank()) return Emit("Squeeze", {c[0], Indices(listed)});
  const int rank = c[0].rank();
  Operand x = c[0];
  for (int axis = rank - 1; axis >= 0; --axis) {
    const auto count = std::ranges::count(listed, axis) + std::ranges::count(listed, axis - rank);
    if (listed.empty() ? x.dim(axis) == 1 : count > 0) x = Squeezed(x, axis);
  }
  return x;
}

Operand Stack(const OpCall& c) {
  Operands parts;
  for (const Operand& part : c.inputs) parts.push_back(Unsqueezed(part, c.attr("axis")));
  return Joined(std::move(parts), c.attr("axis"));
}

Operands Unstack(const OpCall& c) {
  Operands parts;
  for (int64_t i = 0; i < c.attr("num"); ++i)
    parts.push_back(Taken(c[0], c.attr("axis"), Index(i)));
  return parts;
}

Operands SplitInto(const OpCall& c, const Operand& x, int64_t axis, const Operand& lengths) {
  const Attrs attrs = {{"axis", x.order.empty() ? axis : int64_t{x.StoredAxis(axis)}}};
  Operands parts =
      EmitAll("Split", {x.Stored(), lengths}, static_cast<int>(c.results.size()), attrs);
  for (Operand& part : parts) part = part.Transposed(x.order);
  return parts;
}

Operands SplitEvenly(const OpCall& c) {
  const int64_t axis = c.Int(0);
  const int64_t count = std::ssize(c.results);
  const Operand whole = LengthOf(c[1], axis);
  return SplitInto(c, c[1], axis,
                   whole.constant ? Indices(Dims(count, whole.constant.ToInt() / count))
                                  : Filled(Index(count), whole / Index(count)));
}

// One length may be -1, for what the others leave.
Operands SplitByLengths(const OpCall& c) {
  const int64_t axis = c.Int(2);
  Operand lengths = AsInt64(c[1]);
  if (!lengths.constant || std::ranges::count(c.Ints(1), -1) > 0) {
    const Operand rest = LengthOf(c[0], axis) - Reduced("ReduceSum", lengths, {0}, false) - 1;
    lengths = Where(IsBelow(lengths, 0), rest, lengths);
  }
  return SplitInto(c, c[0], axis, lengths);
}

Operand ColumnOf(const Operand& pairs, int column) {
  return Taken(AsInt64(pairs), 1, Index(column));
}

Operand PadWithValue(const OpCall& c) {
  return Padded(c[0], ColumnOf(c[1], 0), ColumnOf(c[1], 1), c.inputs.size() > 2 ? c[2] : Operand());
}

Operand PadWithMirror(const OpCall& c) {
  if (c.attr<std::string>("mode") == "REFLECT") {
    return Padded(c[0], ColumnOf(c[1], 0), ColumnOf(c[1], 1), {}, "reflect");
  }
  const Dims pairs = c.Ints(1);
  Operand x = c[0];
  for (int axis = 0; axis < x.rank(); ++axis) {
    const auto mirrored = [&](int64_t start, int64_t end) {
      return Reversed(Sliced(x, {axis}, Index(start), Index(end)), axis);
    };
    Operands parts = {x};
    if (pairs[2 * axis] > 0) parts.insert(parts.begin(), mirrored(0, pairs[2 * axis]));
    if (pairs[2 * axis + 1] > 0) parts.push_back(mirrored(-pairs[2 * axis + 1], INT64_MAX));
    x = Joined(parts, axis);
  }
  return x;
}

Operand Tile(const OpCall& c) {
  if (!c[1].constant) return Emit("Tile", {c[0], AsInt64(c[1])});
  const Dims& order = c[0].order;
  return Emit("Tile", {c[0].Stored(), Indices(Permuted(c.Ints(1), InverseOf(order)))})
      .Transposed(order);
}

Operand Roll(const OpCall& c) {
  const Dims axes = c.Ints(2);
  Operand x = c[0];
  for (size_t i = 0; i < axes.size(); ++i) {
    const Operand shift = ElementOf(Listed({c[1]}), static_cast<int64_t>(i));
    const Operand cut = Map("Mod", {shift * -1, AtLeast(LengthOf(x, axes[i]), 1)});
    x = Joined({Sliced(x, {axes[i]}, cut, Index(INT64_MAX)), Sliced(x, {axes[i]}, Index(0), cut)},
               axes[i]);
  }
  return x;
}

// A column of pairs for the axes of the blocks, as an amount for each axis of x.
Operand AroundBlocks(const OpCall& c, int column) {
  const auto others = c[0].rank() - 1 - c.Ints(1).size();
  return Listed({Index(0), ColumnOf(c[2], column), Indices(Dims(others, 0))});
}

// From [batch, (count, block)..., rest] to [block..., batch, count..., rest].
Dims BlocksFirst(int blocked) {
  Dims axes;
  for (int i = 0; i < blocked; ++i) axes.push_back(2 * i + 2);
  axes.push_back(0);
  for (int i = 0; i < blocked; ++i) axes.push_back(2 * i + 1);
  axes.push_back(2 * blocked + 1);
  return axes;
}

Operand CountAfter(const Operand& x, int axis) {
  return Emit("ReduceProd", {Listed({Index(1), LengthsOf(x, axis + 1)})}).WithShape({1});
}

Operand SpaceToBatch(const OpCall& c) {
  const Dims block = c.Ints(1);
  const auto blocked = static_cast<int>(block.size());
  const Operand x = Padded(c[0], AroundBlocks(c, 0), AroundBlocks(c, 1));
  Operands split = {LengthOf(x, 0)};
  Operands joined = {LengthOf(x, 0) * Index(Shape(block).NumElements())};
  for (int i = 0; i < blocked; ++i) {
    joined.push_back(LengthOf(x, i + 1) / Index(block[i]));
    split.insert(split.end(), {joined.back(), Index(block[i])});
  }
  split.push_back(CountAfter(c[0], blocked));
  joined.push_back(LengthsOf(c[0], blocked + 1));
  return ReshapedTo(ReshapedTo(x, Listed(split)).Transposed(BlocksFirst(blocked)), Listed(joined));
}

Operand BatchToSpace(const OpCall& c) {
  const Dims block = c.Ints(1);
  const auto blocked = static_cast<int>(block.size());
  const Operand batch = LengthOf(c[0], 0) / Index(Shape(block).NumElements());
  const Operand counts = LengthsOf(c[0], 1, blocked + 1);
  const Operand split = ReshapedTo(c[0], Listed({c[1], batch, counts, CountAfter(c[0], blocked)}));
  const Operand joined =
      ReshapedTo(split.Transposed(InverseOf(BlocksFirst(blocked))),
                 Listed({batch, counts * Indices(block), LengthsOf(c[0], blocked + 1)}));
  return Padded(joined, AroundBlocks(c, 0) * -1, AroundBlocks(c, 1) * -1);
}

// The shape of an array with no elements, which costs nothing to broadcast.
Operand BroadcastLengths(const OpCall& c) {
  const auto empty = [](const Operand& lengths) {
    return Filled(Listed({lengths, Index(0)}), Index(0));
  };
  return Sliced(LengthsOf(Emit("Add", {empty(c[0]), empty(c[1])})), {0}, Index(0), Index(-1));
}

// ONNX wants time and then the batch first, and ONNX Runtime leaves a row of length 0 unwritten.
Operand ReverseSequence(const OpCall& c) {
  const int rank = c[0].rank();
  Dims axes = {NormalizeAxis(c.attr("seq_dim"), rank), NormalizeAxis(c.attr("batch_dim"), rank)};
  for (const int64_t axis : AxesUpTo(rank)) {
    if (std::ranges::count(axes, axis) == 0) axes.push_back(axis);
  }
  const Operand lengths = Larger(AsInt64(c[1]), Smaller(LengthOf(c[0], axes[0]), Index(1)));
  return Emit("ReverseSequence", {c[0].Transposed(axes), lengths}).Transposed(InverseOf(axes));
}

Operand Band(const OpCall& c) {
  const Operand above =
      CountedTo(LengthOf(c[0], -1)) - Unsqueezed(CountedTo(LengthOf(c[0], -2)), 1);
  const auto within = [](const Operand& distance, const Operand& limit) {
    return Map("Or", {IsBelow(limit, 0), Map("LessOrEqual", {distance, AsInt64(limit)})});
  };
  return Where(Map("And", {within(above * -1, c[1]), within(above, c[2])}), c[0], Like(0, c[0]));
}

}  // namespace

CAPSTAN_EXPORT_RULES(Layout) {
  rules.AddAll("Shape ShapeN VariableShape", [](const OpCall& c) {
    Operands lengths;
    for (const Operand& x : c.inputs) lengths.push_back(LengthsOf(x));
    return lengths;
  });
  rules.Add("Size", [](const OpCall& c) { return Emit("Size", {c[0].Stored()}); });
  rules.Add("Rank", [](const OpCall& c) { return Emit("Size", {LengthsOf(c[0])}); });
  rules.Add("Reshape", ReshapeAsAsked);
  rules.Add("ExpandDims", [](const OpCall& c) { return Unsqueezed(c[0], c.Int(1)); });
  rules.Add("Squeeze", Squeeze);
  rules.Add("Transpose ConjugateTranspose", [](const OpCall& c) {
    Dims axes = c.Ints(1);
    for (int64_t& axis : axes) axis = NormalizeAxis(axis, static_cast<int>(axes.size()));
    return c[0].Transposed(axes);
  });
  rules.Add("ConcatV2", [](const OpCall& c) {
    return Joined({c.inputs.begin(), c.inputs.end() - 1}, c.Int(c.inputs.size() - 1));
  });
  rules.Add("Concat", [](const OpCall& c) {
    return Joined({c.inputs.begin() + 1, c.inputs.end()}, c.Int(0));
  });
  rules.Add("Pack", Stack);
  rules.AddAll("Unpack", Unstack);
  rules.AddAll("Split", SplitEvenly);
  rules.AddAll("SplitV", SplitByLengths);
  rules.Add("Pad PadV2", PadWithValue);
  rules.Add("MirrorPad", PadWithMirror);
  rules.Add("Tile", Tile);
  rules.Add("Roll", Roll);
  rules.Add("SpaceToBatchND", SpaceToBatch);
  rules.Add("BatchToSpaceND", BatchToSpace);
  rules.Add("Fill", [](const OpCall& c) { return Filled(c[0], c[1]); });
  rules.Add("BroadcastTo", [](const OpCall& c) { return Filled(c[1], c[0]); });
  rules.Add("BroadcastArgs", BroadcastLengths);
  rules.Add("Range", [](const OpCall& c) { return Emit("Range", c.inputs); });
  rules.Add("MatrixBandPart", Band);
  rules.Add("ReverseV2", [](const OpCall& c) {
    Operand x = c[0];
    for (const int64_t axis : c.Ints(1)) x = Reversed(x, axis);
    return x;
  });
  rules.Add("ReverseSequence", ReverseSequence);
}

}  // namespace capstan::onnx::exporter
