#pragma once

#include <atomic>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "core/dtype.h"
#include "core/error.h"
#include "core/ref.h"
#include "core/shape.h"
#include "core/tensor_type.h"

namespace capstan {

class Derived;
struct Symbol;

// What an element of a resource or variant tensor refers to.
class HandleTarget : public Object {
 public:
  // The types of what it holds, or null.
  virtual Ref<const HandleData> Describe() const = 0;
};

// The header of a tensor's one allocation; data that the tensor owns follows it.
// A TFE_TensorHandle* is the address of one of these.
struct alignas(64) TensorHeader {
  enum class Kind : uint8_t {
    kOwner,     // The data follows.
    kView,      // The data belongs to its base.
    kExternal,  // The data belongs to `keeper`.
    kShapeOnly,
    kSymbolic,  // `keeper` is a Symbol.
  };

  // Of a kOwner's data.
  enum class Use : uint8_t {
    kPlain,
    kWeight,   // What is derived from it may be kept.
    kExposed,  // The host may write it at any time.
  };

  std::atomic<int32_t> count = 1;
  DType dtype = DType::kInvalid;
  Kind kind = Kind::kOwner;
  std::atomic<Use> use = Use::kPlain;
  std::atomic<bool> is_tagged = false;
  uint64_t id = 0;
  void* data = nullptr;
  int64_t size = 0;
  std::atomic<void*> link = nullptr;  // A kView's base, or a kOwner's Derived if it has one.
  Ref<const Object> keeper;           // For kOwner and kView, the note if there is one.
  Shape shape;
  std::atomic<uint64_t> watchers = 0;
};

// The one kind of value: a dense row-major array, or the output of a graph node. Copies are cheap
// and share everything, the id included. Only a tensor that IsUnique() may be written.
class Tensor {
 public:
  Tensor() = default;  // Absent.
  Tensor(const Tensor& other) : header_(other.header_) {
    if (header_) header_->count.fetch_add(1, std::memory_order_relaxed);
  }
  Tensor(Tensor&& other) noexcept : header_(other.Detach()) {}
  ~Tensor() {
    if (header_) Release(header_);
  }
  Tensor& operator=(Tensor other) noexcept {
    std::swap(header_, other.header_);
    return *this;
  }

  // Plain elements are uninitialised, strings empty and handles null.
  static Tensor Allocate(DType dtype, const Shape& shape);
  static Tensor Zeros(DType dtype, const Shape& shape);
  // Copies from `elements`, which are laid out as the tensor's.
  static Tensor Copy(DType dtype, const Shape& shape, const void* elements);
  template <typename T>
  static Tensor Of(T scalar) {
    static_assert(kDTypeOf<T> != DType::kInvalid);
    return Copy(kDTypeOf<T>, Shape(), &scalar);
  }
  static Tensor OfString(std::string_view text);
  // A vector. Fails if a value does not fit `dtype`, which is int32 or int64.
  static Tensor OfInts(const Dims& values, DType dtype = DType::kInt32);
  // A scalar resource or variant. `id`, if not 0, is the identity of a resource.
  static Tensor OfHandle(DType dtype, Ref<HandleTarget> target, uint64_t id = 0);
  // Refers to memory that `keeper` keeps alive. It is never written in place.
  static Tensor External(DType dtype, const Shape& shape, void* data, Ref<const Object> keeper);
  static Tensor Symbolic(const TensorType& type, Ref<const Symbol> symbol);

  explicit operator bool() const { return header_ != nullptr; }
  // What tapes and traces know the value by.
  uint64_t id() const { return header_->id; }
  DType dtype() const { return header_->dtype; }
  const Shape& shape() const { return header_->shape; }
  int rank() const { return shape().rank(); }
  int64_t dim(int64_t axis) const { return shape()[axis]; }
  // The number of elements, or -1 if unknown.
  int64_t size() const { return header_->size; }
  size_t bytes() const { return static_cast<size_t>(size()) * SizeOf(dtype()); }
  // Dtype, shape and handle data together.
  TensorType type() const;

  bool has_data() const { return header_->kind <= TensorHeader::Kind::kExternal; }
  // Null unless this is the output of a graph node.
  const Symbol* symbol() const;
  // This tensor if it has data, the value of a graph constant, or else null.
  const Tensor* Known() const;

  void* raw() const { return header_->data; }
  template <typename T>
  T* data() const {
    return static_cast<T*>(header_->data);
  }
  template <typename T>
  std::span<T> elements() const {
    return {data<T>(), static_cast<size_t>(size())};
  }
  // The elements of an integer or bool tensor, of any rank.
  Dims ToInts() const;
  // The only element of an integer or bool tensor, and of a string tensor.
  int64_t ToInt() const;
  std::string_view ToStringView() const;
  // What a one-element resource or variant refers to. Null if that is not a T.
  template <typename T>
  T* As() const {
    return dynamic_cast<T*>(target());
  }

  // The same data under a new id. A resource keeps its id.
  Tensor Alias() const { return View(dtype(), shape(), 0); }
  Tensor Reshaped(const Shape& shape) const;
  // A part of the same data, from `byte_offset`, which may leave it less than 64-byte aligned.
  Tensor View(DType dtype, const Shape& shape, size_t byte_offset) const;
  Tensor Clone() const { return Copy(dtype(), shape(), raw()); }
  // A stand-in with this id, dtype and shape that keeps no large buffer alive.
  Tensor ShapeOnly() const;
  // The same data under the same id, in a header of its own that has no note.
  Tensor Twin() const;

  // What the op entry has attached to this header, or null. It is released with the header.
  const Object* note() const {
    return header_->kind <= TensorHeader::Kind::kView ? header_->keeper.get() : nullptr;
  }
  Tensor WithNote(Ref<const Object> note) &&;

  // The same for a header of any kind. Few have a tag, so it is kept in a table, behind a lock.
  bool is_tagged() const { return header_->is_tagged.load(std::memory_order_relaxed); }
  Ref<const Object> tag() const;
  void SetTag(Ref<const Object> tag) const;

  // The bits of the tapes that have tracked it. Bits are reused, so one may be out of date.
  uint64_t watchers() const { return header_->watchers.load(std::memory_order_relaxed); }
  void AddWatchers(uint64_t bits) const {
    header_->watchers.fetch_or(bits, std::memory_order_relaxed);
  }
  // Cheaper, for an output that no other thread has seen yet.
  void AddWatchersUnshared(uint64_t bits) const {
    header_->watchers.store(watchers() | bits, std::memory_order_relaxed);
  }

  // Whether this is the only reference to the header, and to the data too.
  bool IsSoleReference() const { return header_->count.load(std::memory_order_acquire) == 1; }
  // Never true of a weight.
  bool IsUnique() const;

  // A weight is memory that is read many times between writes: a variable's value, or a constant of
  // a plan. Memory that the host owns or has a pointer to does not become one.
  void MarkAsWeight() const;
  // Null unless this is part of a weight. It lasts while this tensor does.
  Derived* derived() const;
  // As IsUnique, but for a weight too.
  bool IsSoleHolder() const;
  // For the sole holder, before it writes: drops what was derived.
  void ForgetDerived() const;
  // The data, for a host that may write it.
  void* Expose() const;

  // For the C boundary: Detach gives this reference away, and Adopt takes one over.
  TensorHeader* Detach() { return std::exchange(header_, nullptr); }
  static Tensor Adopt(TensorHeader* header) {
    Tensor tensor;
    tensor.header_ = header;
    return tensor;
  }

 private:
  static void Release(TensorHeader* header) noexcept;
  static void ForgetTag(const TensorHeader* header) noexcept;
  HandleTarget* target() const;
  TensorHeader* owner() const;

  TensorHeader* header_ = nullptr;
};

using Tensors = SmallVector<Tensor, 4>;
using TensorSpan = std::span<const Tensor>;

inline constexpr int64_t kUnknownValue = INT64_MIN;

// Where a symbolic tensor comes from. It names its graph by id and so keeps none alive.
struct Symbol : Object {
  uint64_t graph_id = 0;
  int node = 0;
  int output = 0;
  std::string name;  // node:output
  Ref<const HandleData> handle;
  Tensor known;                 // The value, if it is constant.
  std::optional<Dims> partial;  // Else the elements of a small integer tensor, or kUnknownValue.
};

// Copies `count` elements of any dtype over initialised ones.
void CopyElements(DType dtype, const void* from, void* to, int64_t count);

std::string ToString(const Tensor& tensor);  // float32[2,3]

}  // namespace capstan
