#include <mutex>
#include <unordered_map>

#include "core/tensor.h"

namespace capstan {
namespace {

struct TagTable {
  std::mutex mutex;
  std::unordered_map<const TensorHeader*, Ref<const Object>> tags;
};

// Never destroyed: the host may free a tensor while the process exits.
TagTable& AllTags() {
  static auto* const table = new TagTable;
  return *table;
}

}  // namespace

Ref<const Object> Tensor::tag() const {
  const std::lock_guard lock(AllTags().mutex);
  const auto found = AllTags().tags.find(header_);
  return found != AllTags().tags.end() ? found->second : nullptr;
}

void Tensor::SetTag(Ref<const Object> tag) const {
  const std::lock_guard lock(AllTags().mutex);
  // The old one goes after the lock, since it may hold tensors.
  std::swap(AllTags().tags[header_], tag);
  header_->is_tagged.store(true, std::memory_order_relaxed);
}

void Tensor::ForgetTag(const TensorHeader* header) noexcept {
  std::unique_lock lock(AllTags().mutex);
  const auto place = AllTags().tags.extract(header);
  lock.unlock();
}

}  // namespace capstan
