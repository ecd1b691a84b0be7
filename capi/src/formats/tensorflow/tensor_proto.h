#pragma once

#include <cstddef>

#include "core/tensor.h"
#include "proto/tensor.pb.h"

// Dtypes, shapes, tensors and handle data, to and from their messages. Reading fails with
// kUnimplemented for a dtype that we lack, and kInvalidArgument for a malformed message.

namespace capstan {

// A TensorProto may leave out elements that repeat its last one, so a few bytes can describe a huge
// tensor. One budget serves one file, and bounds the memory that filling them in may take.
class FillBudget {
 public:
  static constexpr size_t kLimit = size_t{512} << 20;

  // Fails with kResourceExhausted once the limit is passed.
  void Spend(int64_t elements, size_t bytes_each);

 private:
  size_t left_ = kLimit;
};

inline bool IsRefType(proto::DataType dtype) { return dtype >= proto::DT_FLOAT_REF; }
// A ref type gives the type that it refers to.
DType FromProto(proto::DataType dtype);
inline proto::DataType ToProto(DType dtype) { return static_cast<proto::DataType>(dtype); }

Shape FromProto(const proto::TensorShapeProto& shape);
void ToProto(const Shape& shape, proto::TensorShapeProto* out);

// Resources and variants fail with kUnimplemented, except a scalar handle that refers to nothing.
Tensor FromProto(const proto::TensorProto& tensor, FillBudget& budget);
void ToProto(const Tensor& tensor, proto::TensorProto* out);

// Null if the message is unset or empty.
Ref<const HandleData> FromProto(const proto::HandleData& handle);
// Writes what `type` holds. A variant that holds one type is marked as a list.
void HandleDataToProto(const TensorType& type, proto::HandleData* out);

}  // namespace capstan
