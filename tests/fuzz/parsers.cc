// Each target gives its input to the ops that parse one format, under several settings.

#include "parsers.h"

#include "core/tstring.h"
#include "runtime/call.h"
#include "runtime/context.h"
#include "targets.h"

namespace capstan::fuzz {
namespace {

using Texts = std::vector<std::string>;
using Types = std::vector<DType>;
using Shapes = std::vector<Shape>;

Tensor Vector(const std::vector<std::string_view>& texts) {
  Tensor tensor = Tensor::Allocate(DType::kString, {std::ssize(texts)});
  std::ranges::copy(texts, tensor.data<TString>());
  return tensor;
}

// A refusal under one setting must not spare the others.
void Try(std::string_view op, const Tensors& inputs, const Attrs& attrs = {}) {
  try {
    CallAll(GetOp(op), inputs, attrs);
  } catch (const Error& error) {
    ExpectRefusal(static_cast<int>(error.code()), error.what());
  }
}

}  // namespace

// The keys are those of the conformance cases, whose examples are the seeds.
void ParseExamples(std::string_view input) {
  const Tensor batch = Vector({input, "", input});
  const Tensor none = Vector({});
  for (const auto& [letter, dtype] :
       {std::pair("f", DType::kFloat32), {"i", DType::kInt64}, {"s", DType::kString}}) {
    const auto key = [letter = letter](const char* kind) {
      return Vector({letter + std::string(kind)});
    };
    const Types values = {dtype};
    const Types splits = {DType::kInt32};
    for (const auto& [kind, shape] : {std::pair("4", Shape{2, 2}), {"p", {kUnknownDim, 2}}}) {
      Try("ParseExampleV2",
          {batch, none, key("v"), key(kind), key("r"),
           Tensor::Zeros(dtype, shape.IsFullyKnown() ? shape : Shape())},
          {{"num_sparse", 1},
           {"sparse_types", values},
           {"ragged_value_types", values},
           {"ragged_split_types", splits},
           {"dense_shapes", Shapes{shape}}});
    }
    Try("ParseSequenceExampleV2",
        {batch, none, key("v"), none, none, key("v"), key("4"), key("r"), Tensor::Of(true)},
        {{"Ncontext_sparse", 1},
         {"context_sparse_types", values},
         {"Nfeature_list_sparse", 1},
         {"Nfeature_list_dense", 1},
         {"feature_list_sparse_types", values},
         {"feature_list_dense_types", values},
         {"feature_list_dense_shapes", Shapes{{2, 2}}},
         {"feature_list_ragged_value_types", values},
         {"feature_list_ragged_split_types", splits}});
  }
}

void ParseJson(std::string_view input) { Try("DecodeJSONExample", {Vector({input})}); }

void ParseCsv(std::string_view input) {
  for (const char* delimiter : {",", ";", "\t", "\""}) {
    for (const Dims& columns : {Dims(), Dims{0, 2}}) {
      for (const DType dtype : {DType::kString, DType::kFloat32, DType::kInt64}) {
        const Tensor fallback = Tensor::Zeros(dtype, Shape());
        Try("DecodeCSV", {Vector({input}), fallback, fallback},
            {{"field_delim", delimiter}, {"select_cols", columns}});
      }
    }
  }
}

// The input is a TensorProto in either form, or else a set of descriptors.
void ParseProto(std::string_view input) {
  for (const DType dtype : kAnyDType.Members()) {
    Try("ParseTensor", {Tensor::OfString(input)}, {{"out_type", dtype}});
  }
  const Tensor ones = Ints({1}, DType::kInt64);
  const Tensor sparse = Call<"SerializeSparse">({Reshape(ones, {1, 1}), ones, ones + 1});
  for (int part = 0; part < 3; ++part) {
    const Tensor batch = Call<"Pack">({sparse, sparse});
    batch.data<TString>()[part] = input;
    Try("DeserializeSparse", {batch}, {{"dtype", DType::kInt64}});
  }
  for (const Attr& setting :
       {Attr{"sanitize", false}, Attr{"sanitize", true}, Attr{"message_format", "text"},
        Attr{"descriptor_source", "bytes://" + std::string(input)}}) {
    Try("DecodeProtoV2", {Vector({input, ""})},
        {setting,
         {"message_type", "tensorflow.TensorProto"},
         {"field_names", Texts{"dtype", "string_val", "float_val", "double_val"}},
         {"output_types", Types{DType::kInt32, DType::kString, DType::kFloat32, DType::kFloat64}}});
  }
  Context::Default().caches.Clear();
}

void ParseEncoded(std::string_view input) {
  const Tensor text = Vector({input});
  Try("DecodeBase64", {text});
  for (const char* kind : {"ZLIB", "GZIP"})
    Try("DecodeCompressed", {text}, {{"compression_type", kind}});
  for (const char* encoding : {"UTF-8", "UTF-16", "UTF-32", "KOI8-R"}) {
    Try("UnicodeTranscode", {text},
        {{"input_encoding", encoding}, {"output_encoding", "UTF-16-BE"}});
  }
  for (const char* op : {"StringLower", "StringUpper"}) Try(op, {text}, {{"encoding", "utf-8"}});
  Try("DecodePaddedRaw", {text, Int(8)}, {{"out_type", DType::kInt32}, {"little_endian", false}});
}

}  // namespace capstan::fuzz
