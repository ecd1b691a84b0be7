// The functions of capstan/tensor.h that make, read and free tensors and variables.

#include <algorithm>
#include <cstring>

#include "abi/boundary.h"
#include "abi/frames.h"
#include "capstan/tensor.h"
#include "core/tstring.h"
#include "runtime/call.h"
#include "runtime/execute.h"
#include "runtime/format.h"
#include "runtime/number.h"
#include "runtime/variable.h"

using namespace capstan;
using namespace capstan::abi;

namespace {

Shape ConcreteShape(const int64_t* dims, int num_dims) {
  const auto items = RequireArray(dims, num_dims, "dims");
  Check(num_dims <= kMaxRank, "rank {} is above the limit of {}", num_dims, kMaxRank);
  Shape shape(Dims(items.begin(), items.end()));
  Check(shape.IsFullyKnown(), "shape {} has a negative dimension", shape.dims());
  return shape;
}

void CheckByteCount(DType dtype, const Shape& shape, const void* data, size_t num_bytes) {
  Check(kPlain.Contains(dtype), "elements of {} cannot be copied as bytes", dtype);
  const auto element = static_cast<int64_t>(SizeOf(dtype));
  Check(std::cmp_equal(CheckedMultiply(shape.NumElements(), element), num_bytes),
        "{}{} has {} elements, but the data has {} ({} bytes)", dtype, shape, shape.NumElements(),
        num_bytes / element, num_bytes);
  Check(data != nullptr || num_bytes == 0, "data is NULL");
}

TFE_TensorHandle* MadeIn(const Capstan_Frame* frame, Tensor tensor) {
  if (const Ref<Tracer>& trace = FrameOf(frame).trace) trace->Adopt(tensor);
  return ToHandle(std::move(tensor));
}

int CopyShape(const Shape& shape, int64_t* dims, int max_dims) {
  const int count = std::min(shape.rank(), max_dims);
  if (dims != nullptr && count > 0) std::copy_n(shape.dims().begin(), count, dims);
  return shape.rank();
}

const Tensor& RequireValue(TFE_TensorHandle* const& handle, const char* name) {
  const Tensor& tensor = RequireTensor(handle, name);
  RequireData(tensor);
  return tensor;
}

Variable& RequireVariable(TFE_TensorHandle* handle) {
  return Variable::Of(RequireTensor(handle, "variable"));
}

}  // namespace

Capstan_Result Capstan_NewTensor(Capstan_Frame* frame, TF_DataType dtype, const int64_t* dims,
                                 int num_dims, const void* data, size_t num_bytes) {
  return GuardResult([&] {
    const DType type = DTypeFromCode(dtype);
    const Shape shape = ConcreteShape(dims, num_dims);
    CheckByteCount(type, shape, data, num_bytes);
    Tensor tensor = Tensor::Copy(type, shape, data);
    if (type == DType::kBool) {
      for (uint8_t& flag : tensor.elements<uint8_t>()) flag = flag != 0 ? 1 : 0;
    }
    return MadeIn(frame, std::move(tensor));
  });
}

Capstan_Result Capstan_NewStringTensor(Capstan_Frame* frame, const int64_t* dims, int num_dims,
                                       const void* data, size_t num_bytes, const int64_t* lengths,
                                       int num_lengths) {
  return GuardResult([&] {
    const Shape shape = ConcreteShape(dims, num_dims);
    const auto sizes = RequireArray(lengths, num_lengths, "lengths");
    Check(shape.NumElements() == num_lengths, "string{} has {} elements, but the data has {}",
          shape, shape.NumElements(), num_lengths);
    Check(data != nullptr || num_bytes == 0, "data is NULL");
    Tensor tensor = Tensor::Allocate(DType::kString, shape);
    std::string_view rest(static_cast<const char*>(data), num_bytes);
    for (int i = 0; i < num_lengths; ++i) {
      Check(sizes[i] >= 0 && std::cmp_less_equal(sizes[i], rest.size()),
            "string {} has length {}, but {} bytes are left", i, sizes[i], rest.size());
      tensor.data<TString>()[i] = rest.substr(0, sizes[i]);
      rest.remove_prefix(sizes[i]);
    }
    Check(rest.empty(), "{} bytes are left after the last string", rest.size());
    return MadeIn(frame, std::move(tensor));
  });
}

Capstan_Result Capstan_NewScalar(Capstan_Frame* frame, TF_DataType dtype, double number) {
  return GuardResult([&] { return MadeIn(frame, NumberAs(number, DTypeFromCode(dtype))); });
}

Capstan_Result Capstan_NewIntegerScalar(Capstan_Frame* frame, TF_DataType dtype, int64_t number) {
  return GuardResult([&] { return MadeIn(frame, NumberAs(number, DTypeFromCode(dtype))); });
}

Capstan_Result Capstan_NewFloatScalar(Capstan_Frame* frame, TF_DataType dtype, double number) {
  return GuardResult([&] { return MadeIn(frame, FloatAs(number, DTypeFromCode(dtype))); });
}

Capstan_Result Capstan_NewIntegerVector(Capstan_Frame* frame, TF_DataType dtype,
                                        const int64_t* numbers, int num_numbers) {
  return GuardResult([&] {
    return MadeIn(frame,
                  IntegersAs(RequireArray(numbers, num_numbers, "numbers"), DTypeFromCode(dtype)));
  });
}

int Capstan_TensorShape(TFE_TensorHandle* tensor, int64_t* dims, int max_dims) {
  return tensor != nullptr ? CopyShape(Borrow(tensor).shape(), dims, max_dims) : -1;
}

int64_t Capstan_TensorByteSize(TFE_TensorHandle* tensor) {
  const bool has_data = tensor != nullptr && Borrow(tensor).has_data();
  return has_data ? static_cast<int64_t>(Borrow(tensor).bytes()) : 0;
}

unsigned char Capstan_TensorIsSymbolic(TFE_TensorHandle* tensor) {
  return tensor != nullptr && Borrow(tensor).symbol() != nullptr ? 1 : 0;
}

uint64_t Capstan_TensorId(TFE_TensorHandle* tensor) {
  return tensor != nullptr ? Borrow(tensor).id() : 0;
}

Capstan_Result Capstan_ReadTensor(TFE_TensorHandle* tensor, TF_DataType dtype, void* data,
                                  size_t num_bytes) {
  return GuardResult([&]() -> Capstan_Result {
    const Tensor& value = RequireValue(tensor, "tensor");
    const DType wanted = DTypeFromCode(dtype);
    Check(kPlain.Contains(value.dtype()), "cannot read {} as an array of numbers", value);
    const size_t room = num_bytes / SizeOf(wanted);
    Check(std::cmp_equal(value.size(), room), "{} has {} elements, not {}", value, value.size(),
          room);
    CheckByteCount(wanted, value.shape(), data, num_bytes);
    ReadAs(value, wanted, data);
    return 0;
  });
}

TF_Buffer* Capstan_ReadString(TFE_TensorHandle* tensor, int64_t index, TF_Status* status) {
  return Guard(status, [&] {
    const Tensor& value = RequireValue(tensor, "tensor");
    Check(value.dtype() == DType::kString, "cannot read {} as strings", value);
    if (index < 0 || index >= value.size()) {
      Fail(Code::kOutOfRange, "{} has no element {}", value, index);
    }
    return ToBuffer(value.data<TString>()[index].view());
  });
}

TF_Buffer* Capstan_FormatTensor(TFE_TensorHandle* tensor, TF_Status* status) {
  return Guard(status, [&] { return ToBuffer(Format(RequireTensor(tensor, "tensor"))); });
}

void Capstan_DeleteTensors(TFE_TensorHandle** tensors, int num_tensors) {
  for (int i = 0; tensors != nullptr && i < num_tensors; ++i) {
    Tensor::Adopt(reinterpret_cast<TensorHeader*>(tensors[i]));
  }
}

TFE_TensorHandle* Capstan_NewVariable(TFE_TensorHandle* initial_value, const char* name,
                                      unsigned char trainable, TF_Status* status) {
  return Guard(status, [&] {
    const Tensor& value = RequireTensor(initial_value, "initial_value");
    if (value.Known() == nullptr) {
      Fail(Code::kFailedPrecondition,
           "a variable's initial value cannot be computed inside a trace: make the variable first, "
           "or suspend the trace while making it");
    }
    Check(!kHandle.Contains(value.dtype()), "a variable cannot hold {}", value);
    const auto variable = New<Variable>(value.dtype(), value.shape(), name != nullptr ? name : "");
    variable->Assign(*value.Known());
    if (trainable == 0) variable->set_role(Variable::Role::kFixed);
    return ToHandle(variable->NewHandle());
  });
}

TF_DataType Capstan_VariableDataType(TFE_TensorHandle* variable) {
  return Guard(nullptr, [&] {
    return static_cast<TF_DataType>(GradientTypeOf(RequireTensor(variable, "variable")).dtype);
  });
}

int Capstan_VariableShape(TFE_TensorHandle* variable, int64_t* dims, int max_dims) {
  if (variable == nullptr) return -1;
  return Guard(nullptr,
               [&] { return CopyShape(GradientTypeOf(Borrow(variable)).shape, dims, max_dims); });
}

TF_Buffer* Capstan_VariableName(TFE_TensorHandle* variable, TF_Status* status) {
  return Guard(status, [&] { return ToBuffer(RequireVariable(variable).name()); });
}

unsigned char Capstan_VariableIsTrainable(TFE_TensorHandle* variable) {
  return Guard(nullptr, [&] { return RequireVariable(variable).trainable(); }) ? 1 : 0;
}

void Capstan_VariableSetTrainable(TFE_TensorHandle* variable, unsigned char trainable,
                                  TF_Status* status) {
  Guard(status, [&] {
    Variable& target = RequireVariable(variable);
    Check(trainable == 0 || kInexact.Contains(target.dtype()),
          "a variable of {} has no gradient, so it cannot be trainable", target.dtype());
    target.set_trainable(trainable != 0);
  });
}

int Capstan_TensorListSize(Capstan_TensorList* tensors) {
  return tensors != nullptr ? static_cast<int>(tensors->items.size()) : 0;
}

void Capstan_TensorListGet(Capstan_TensorList* tensors, TFE_TensorHandle** items, int num_items) {
  const int size = Capstan_TensorListSize(tensors);
  for (int i = 0; items != nullptr && i < num_items; ++i) {
    items[i] = i < size ? ToHandle(tensors->items[i]) : nullptr;
  }
}

void Capstan_DeleteTensorList(Capstan_TensorList* tensors) { delete tensors; }
