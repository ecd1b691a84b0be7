#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/tensor.h"

// An ONNX file's contents. Each `rest` holds, still encoded, the fields that only need to be saved
// again, such as metadata. Copies share their tensors.

namespace capstan::onnx {

inline constexpr int64_t kNewestOpset = 26;

// The values are TensorProto.DataType's.
enum class ElementType : int32_t {
  kUndefined = 0,
  kFloat32 = 1,
  kUInt8 = 2,
  kInt8 = 3,
  kUInt16 = 4,
  kInt16 = 5,
  kInt32 = 6,
  kInt64 = 7,
  kString = 8,
  kBool = 9,
  kFloat16 = 10,
  kFloat64 = 11,
  kUInt32 = 12,
  kUInt64 = 13,
  kComplex64 = 14,
  kComplex128 = 15,
  kBFloat16 = 16,
  kFloat8E4M3FN = 17,
  kFloat8E4M3FNUZ = 18,
  kFloat8E5M2 = 19,
  kFloat8E5M2FNUZ = 20,
  kUInt4 = 21,
  kInt4 = 22,
  kFloat4E2M1 = 23,
  kFloat8E8M0 = 24,
  kUInt2 = 25,
  kInt2 = 26,
};

std::string ToString(ElementType type);
// kInvalid for the narrow types, which have no dtype.
DType FindDType(ElementType type);
// These two fail with kUnimplemented, naming the type.
DType DTypeOf(ElementType type);
ElementType ElementTypeOf(DType dtype);
// Of one element. It is 0 for strings, and for a number that is no type's.
int BitsOf(ElementType type);

struct StoredTensor {
  static StoredTensor Of(std::string name, const Tensor& value);

  std::string name;
  ElementType type = ElementType::kUndefined;
  Dims dims = {};
  // The data, or a variable that holds it. For a narrow type, a vector of the packed bytes.
  Tensor value = {};
  std::string rest = {};
};

struct ValueInfo {
  std::string name;
  ElementType type = ElementType::kUndefined;  // Undefined unless it is a tensor.
  Shape shape = Shape::Unknown();
  std::vector<std::string> dim_names = {};  // None, or one for each dimension, which may be empty.
  std::string stated_type = {};             // The type as it was read. It is written if it is set.
  std::string rest = {};
};

struct Graph;

// A single value is a list of one.
struct Attribute {
  // The values are AttributeProto.AttributeType's. Those of any other kind are in `rest`.
  enum class Kind : int32_t {
    kUndefined = 0,
    kFloat = 1,
    kInt = 2,
    kText = 3,
    kTensor = 4,
    kGraph = 5,
    kFloats = 6,
    kInts = 7,
    kTexts = 8,
    kTensors = 9,
    kGraphs = 10,
  };

  std::string name;
  Kind kind = Kind::kUndefined;
  Dims ints = {};
  std::vector<float> floats = {};
  std::vector<std::string> texts = {};
  std::vector<StoredTensor> tensors = {};
  std::vector<Graph> graphs;
  std::string reference = {};  // In a function: the caller's attribute that gives the value.
  std::string rest = {};
};

struct Node {
  std::string op;
  std::vector<std::string> inputs = {};  // An empty name is an optional one that is left out.
  std::vector<std::string> outputs = {};
  std::vector<Attribute> attributes = {};
  std::string name = {};
  std::string domain = {};  // Empty for ONNX's own.
  std::string overload = {};
  std::string rest = {};
};

struct Graph {
  std::string name;
  std::vector<Node> nodes = {};
  std::vector<StoredTensor> initializers = {};
  std::vector<ValueInfo> inputs = {};
  std::vector<ValueInfo> outputs = {};
  std::vector<ValueInfo> inner_values = {};
  std::string rest = {};
};

// Versions by domain.
using Opsets = std::map<std::string, int64_t>;

struct LocalFunction {
  std::string domain;
  std::string overload;
  Graph body;  // It has the function's name. Its inputs and outputs have only names.
  std::vector<Attribute> defaults;
  Opsets opsets;
  std::string rest;
};

struct Document {
  int64_t ir_version = 0;
  Opsets opsets;
  Graph graph;
  std::vector<LocalFunction> functions;
  std::string rest;
};

// Visits the graph, and then those in its nodes' attributes, at any depth.
void ForEachGraph(Graph& graph, const std::function<void(Graph&)>& visit);
void ForEachGraph(const Graph& graph, const std::function<void(const Graph&)>& visit);

}  // namespace capstan::onnx
