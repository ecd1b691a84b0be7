#pragma once

#include "runtime/table/attr.h"
#include "tensorflow/c/c_api.h"

// The arguments of the eager and the graph API's attr setters, checked and copied.

namespace capstan::abi {

AttrValue StringAttr(const void* value, size_t length);
AttrValue StringListAttr(const void* const* values, const size_t* lengths, int count);
AttrValue IntListAttr(const int64_t* values, int count);
AttrValue FloatListAttr(const float* values, int count);
AttrValue BoolListAttr(const unsigned char* values, int count);
AttrValue TypeListAttr(const TF_DataType* values, int count);
AttrValue ShapeListAttr(const int64_t* const* dims, const int* num_dims, int count);
AttrValue FunctionNameAttr(const char* name, size_t length);
// From a serialized AttrValue.
AttrValue ParseAttr(const void* proto, size_t length);
Tensor TensorOfAttr(const TF_Tensor* tensor);

// For a list, that of its items.
TF_AttrType ToAttrType(AttrKind kind);

}  // namespace capstan::abi
