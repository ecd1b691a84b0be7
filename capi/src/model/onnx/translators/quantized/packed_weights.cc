// ONNX Runtime's ops on weights that are quantized in blocks, with several codes to a byte.

#include "model/onnx/translator.h"
#include "model/onnx/translators/arrays/extent.h"
#include "model/onnx/translators/quantized/codes.h"
#include "model/onnx/translators/text/operands.h"
#include "model/onnx/translators/text/products.h"

namespace capstan::onnx::quantized {
namespace {

int64_t BitsOfCodes(const NodeCall& n) {
  const int64_t bits = n.int_attr("bits", 4);
  Check(bits == 2 || bits == 4 || bits == 8, "bits must be 2, 4 or 8, got {}", bits);
  return bits;
}

Tensor MiddleCode(int64_t bits) { return Scalar(1 << (bits - 1), DType::kFloat32); }

// The codes in the bytes along the last axis, lowest bits first, as floats.
Tensor CodesInBytes(const Tensor& bytes, int64_t bits) {
  Check(bytes.dtype() == DType::kUInt8 && Value(bytes).rank() > 0,
        "packed codes must be uint8 with an axis, got {}", bytes);
  if (bits == 8) return Cast(bytes, DType::kFloat32);
  const int64_t per_byte = 8 / bits;
  const Tensor table = Tensor::Allocate(DType::kFloat32, {256, per_byte});
  for (int64_t i = 0; i < table.size(); ++i) {
    table.data<float>()[i] =
        static_cast<float>((i / per_byte >> i % per_byte * bits) % (1 << bits));
  }
  Extents shape = ExtentsOf(bytes);
  shape.back() = shape.back() * per_byte;
  return ReshapedTo(Call<"GatherV2">({Literal(table), Cast(bytes, DType::kInt32), Int(0)}), shape);
}

// The first `count` along the last axis, without what fills up the last byte or block.
Tensor WithoutFiller(const Tensor& x, const Extent& count) {
  if (count.is_known() && count.Is(x.dim(-1))) return x;
  Extents sizes(x.rank(), -1);
  sizes.back() = count;
  return Call<"Slice">({x, Ints(Dims(x.rank(), 0), DType::kInt64), Packed(sizes)});
}

// `x` in that shape, whatever its own is.
Tensor ArrangedAs(const Tensor& x, const Shape& shape, std::string_view name) {
  Check(DimsAgree(x.size(), shape.NumElements()),
        "K, N, bits and block_size need {} to be {}, got {}", name, shape, x.shape());
  return Reshape(x, shape.dims());
}

// [N, K], in float32.
Tensor UnpackedMatrix(const NodeCall& n) {
  const int64_t bits = BitsOfCodes(n);
  const int64_t rows = n.int_attr("N");
  const int64_t depth = n.int_attr("K");
  const int64_t block = n.int_attr("block_size");
  Check(rows > 0 && depth > 0, "K and N must be positive, got {} and {}", depth, rows);
  Check(block > 0 && block % 8 == 0, "block_size must be a positive multiple of 8, got {}", block);
  const int64_t blocks = (depth - 1) / block + 1;
  const Tensor codes =
      CodesInBytes(ArrangedAs(n.input(1), {rows, blocks, block / 8 * bits}, "B"), bits);
  const Tensor scale = ArrangedAs(InFloats(n.value(2)).tensor(), {rows, blocks}, "scales");
  Tensor zero = MiddleCode(bits);
  if (n.has(3) && n.value(3).dtype() == DType::kUInt8) {
    const Shape packed = {rows, CeilDivide(blocks, 8 / bits)};
    zero = WithoutFiller(CodesInBytes(ArrangedAs(n.input(3), packed, "zero_points"), bits), blocks);
  } else if (n.has(3)) {
    zero = ArrangedAs(InFloats(n.value(3)).tensor(), {rows, blocks}, "zero_points");
  }
  const auto matrix = [&](const Tensor& x) { return WithoutFiller(Reshape(x, {rows, -1}), depth); };
  if (!n.has(4)) {
    return matrix((codes - (zero.rank() == 0 ? zero : WithAxis(zero, 2))) * WithAxis(scale, 2));
  }
  // Each column names the block whose parameters it has.
  const Tensor owners = WithoutFiller(WithShape(n.input(4), Shape::OfRank(1)), depth);
  const auto by_column = [&](const Tensor& x) { return Call<"GatherV2">({x, owners, Int(1)}); };
  return (matrix(codes) - (zero.rank() == 0 ? zero : by_column(zero))) * by_column(scale);
}

Tensor MatMulNBits(const NodeCall& n) {
  const Value& a = n.value(0);
  Check(kFloating.Contains(a.dtype()), "A must be floating, got {}", a.dtype());
  Tensor y = MatrixProduct(InFloats(a), Value(UnpackedMatrix(n)).Transposed({1, 0}));
  if (n.has(5)) y = y + Cast(ShapedInput(n, 5, "bias", {n.int_attr("N")}), DType::kFloat32);
  return Cast(y, a.dtype());
}

Value GatherBlockQuantized(const NodeCall& n) {
  const Value& data = n.value(0);
  const bool is_packed = data.element_type() == ElementType::kUInt8;
  Check(is_packed || BitsOf(data.element_type()) == 4, "data must be int4, uint4 or uint8, got {}",
        data.element_type());
  const int rank = data.rank();
  const int gathered = NormalizeAxis(n.int_attr("gather_axis", 0), rank);
  const int blocked = NormalizeAxis(n.int_attr("quantize_axis", 1), rank);
  Check(!is_packed || (gathered == 0 && blocked == rank - 1 && rank > 1),
        "uint8 data is gathered along its first axis, and quantized along its last");
  const Tensor given = Cast(n.input(1), DType::kInt64);
  const Tensor indices = Select(Call<"Less">({given, Int(0, DType::kInt64)}),
                                given + Extent::Of(data, gathered).tensor(), given);
  const auto chosen = [&](const Tensor& x) {
    return Call<"GatherV2">({x, indices, Int(gathered)});
  };

  // Only the rows that are chosen are unpacked, unless the choice cuts through the blocks.
  const bool chooses_first = gathered != blocked;
  const auto part = [&](size_t i) {
    const Value& x = n.value(i);
    Check(x.rank() == rank && (!chooses_first || DimsAgree(x.dim(gathered), data.dim(gathered))),
          "scales or zero points of {} do not fit data of {}", x.shape(), data.shape());
    return chooses_first ? chosen(x.tensor()) : x.tensor();
  };
  const int64_t bits = BitsOfCodes(n);
  const Tensor codes = is_packed ? CodesInBytes(part(0), bits) : part(0);
  const Tensor scale = part(2);
  const int64_t axis = blocked <= gathered ? blocked : blocked - rank;
  const auto spread = [&](const Tensor& x) {
    return PerBlock(x, codes, axis, n.int_attr("block_size", 128));
  };
  Tensor zero = is_packed ? MiddleCode(bits) : Tensor();
  if (n.has(3)) {
    zero = spread(is_packed ? WithoutFiller(CodesInBytes(part(3), bits), Extent::Of(scale, -1))
                            : part(3));
  }
  const Tensor y = Dequantized(codes, spread(scale), zero).tensor();
  return Cast(chooses_first ? y : chosen(y), scale.dtype());
}

}  // namespace

CAPSTAN_ONNX_FAMILY(QuantizedPackedWeights) {
  // accuracy_level is the least precision that is allowed, and float32 is above every level.
  ops.Add(
      "com.microsoft.MatMulNBits(A, B, scales, zero_points, g_idx, bias) K N accuracy_level bits "
      "block_size",
      MatMulNBits);
  ops.Add(
      "com.microsoft.GatherBlockQuantized(data, indices, scales, zero_points) bits block_size "
      "gather_axis quantize_axis",
      GatherBlockQuantized);
}

}  // namespace capstan::onnx::quantized
