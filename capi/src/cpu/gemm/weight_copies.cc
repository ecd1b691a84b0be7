#include "cpu/gemm/weight_copies.h"

#include <atomic>

#include "core/allocator.h"
#include "core/error.h"

namespace capstan::cpu {
namespace {

constexpr int64_t kFreeCopyBytes = 6 << 20;
// Beyond those, there is a byte of copies for this many of everything else.
constexpr int64_t kBytesPerCopiedByte = 4;

std::atomic<int64_t> copied_bytes = 0;

bool IsAffordable(int64_t bytes) {
  const int64_t copied = copied_bytes;
  const int64_t excess = copied + bytes - kFreeCopyBytes;
  return excess <= 0 || excess <= (GetMemoryStats().live_bytes - copied) / kBytesPerCopiedByte;
}

class CountedCopy : public Object {
 public:
  CountedCopy(Ref<const Object> copy, int64_t bytes) : copy_(std::move(copy)), bytes_(bytes) {
    copied_bytes += bytes_;
  }
  ~CountedCopy() override { copied_bytes -= bytes_; }

  const Ref<const Object>& copy() const { return copy_; }

 private:
  Ref<const Object> copy_;
  int64_t bytes_;
};

}  // namespace

Ref<const Object> CopyIfAffordable(Derived* weight, const Derived::Key& key, int64_t bytes,
                                   const Derived::Maker& make) try {
  if (weight == nullptr) return nullptr;
  const Ref<const Object> counted = weight->GetIfReused(key, [&]() -> Ref<const Object> {
    if (!IsAffordable(bytes)) return nullptr;
    return New<CountedCopy>(make(), bytes);
  });
  return counted ? static_cast<const CountedCopy&>(*counted).copy() : nullptr;
} catch (const Error& error) {
  if (error.code() != Code::kResourceExhausted) throw;
  return nullptr;
}

}  // namespace capstan::cpu
