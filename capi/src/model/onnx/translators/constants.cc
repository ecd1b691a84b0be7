#include "model/onnx/translators/constants.h"

#include "core/tstring.h"
#include "model/onnx/translator.h"

namespace capstan::onnx {

Tensor TextVector(const std::vector<std::string>& texts) {
  Tensor vector = Tensor::Allocate(DType::kString, {std::ssize(texts)});
  for (size_t i = 0; i < texts.size(); ++i) vector.data<TString>()[i] = texts[i];
  return vector;
}

namespace {

Value Constant(const NodeCall& n) {
  if (n.has_attr("value_int")) return Int(n.int_attr("value_int"), DType::kInt64);
  if (n.has_attr("value_ints")) return Ints(n.ints_attr("value_ints"), DType::kInt64);
  if (n.has_attr("value_float")) return Tensor::Of(n.float_attr("value_float"));
  if (n.has_attr("value_floats")) {
    const std::vector<float> values = n.floats_attr("value_floats");
    return Tensor::Copy(DType::kFloat32, {std::ssize(values)}, values.data());
  }
  if (n.has_attr("value_string")) return Tensor::OfString(n.text_attr("value_string"));
  if (n.has_attr("value_strings")) return TextVector(n.texts_attr("value_strings"));
  return n.tensor_attr("value");
}

}  // namespace

CAPSTAN_ONNX_FAMILY(Constants) {
  ops.Add(
      "Constant() value value_float value_floats value_int value_ints value_string value_strings",
      Constant);
  ops.Add("Identity(input)", [](const NodeCall& n) {
    Check(n.values().size() == 1, "the input is missing");
    return n.values()[0];
  });
}

}  // namespace capstan::onnx
