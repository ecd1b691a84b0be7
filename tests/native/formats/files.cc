#include "formats/files.h"

#include <google/protobuf/util/json_util.h>

namespace capstan::testing {

Json ReadJson(const std::string& path) {
  Json json;
  REQUIRE(google::protobuf::util::JsonStringToMessage(Contents(path), &json).ok());
  return json;
}

Tensor TensorOf(const Json& tensor) {
  Dims dims;
  for (const Json& dim : Items(At(tensor, "shape"))) {
    dims.push_back(static_cast<int64_t>(dim.number_value()));
  }
  Numbers numbers;
  std::vector<std::string> texts;
  for (const Json& value : Items(At(tensor, "values"))) {
    numbers.push_back(value.bool_value() ? 1 : value.number_value());
    texts.emplace_back();
    for (size_t i = 0; i < value.string_value().size(); i += 2) {
      texts.back() += static_cast<char>(std::stoi(value.string_value().substr(i, 2), nullptr, 16));
    }
  }
  const DType dtype = ParseDType(At(tensor, "dtype").string_value()).value_or(DType::kInvalid);
  return dtype == DType::kString ? Texts(texts).Reshaped(dims) : Make(dims, numbers, dtype);
}

}  // namespace capstan::testing
