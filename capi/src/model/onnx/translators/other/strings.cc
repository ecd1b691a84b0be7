// The ops on text, and on the bytes of an image file.

#include "model/onnx/translator.h"
#include "model/onnx/translators/arrays/stored_axes.h"
#include "model/onnx/translators/constants.h"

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

Tensor NormalizeStrings(const NodeCall& n) {
  const Value& x = n.value(0);
  Check(x.rank() == 1 || (x.rank() == 2 && DimsAgree(x.dim(0), 1)),
        "X must be a vector or one row, got {}", x.shape());
  const std::string locale = n.text_attr("locale", "");
  if (locale.starts_with("tr") || locale.starts_with("az") || locale.starts_with("lt")) {
    Fail(Code::kUnimplemented, "the locale '{}' has its own rules of case", locale);
  }
  const Attrs utf8 = {{"encoding", "utf-8"}};
  const auto compared = [&](const Tensor& texts) {
    return n.flag("is_case_sensitive") ? texts : Call<"StringLower">({texts}, utf8);
  };
  const Tensor words = Reshape(x.tensor(), {-1});
  const Tensor stopwords = Literal(TextVector(n.texts_attr("stopwords")));
  const Tensor kept = CallAll<"ListDiff">({compared(words), compared(stopwords)})[1];
  Tensor y = Call<"GatherV2">({words, kept, Int(0)});
  const std::string change = n.choice_attr("case_change_action", {"NONE", "LOWER", "UPPER"});
  if (change == "LOWER") y = Call<"StringLower">({y}, utf8);
  if (change == "UPPER") y = Call<"StringUpper">({y}, utf8);
  // If nothing is left, the result is one empty string.
  const Extent count = Extent::Of(y, 0).AtLeast(1);
  y = Call<"ConcatV2">({y, Literal(TextVector({""})), Int(0)});
  y = Call<"GatherV2">({y, PositionsUpTo(count), Int(0)});
  return x.rank() == 1 ? y : Call<"ExpandDims">({y, Int(0)});
}

Tensor StringOfBytes(const Tensor& bytes) {
  Check(bytes.dtype() == DType::kUInt8 && Value(bytes).rank() == 1,
        "encoded_stream must be a vector of uint8, got {}", bytes);
  std::vector<std::string> characters(256);
  for (int code = 0; code < 256; ++code) characters[code] = static_cast<char>(code);
  const Tensor each =
      Call<"GatherV2">({Literal(TextVector(characters)), Cast(bytes, DType::kInt32), Int(0)});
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
  ops.Add("StringNormalizer(X) case_change_action is_case_sensitive locale stopwords",
          NormalizeStrings);
  ops.Add("ImageDecoder(encoded_stream) pixel_format", DecodeImageFile);
}

}  // namespace capstan::onnx
