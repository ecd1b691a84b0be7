#include "tensorflow/c/tf_tensor.h"

#include "abi/tensors.h"
#include "core/allocator.h"
#include "core/background.h"
#include "core/tstring.h"
#include "tensorflow/c/tf_tstring.h"

using namespace capstan;
using namespace capstan::abi;

namespace {

using Deallocator = void (*)(void* data, size_t len, void* arg);

// Memory that the host gave us, and gets back when this is destroyed.
class HostMemory {
 public:
  HostMemory(void* data, size_t length, Deallocator deallocator, void* argument)
      : data_(data), length_(length), deallocator_(deallocator), argument_(argument) {}
  HostMemory(HostMemory&& other) noexcept
      : HostMemory(other.data_, other.length_, std::exchange(other.deallocator_, nullptr),
                   other.argument_) {}
  ~HostMemory() {
    if (deallocator_ == nullptr) return;
    CallOnHostThread([deallocator = deallocator_, data = data_, length = length_,
                      argument = argument_] { deallocator(data, length, argument); });
  }

 private:
  void* data_;
  size_t length_;
  Deallocator deallocator_;
  void* argument_;
};

struct HostMemoryKeeper : Object {
  explicit HostMemoryKeeper(HostMemory&& kept) : memory(std::move(kept)) {}
  HostMemory memory;
};

Shape KnownShape(const int64_t* dims, int num_dims) {
  Shape shape = PartialShape(dims, num_dims);
  Check(shape.IsFullyKnown(), "shape {} has a negative dimension or rank", shape);
  return shape;
}

size_t BytesOf(DType dtype, const Shape& shape) {
  return CheckedMultiply(shape.NumElements(), static_cast<int64_t>(SizeOf(dtype)));
}

bool IsAligned(const void* data, size_t alignment) {
  return reinterpret_cast<uintptr_t>(data) % alignment == 0;
}

static_assert(sizeof(TF_TString) == sizeof(TString));

TString* Unwrap(TF_TString* text) { return reinterpret_cast<TString*>(text); }

const TString& Unwrap(const TF_TString* text) {
  static constexpr TF_TString kEmpty = {};
  return *reinterpret_cast<const TString*>(text != nullptr ? text : &kEmpty);
}

}  // namespace

size_t TF_DataTypeSize(TF_DataType dt) {
  switch (static_cast<int>(dt)) {
    case TF_QINT32:
      return 4;
    case TF_QINT16:
    case TF_QUINT16:
      return 2;
    case TF_QINT8:
    case TF_QUINT8:
    case TF_FLOAT8_E5M2:
    case TF_FLOAT8_E4M3FN:
    case TF_INT4:
    case TF_UINT4:
      return 1;
    default:
      return Guard(nullptr, [&] {
        const DType dtype = DTypeFromCode(dt);
        return kPlain.Contains(dtype) ? SizeOf(dtype) : 0;
      });
  }
}

TF_Tensor* TF_NewTensor(TF_DataType dtype, const int64_t* dims, int num_dims, void* data,
                        size_t len, Deallocator deallocator, void* deallocator_arg) {
  HostMemory memory(data, len, deallocator, deallocator_arg);
  return Guard(nullptr, [&] {
    const DType type = DTypeFromCode(dtype);
    const Shape shape = KnownShape(dims, num_dims);
    Check(!kHandle.Contains(type), "raw memory cannot hold a {}", type);
    const size_t needed = BytesOf(type, shape);
    Check(RequireBytes(data, len, "data").size() >= needed, "too few bytes");
    // Clients fill in strings afterwards, through their own pointer, so those are never copied.
    const bool can_share = type == DType::kString || IsAligned(data, kAlignment);
    if (needed == 0 || !can_share) return ToTfTensor(Tensor::Copy(type, shape, data));
    return ToTfTensor(
        Tensor::External(type, shape, data, New<HostMemoryKeeper>(std::move(memory))));
  });
}

TF_Tensor* TF_AllocateTensor(TF_DataType dtype, const int64_t* dims, int num_dims, size_t len) {
  return Guard(nullptr, [&] {
    const DType type = DTypeFromCode(dtype);
    const Shape shape = KnownShape(dims, num_dims);
    const size_t needed = BytesOf(type, shape);
    Check(len <= INT64_MAX / 2 && (len >= needed || !kPlain.Contains(type)), "a bad length");
    if (len <= needed) return ToTfTensor(Tensor::Allocate(type, shape));
    // The caller may write every byte that it asked for.
    const auto room = static_cast<int64_t>(len / SizeOf(type) + 1);
    return ToTfTensor(Tensor::Allocate(type, {room}).View(type, shape, 0));
  });
}

void TF_DeleteTensor(TF_Tensor* tensor) { delete tensor; }

TF_Tensor* TF_TensorMaybeMove(TF_Tensor* tensor) {
  return tensor != nullptr && tensor->tensor.IsUnique() ? tensor : nullptr;
}

TF_DataType TF_TensorType(const TF_Tensor* tensor) {
  return static_cast<TF_DataType>(tensor != nullptr ? tensor->tensor.dtype() : DType::kInvalid);
}

int TF_NumDims(const TF_Tensor* tensor) { return tensor != nullptr ? tensor->tensor.rank() : -1; }

int64_t TF_Dim(const TF_Tensor* tensor, int dim_index) {
  return dim_index >= 0 && dim_index < TF_NumDims(tensor) ? tensor->tensor.dim(dim_index) : -1;
}

int64_t TF_TensorElementCount(const TF_Tensor* tensor) {
  return tensor != nullptr ? tensor->tensor.size() : 0;
}

size_t TF_TensorByteSize(const TF_Tensor* tensor) {
  return tensor != nullptr ? tensor->tensor.bytes() : 0;
}

void* TF_TensorData(const TF_Tensor* tensor) {
  return tensor != nullptr ? tensor->tensor.Expose() : nullptr;
}

size_t TF_TensorDefaultAlignment() { return kAlignment; }

bool TF_TensorIsAligned(const TF_Tensor* tensor) {
  return IsAligned(tensor != nullptr ? tensor->tensor.raw() : nullptr, kAlignment);
}

void TF_SetShape(TF_Tensor* tensor, const int64_t* dims, int num_dims) {
  Guard(nullptr, [&] {
    Tensor& value = Require(tensor, "tensor").tensor;
    value = value.Reshaped(KnownShape(dims, num_dims));
  });
}

void TF_TensorBitcastFrom(const TF_Tensor* from, TF_DataType type, TF_Tensor* to,
                          const int64_t* new_dims, int num_new_dims, TF_Status* status) {
  Guard(status, [&] {
    const Tensor& source = Require(from, "from").tensor;
    const DType dtype = DTypeFromCode(type);
    const Shape shape = KnownShape(new_dims, num_new_dims);
    Check(kPlain.Contains(dtype) && kPlain.Contains(source.dtype()) &&
              BytesOf(dtype, shape) == source.bytes(),
          "cannot read the bytes of {} as {}{}", source, dtype, shape);
    Require(to, "to").tensor = source.View(dtype, shape, 0);
  });
}

void TF_StringInit(TF_TString* t) {
  if (t != nullptr) *t = {};
}

void TF_StringCopy(TF_TString* dst, const char* src, size_t size) {
  Guard(nullptr, [&] { Require(Unwrap(dst), "dst") = RequireBytes(src, size, "src"); });
}

void TF_StringAssignView(TF_TString* dst, const char* src, size_t size) {
  Guard(nullptr, [&] { Require(Unwrap(dst), "dst").AssignView(RequireBytes(src, size, "src")); });
}

void TF_StringDealloc(TF_TString* tstr) {
  if (tstr != nullptr) Unwrap(tstr)->Clear();
}

const char* TF_StringGetDataPointer(const TF_TString* tstr) { return Unwrap(tstr).view().data(); }

size_t TF_StringGetSize(const TF_TString* tstr) { return Unwrap(tstr).view().size(); }

size_t TF_StringGetCapacity(const TF_TString* str) { return Unwrap(str).capacity(); }

TF_TString_Type TF_StringGetType(const TF_TString* str) {
  return static_cast<TF_TString_Type>(Unwrap(str).kind());
}
