#include "core/tensor.h"

#include <algorithm>
#include <cstring>
#include <memory>

#include "core/allocator.h"
#include "core/derived.h"
#include "core/dispatch.h"
#include "core/memory_pool.h"
#include "core/teardown.h"
#include "core/tstring.h"
#include "core/weight_epoch.h"

namespace capstan {
namespace {

using Kind = TensorHeader::Kind;
using Use = TensorHeader::Use;

static_assert(sizeof(TensorHeader) == 2 * kAlignment);

// Below this, keeping a tensor costs less than making a stand-in for it.
constexpr size_t kSmallBytes = 256;

int64_t ConcreteSize(DType dtype, const Shape& shape) {
  if (shape.IsScalar()) return 1;
  Check(shape.rank() <= kMaxRank, "rank {} is above the limit of {}", shape.rank(), kMaxRank);
  const int64_t size = shape.NumElements();
  Check(size >= 0, "shape {} has a negative or unknown dimension", shape);
  if (size > INT64_MAX / 32) {
    Fail(Code::kResourceExhausted, "cannot allocate a tensor of {}{}", dtype, shape);
  }
  return size;
}

// A graph's tensors come from the heap, as its nodes do. Pooled, they would outlast the graph and
// leave the heap full of small gaps, over which the next large graph would be scattered.
void* AllocateHeader(Kind kind, size_t bytes) {
  if (kind != Kind::kSymbolic) [[likely]] {
    return AllocateTensorBlock(bytes);
  }
  // The heap's own way to align leaves such gaps too. The byte before the header says where it is.
  auto* block = static_cast<uint8_t*>(operator new(bytes + kAlignment));
  const size_t offset = kAlignment - reinterpret_cast<uintptr_t>(block) % kAlignment;
  block += offset;
  block[-1] = static_cast<uint8_t>(offset);
  MemoryPool::Get().Count(1, static_cast<int64_t>(bytes));
  return block;
}

void FreeHeader(Kind kind, void* block, size_t bytes) noexcept {
  if (kind != Kind::kSymbolic) [[likely]] {
    return FreeTensorBlock(block, bytes);
  }
  MemoryPool::Get().Count(-1, -static_cast<int64_t>(bytes));
  auto* const start = static_cast<uint8_t*>(block);
  operator delete(start - start[-1]);
}

TensorHeader* NewHeader(Kind kind, DType dtype, const Shape& shape, int64_t size, uint64_t id) {
  const size_t bytes = sizeof(TensorHeader) + (kind == Kind::kOwner ? size * SizeOf(dtype) : 0);
  void* block = AllocateHeader(kind, bytes);
  try {
    return new (block) TensorHeader{1,       dtype, kind,    Use::kPlain, false, id,
                                    nullptr, size,  nullptr, nullptr,     shape};
  } catch (...) {
    FreeHeader(kind, block, bytes);
    throw;
  }
}

}  // namespace

Tensor Tensor::Allocate(DType dtype, const Shape& shape) {
  TensorHeader* header = NewHeader(Kind::kOwner, dtype, shape, ConcreteSize(dtype, shape), NewId());
  header->data = header + 1;
  Tensor tensor = Adopt(header);
  if (!kPlain.Contains(dtype)) std::memset(tensor.raw(), 0, tensor.bytes());
  return tensor;
}

Tensor Tensor::Zeros(DType dtype, const Shape& shape) {
  Tensor tensor = Allocate(dtype, shape);
  std::memset(tensor.raw(), 0, tensor.bytes());
  return tensor;
}

Tensor Tensor::Copy(DType dtype, const Shape& shape, const void* elements) {
  Tensor tensor = Allocate(dtype, shape);
  CopyElements(dtype, elements, tensor.raw(), tensor.size());
  return tensor;
}

Tensor Tensor::OfString(std::string_view text) {
  Tensor tensor = Allocate(DType::kString, Shape());
  *tensor.data<TString>() = text;
  return tensor;
}

Tensor Tensor::OfInts(const Dims& values, DType dtype) {
  Tensor tensor = Allocate(dtype, {static_cast<int64_t>(values.size())});
  Dispatch<int32_t, int64_t>(dtype, [&]<typename T>() {
    for (size_t i = 0; i < values.size(); ++i) {
      Check(std::in_range<T>(values[i]), "{} does not fit in {}", values[i], dtype);
      tensor.data<T>()[i] = static_cast<T>(values[i]);
    }
  });
  return tensor;
}

Tensor Tensor::OfHandle(DType dtype, Ref<HandleTarget> target, uint64_t id) {
  Tensor tensor = Allocate(dtype, Shape());
  *tensor.data<Ref<HandleTarget>>() = std::move(target);
  if (id != 0) tensor.header_->id = id;
  return tensor;
}

Tensor Tensor::External(DType dtype, const Shape& shape, void* data, Ref<const Object> keeper) {
  TensorHeader* header =
      NewHeader(Kind::kExternal, dtype, shape, ConcreteSize(dtype, shape), NewId());
  header->data = data;
  header->keeper = std::move(keeper);
  return Adopt(header);
}

Tensor Tensor::Symbolic(const TensorType& type, Ref<const Symbol> symbol) {
  TensorHeader* header =
      NewHeader(Kind::kSymbolic, type.dtype, type.shape, type.shape.NumElements(), NewId());
  header->keeper = std::move(symbol);
  return Adopt(header);
}

void Tensor::Release(TensorHeader* header) noexcept {
  // A sole owner skips the atomic write: nobody else can be counting.
  if (header->count.load(std::memory_order_acquire) != 1 &&
      header->count.fetch_sub(1, std::memory_order_acq_rel) != 1) {
    return;
  }
  if (header->is_tagged.load(std::memory_order_relaxed)) [[unlikely]] {
    ForgetTag(header);
  }
  size_t bytes = sizeof(TensorHeader);
  void* const link = header->link.load(std::memory_order_relaxed);
  if (header->kind == Kind::kOwner) {
    if (link != nullptr) [[unlikely]] {
      delete static_cast<Derived*>(link);
    }
    bytes += header->size * SizeOf(header->dtype);
    if (header->dtype == DType::kString) {
      std::destroy_n(static_cast<TString*>(header->data), header->size);
    } else if (kHandle.Contains(header->dtype)) {
      auto* const targets = static_cast<Ref<HandleTarget>*>(header->data);
      for (int64_t i = 0; i < header->size; ++i) ReleaseLink(std::move(targets[i]));
    }
  } else if (link != nullptr) {
    Release(static_cast<TensorHeader*>(link));
  }
  const Kind kind = header->kind;
  header->~TensorHeader();
  FreeHeader(kind, header, bytes);
}

TensorType Tensor::type() const {
  TensorType type{dtype(), shape()};
  if (const Symbol* origin = symbol()) {
    type.handle = origin->handle;
  } else if (const HandleTarget* held = target()) {
    type.handle = held->Describe();
  }
  return type;
}

const Symbol* Tensor::symbol() const {
  return header_->kind == Kind::kSymbolic ? static_cast<const Symbol*>(header_->keeper.get())
                                          : nullptr;
}

const Tensor* Tensor::Known() const {
  if (has_data()) return this;
  const Symbol* origin = symbol();
  return origin != nullptr && origin->known ? &origin->known : nullptr;
}

HandleTarget* Tensor::target() const {
  const bool is_handle = kHandle.Contains(dtype()) && has_data() && size() == 1;
  return is_handle ? data<Ref<HandleTarget>>()->get() : nullptr;
}

Dims Tensor::ToInts() const {
  Check(kInteger.Contains(dtype()) || dtype() == DType::kBool, "expected integers, got {}", *this);
  Dims values;
  Dispatch<int32_t, int64_t, int8_t, int16_t, uint8_t, uint16_t, uint32_t, uint64_t, bool>(
      dtype(), [&]<typename T>() { values.append(elements<T>()); });
  return values;
}

int64_t Tensor::ToInt() const {
  Check(size() == 1, "expected one integer, got {}", *this);
  return ToInts()[0];
}

std::string_view Tensor::ToStringView() const {
  Check(dtype() == DType::kString && size() == 1, "expected one string, got {}", *this);
  return data<TString>()->view();
}

Tensor Tensor::Reshaped(const Shape& shape) const {
  Check(shape.NumElements() == size(), "cannot reshape {} to {}", *this, shape);
  return View(dtype(), shape, 0);
}

Tensor Tensor::View(DType dtype, const Shape& shape, size_t byte_offset) const {
  const int64_t size = ConcreteSize(dtype, shape);
  if (!has_data() || byte_offset + size * SizeOf(dtype) > bytes()) {
    Fail(Code::kInternal, "a view of {}{} does not fit in {}", dtype, shape, *this);
  }
  const bool same_resource = dtype == DType::kResource && size == this->size();
  TensorHeader* view = NewHeader(Kind::kView, dtype, shape, size, same_resource ? id() : NewId());
  view->data = data<char>() + byte_offset;
  view->link.store(owner(), std::memory_order_relaxed);
  owner()->count.fetch_add(1, std::memory_order_relaxed);
  return Adopt(view);
}

Tensor Tensor::ShapeOnly() const {
  // A handle's zeros depend on what it holds, and an unknown shape on the node that computes it.
  const bool is_small = header_->kind == Kind::kOwner && bytes() <= kSmallBytes;
  if (is_small || !has_data() || kHandle.Contains(dtype())) return *this;
  return Adopt(NewHeader(Kind::kShapeOnly, dtype(), shape(), size(), id()));
}

Tensor Tensor::Twin() const {
  Tensor twin = Alias();
  twin.header_->id = id();
  twin.AddWatchersUnshared(watchers());
  return twin;
}

Tensor Tensor::WithNote(Ref<const Object> note) && {
  Tensor noted = IsSoleReference() && header_->kind <= Kind::kView ? std::move(*this) : Twin();
  noted.header_->keeper = std::move(note);
  return noted;
}

TensorHeader* Tensor::owner() const {
  if (header_->kind != Kind::kView) return header_;
  return static_cast<TensorHeader*>(header_->link.load(std::memory_order_relaxed));
}

bool Tensor::IsSoleHolder() const {
  return IsSoleReference() && owner()->kind == Kind::kOwner &&
         owner()->count.load(std::memory_order_acquire) == 1;
}

bool Tensor::IsUnique() const {
  return IsSoleHolder() && owner()->use.load(std::memory_order_relaxed) != Use::kWeight;
}

void Tensor::MarkAsWeight() const {
  TensorHeader* const header = owner();
  Use use = header->use.load(std::memory_order_relaxed);
  if (use == Use::kWeight || header->kind != Kind::kOwner || !kPlain.Contains(dtype())) return;
  if (use == Use::kExposed) {
    // The host's pointer ends with its last tensor.
    if (!IsSoleHolder()) return;
    ForgetDerived();
  }
  header->use.compare_exchange_strong(use, Use::kWeight);
}

Derived* Tensor::derived() const {
  TensorHeader* const header = owner();
  if (header->use.load(std::memory_order_relaxed) != Use::kWeight) return nullptr;
  void* known = header->link.load(std::memory_order_acquire);
  if (known == nullptr) {
    auto made = std::make_unique<Derived>();
    if (header->link.compare_exchange_strong(known, made.get())) known = made.release();
  }
  auto* const found = static_cast<Derived*>(known);
  const size_t weight_bytes = header->size * SizeOf(header->dtype);
  if (bytes() < weight_bytes) found->NotePart(raw(), bytes(), weight_bytes);
  return found;
}

void Tensor::ForgetDerived() const {
  if (owner()->link.load(std::memory_order_relaxed) == nullptr) return;
  delete static_cast<Derived*>(owner()->link.exchange(nullptr));
}

void* Tensor::Expose() const {
  if (owner()->use.exchange(Use::kExposed) == Use::kWeight) AdvanceWeightEpoch();
  return raw();
}

void CopyElements(DType dtype, const void* from, void* to, int64_t count) {
  if (dtype == DType::kString) {
    std::copy_n(static_cast<const TString*>(from), count, static_cast<TString*>(to));
  } else if (kHandle.Contains(dtype)) {
    using Handle = Ref<HandleTarget>;
    std::copy_n(static_cast<const Handle*>(from), count, static_cast<Handle*>(to));
  } else if (count > 0) {
    std::memcpy(to, from, count * SizeOf(dtype));
  }
}

std::string ToString(const Tensor& tensor) {
  return tensor ? ToString(tensor.dtype()) + ToString(tensor.shape()) : "null";
}

}  // namespace capstan
