#include "abi/tensorflow/eager/devices.h"
#include "abi/tensors.h"
#include "runtime/execute.h"
#include "tensorflow/c/eager/c_api.h"

using namespace capstan;
using namespace capstan::abi;

namespace {

constexpr char kHandleName[] = "the tensor handle";

// Gives -1 on failure, where Guard would give 0.
template <typename Query>
int64_t SizeQuery(TFE_TensorHandle* handle, TF_Status* status, const Query& query) {
  int64_t size = -1;
  Guard(status, [&] { size = query(RequireTensor(handle, kHandleName)); });
  return size;
}

}  // namespace

TFE_TensorHandle* TFE_NewTensorHandle(const TF_Tensor* t, TF_Status* status) {
  // Under a new id, so that no gradient flows through TFE_TensorHandleResolve and back.
  return Guard(status, [&] { return ToHandle(Require(t, "the tensor").tensor.Alias()); });
}

TF_Tensor* TFE_TensorHandleResolve(TFE_TensorHandle* h, TF_Status* status) {
  return Guard(status, [&] {
    const Tensor& tensor = RequireTensor(h, kHandleName);
    RequireData(tensor);
    return ToTfTensor(tensor);
  });
}

TFE_TensorHandle* TFE_TensorHandleCopySharingTensor(TFE_TensorHandle* h, TF_Status* status) {
  return Guard(status, [&] { return ToHandle(RequireTensor(h, kHandleName)); });
}

TFE_TensorHandle* TFE_TensorHandleCopyToDevice(TFE_TensorHandle* h, TFE_Context*,
                                               const char* device_name, TF_Status* status) {
  return Guard(status, [&] {
    RequireCpu(device_name);
    return ToHandle(RequireTensor(h, kHandleName));
  });
}

void TFE_DeleteTensorHandle(TFE_TensorHandle* h) {
  Tensor::Adopt(reinterpret_cast<TensorHeader*>(h));
}

TF_DataType TFE_TensorHandleDataType(TFE_TensorHandle* h) {
  return static_cast<TF_DataType>(h != nullptr ? Borrow(h).dtype() : DType::kInvalid);
}

int TFE_TensorHandleNumDims(TFE_TensorHandle* h, TF_Status* status) {
  return static_cast<int>(SizeQuery(h, status, [](const Tensor& tensor) { return tensor.rank(); }));
}

int64_t TFE_TensorHandleNumElements(TFE_TensorHandle* h, TF_Status* status) {
  return SizeQuery(h, status, [](const Tensor& tensor) { return tensor.size(); });
}

int64_t TFE_TensorHandleDim(TFE_TensorHandle* h, int dim_index, TF_Status* status) {
  return SizeQuery(h, status, [&](const Tensor& tensor) {
    Check(dim_index >= 0 && (dim_index < tensor.rank() || !tensor.shape().has_rank()),
          "{} has no dimension {}", tensor, dim_index);
    return tensor.dim(dim_index);
  });
}

const char* TFE_TensorHandleDeviceName(TFE_TensorHandle* h, TF_Status* status) {
  return Guard(status, [&] {
    RequireTensor(h, kHandleName);
    return kDeviceName;
  });
}

const char* TFE_TensorHandleBackingDeviceName(TFE_TensorHandle* h, TF_Status* status) {
  return TFE_TensorHandleDeviceName(h, status);
}
