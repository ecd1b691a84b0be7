#include "core/background.h"

#include <atomic>
#include <memory>
#include <utility>

namespace capstan {
namespace {

struct PostponedCall {
  std::function<void()> call;
  PostponedCall* next = nullptr;
};

thread_local bool is_background_thread = false;
// Newest first. It has no lock that a fork could copy.
std::atomic<PostponedCall*> postponed_calls = nullptr;

}  // namespace

void MarkBackgroundThread() { is_background_thread = true; }

bool IsBackgroundThread() { return is_background_thread; }

void PostponeHostCall(std::function<void()> call) {
  auto* const added = new PostponedCall{std::move(call), postponed_calls.load()};
  while (!postponed_calls.compare_exchange_weak(added->next, added)) {
  }
}

void MakePostponedHostCalls() noexcept {
  if (postponed_calls.load(std::memory_order_relaxed) == nullptr || is_background_thread) return;
  PostponedCall* oldest = nullptr;
  for (PostponedCall* rest = postponed_calls.exchange(nullptr); rest != nullptr;) {
    PostponedCall* const moved = std::exchange(rest, rest->next);
    moved->next = std::exchange(oldest, moved);
  }
  while (oldest != nullptr) {
    const std::unique_ptr<PostponedCall> due(std::exchange(oldest, oldest->next));
    due->call();
  }
}

}  // namespace capstan
