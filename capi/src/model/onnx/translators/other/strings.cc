// The ops on text, and on the bytes of an image file.

#include "core/tstring.h"
#include "model/onnx/translator.h"
#include "model/onnx/translators/arrays/stored_axes.h"

namespace capstan::onnx {
namespace {

Value ConcatenateStrings(const NodeCall& n) {
  Check(n.value(0).dtype() == DType::kString, "X must hold strings, got {}", n.value(0).dtype());
  const Aligned x({n.value(0), n.value(1)});
  return x.Result(Call<"Add">(x.tensors));
}

Value MatchWholeStrings(const NodeCall& n) {
  const Value& x = n.value(0);
  return x.WithStored(
      Call<"StaticRegexFullMatch">({x.stored()}, {{"pattern", n.text_attr("pattern")}}));
}

Tensors SplitStrings(const NodeCall& n) {
  const std::string delimiter = n.text_attr("delimiter", "");
  const Tensor x = n.input(0);
  Tensor texts = Reshape(x, {-1});
  if (delimiter.empty()) texts = Call<"StringStrip">({texts});
  const Tensors split = CallAll<"StringSplitV2">({texts, Literal(Tensor::OfString(delimiter))},
                                                 {{"maxsplit", n.int_attr("maxsplit", -1)}});
  const Tensor blank = BlankElement(DType::kString);
  const auto table_of = [&](const Tensor& values, const Tensor& otherwise) {
    return Call<"SparseToDense">({split[0], split[2], values, otherwise});
  };
  const Tensor parts = table_of(split[1], blank);
  // An empty text has no parts, and whitespace separates no empty ones.
  const Tensor is_part =
      delimiter.empty()
          ? Call<"NotEqual">({parts, blank})
          : Call<"LogicalAnd">({table_of(Scalar(1, DType::kBool), Scalar(0, DType::kBool)),
                                Reshape(Call<"NotEqual">({texts, blank}), {-1, 1})});
  const Tensor counts = Sum(Cast(is_part, DType::kInt64), Int(1));
  const Extent widest = Extent(Call<"Max">({counts, Int(0)})).AtLeast(0);
  Extents shape = ExtentsOf(x);
  shape.push_back(widest);
  return {ReshapedTo(Call<"GatherV2">({parts, PositionsUpTo(widest), Int(1)}), shape),
          ReshapeLike(counts, x)};
}

Tensor StringOfBytes(const Tensor& bytes) {
  Check(bytes.dtype() == DType::kUInt8 && Value(bytes).rank() == 1,
        "encoded_stream must be a vector of uint8, got {}", bytes);
  const Tensor characters = Tensor::Allocate(DType::kString, {256});
  for (int code = 0; code < 256; ++code) {
    characters.data<TString>()[code] = std::string(1, static_cast<char>(code));
  }
  const Tensor each = Call<"GatherV2">({Literal(characters), Cast(bytes, DType::kInt32), Int(0)});
  return Call<"ReduceJoin">({each, Int(0)});
}

Tensor DecodeImageFile(const NodeCall& n) {
  const std::string format = n.choice_attr("pixel_format", {"RGB", "BGR", "Grayscale"});
  const Tensor file = StringOfBytes(n.input(0));
  // DecodeImage has only the inexact method for JPEG. DecodeJpeg takes all but BMP, for which a
  // trace fails, and the model is then run op by op.
  const bool is_bmp = file.has_data() && file.ToStringView().starts_with("BM");
  const Tensor rgb =
      is_bmp ? Call<"DecodeBmp">({file}, {{"channels", 3}})
             : Call<"DecodeJpeg">({file}, {{"channels", 3}, {"dct_method", "INTEGER_ACCURATE"}});
  if (format != "Grayscale") return format == "RGB" ? rgb : Call<"ReverseV2">({rgb, Ints({2})});
  // The luma of BT.601, in thousandths.
  const Tensor luma = Sum(Cast(rgb, DType::kInt32) * Ints({299, 587, 114}), Int(2), true);
  return Cast(Call<"FloorDiv">({luma + 500, Int(1000)}), DType::kUInt8);
}

}  // namespace

CAPSTAN_ONNX_FAMILY(Strings) {
  ops.Add("StringConcat(X, Y)", ConcatenateStrings);
  ops.Add("RegexFullMatch(X) pattern", MatchWholeStrings);
  ops.Add("StringSplit(X) delimiter maxsplit", SplitStrings);
  ops.Add("ImageDecoder(encoded_stream) pixel_format", DecodeImageFile);
}

}  // namespace capstan::onnx
