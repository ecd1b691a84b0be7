#include "model/onnx/translators/text/operands.h"

#include "cpu/elementwise/convert.h"

namespace capstan::onnx {

Tensor ShapedInput(const NodeCall& n, size_t input, std::string_view name, const Shape& shape,
                   bool required) {
  if (!required && !n.has(input)) return {};
  const Tensor x = n.input(input);
  Check(x.shape().IsCompatibleWith(shape), "{} must have the shape {}, got {}", name, shape, x);
  return WithShape(x, shape);
}

void CheckBroadcastsTo(const Shape& from, const Shape& to, std::string_view name) {
  const std::optional<Shape> joint = Broadcast(from, to);
  Check(joint && joint->IsCompatibleWith(to), "{} is {}, which does not broadcast to {}", name,
        from, to);
}

Tensor CheckedLengths(const Tensor& lengths, const Tensor& most, std::string_view name) {
  Check(kIndex.Contains(lengths.dtype()), "{} must be int32 or int64, got {}", name, lengths);
  const std::optional<Dims> known = KnownInts(lengths);
  const std::optional<Dims> limit = KnownInts(most);
  // An Assert has no result to keep it alive, and a look-up fails as well.
  if (!known || !limit) return Call<"GatherV2">({PositionsBelow(most + Int(1)), lengths, Int(0)});
  for (const int64_t length : *known) {
    Check(length >= 0 && length <= (*limit)[0], "{} must be from 0 to {}, got {}", name,
          (*limit)[0], length);
  }
  return Cast(lengths, DType::kInt32);
}

void RequireDefault(bool is_default, std::string_view attribute) {
  if (is_default) return;
  Fail(Code::kUnimplemented, "the attribute '{}' is supported only with its default value",
       attribute);
}

bool KeepsLastAxes(const Value& x, int count) {
  for (int axis = x.rank() - count; axis < x.rank(); ++axis) {
    if (x.StoredAxis(axis) != axis) return false;
  }
  return true;
}

Tensor WithShape(const Tensor& x, const Shape& shape) {
  return shape.Covers(x.shape()) ? x : Call<"EnsureShape">({x}, {{"shape", shape}});
}

Tensor ReshapeToLengths(const Tensor& x, const Tensors& lengths) {
  return Call<"Reshape">({x, Call<"Pack">(lengths)});
}

Tensors SplitAlong(const Tensor& x, int axis, const Dims& lengths) {
  return CallAll<"SplitV">({x, Ints(lengths, DType::kInt64), Int(axis)},
                           {{"num_split", static_cast<int64_t>(lengths.size())}});
}

Tensor JoinAlong(Tensors parts, int axis) {
  if (parts.size() == 1) return parts[0];
  parts.push_back(Int(axis));
  return Call<"ConcatV2">(parts);
}

Tensor PositionsBelow(const Tensor& count) { return Call<"Range">({Int(0), count, Int(1)}); }

Tensor InFullPrecision(const Tensor& x) {
  if (!x) return x;
  Check(kFloating.Contains(x.dtype()), "a floating-point input is needed, got {}", x);
  return Cast(x, cpu::WideTypeOf(x.dtype()));
}

}  // namespace capstan::onnx
