#include "nn/datasets/element_store.h"

#include <atomic>

#include "core/tstring.h"
#include "platform/memory.h"
#include "runtime/call.h"
#include "runtime/frame.h"

namespace capstan::nn {
namespace {

std::atomic<size_t> bytes_in_all_stores = 0;

// In the file, one of these comes before each serialized component.
struct StoredComponent {
  int64_t dtype;
  int64_t bytes;
  int64_t is_last;
};

size_t MemoryOf(const Tensors& element) {
  constexpr size_t kOverhead = 256;  // About that of a tensor, and of its place in a table.
  size_t bytes = 0;
  for (const Tensor& component : element) {
    bytes += kOverhead + component.bytes();
    if (component.dtype() != DType::kString) continue;
    for (const TString& text : component.elements<TString>()) bytes += text.view().size();
  }
  return bytes;
}

}  // namespace

ElementStore::~ElementStore() { bytes_in_all_stores -= held_bytes_; }

int64_t ElementStore::size() const {
  const std::lock_guard lock(mutex_);
  return std::ssize(held_) + std::ssize(offsets_);
}

bool ElementStore::Has(int64_t index) const {
  const std::lock_guard lock(mutex_);
  return held_.contains(index) || offsets_.contains(index);
}

Tensors ElementStore::Get(int64_t index) const {
  const std::lock_guard lock(mutex_);
  if (const auto found = held_.find(index); found != held_.end()) return found->second;
  const FrameScope eager(EmptyFrame());
  Tensors element;
  StoredComponent head{};
  for (int64_t at = offsets_.at(index); head.is_last == 0; at += head.bytes) {
    file_.ReadAt(at, reinterpret_cast<char*>(&head), sizeof(head));
    at += sizeof(head);
    element.push_back(Call<"ParseTensor">({Tensor::OfString(file_.ReadUpTo(at, head.bytes))},
                                          {{"out_type", static_cast<DType>(head.dtype)}}));
  }
  return element;
}

void ElementStore::Keep(int64_t index, const Tensors& element) {
  const std::lock_guard lock(mutex_);
  if (held_.contains(index) || offsets_.contains(index)) return;
  const size_t bytes = MemoryOf(element);
  if (bytes_in_all_stores + bytes > MemoryShare() / 4) return Write(index, element);
  held_.emplace(index, element);
  held_bytes_ += bytes;
  bytes_in_all_stores += bytes;
}

void ElementStore::Write(int64_t index, const Tensors& element) {
  const FrameScope eager(EmptyFrame());
  std::string record;
  for (const Tensor& component : element) {
    const Tensor serialized = Call<"SerializeTensor">({component});
    const StoredComponent head{static_cast<int64_t>(component.dtype()),
                               std::ssize(serialized.ToStringView()),
                               &component == &element.back() ? 1 : 0};
    record.append(reinterpret_cast<const char*>(&head), sizeof(head));
    record += serialized.ToStringView();
  }
  try {
    if (!file_) file_ = File::Temporary();
    file_.Rewind(file_size_);  // A write may have failed halfway.
    file_.Append(record);
  } catch (Error& error) {
    error.Prefix("a dataset's cache has outgrown its share of the memory");
    throw;
  }
  offsets_.emplace(index, file_size_);
  file_size_ += std::ssize(record);
}

}  // namespace capstan::nn
