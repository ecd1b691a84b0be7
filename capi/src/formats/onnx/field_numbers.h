#pragma once

#include <cstdint>

// The fields of ONNX's messages that we read or write. Lists have plural names.

namespace capstan::onnx {

struct ModelField {
  enum : uint32_t { kIrVersion = 1, kProducer = 2, kGraph = 7, kOpsets = 8, kFunctions = 25 };
};

struct OpsetField {
  enum : uint32_t { kDomain = 1, kVersion = 2 };
};

struct FunctionField {
  enum : uint32_t {
    kName = 1,
    kInputs = 4,
    kOutputs = 5,
    kNodes = 7,
    kOpsets = 9,
    kDomain = 10,
    kDefaults = 11,
    kOverload = 13,
  };
};

struct GraphField {
  enum : uint32_t {
    kNodes = 1,
    kName = 2,
    kInitializers = 5,
    kInputs = 11,
    kOutputs = 12,
    kInnerValues = 13,
    kSparseInitializers = 15,
  };
};

struct NodeField {
  enum : uint32_t {
    kInputs = 1,
    kOutputs = 2,
    kName = 3,
    kOp = 4,
    kAttributes = 5,
    kDomain = 7,
    kOverload = 8,
  };
};

struct AttributeField {
  enum : uint32_t {
    kName = 1,
    kFloat = 2,
    kInt = 3,
    kText = 4,
    kTensor = 5,
    kGraph = 6,
    kFloats = 7,
    kInts = 8,
    kTexts = 9,
    kTensors = 10,
    kGraphs = 11,
    kKind = 20,
    kReference = 21,
    kSparseTensor = 22,
  };
};

struct TensorField {
  enum : uint32_t {
    kDims = 1,
    kType = 2,
    kSegment = 3,
    kFloats = 4,
    kInt32s = 5,
    kTexts = 6,
    kInt64s = 7,
    kName = 8,
    kRaw = 9,
    kDoubles = 10,
    kUInt64s = 11,
    kExternalEntries = 13,
    kIsExternal = 14,
  };
};

struct SparseField {
  enum : uint32_t { kValues = 1, kIndices = 2, kDims = 3 };
};

struct EntryField {
  enum : uint32_t { kKey = 1, kValue = 2 };
};

struct ValueInfoField {
  enum : uint32_t { kName = 1, kType = 2 };
};

// Of TypeProto, its Tensor, that one's shape, and a dimension.
struct TypeField {
  enum : uint32_t { kTensor = 1, kElement = 1, kShape = 2, kDims = 1, kLength = 1, kDimName = 2 };
};

}  // namespace capstan::onnx
