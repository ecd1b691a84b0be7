#pragma once

#include <google/protobuf/struct.pb.h>

#include <string>
#include <vector>

#include "support/catch.h"
#include "support/files.h"
#include "support/programs.h"
#include "support/tensors.h"

namespace capstan::testing {

// The corpus's expected.json files, by way of the JSON parser that protobuf has.
using Json = google::protobuf::Value;
Json ReadJson(const std::string& path);
inline const Json& At(const Json& object, std::string_view key) {
  return object.struct_value().fields().at(std::string(key));
}
inline const auto& Items(const Json& array) { return array.list_value().values(); }
Tensor TensorOf(const Json& tensor);

}  // namespace capstan::testing
