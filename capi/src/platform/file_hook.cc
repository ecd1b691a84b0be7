#include "platform/file_hook.h"

#include <atomic>

namespace capstan::os {
namespace {

std::atomic<FileHook> file_hook = nullptr;

}  // namespace

void SetFileHook(FileHook hook) { file_hook = hook; }

std::error_code Injected(FileCall call) {
  const FileHook hook = file_hook.load(std::memory_order_relaxed);
  return hook != nullptr ? hook(call) : std::error_code();
}

}  // namespace capstan::os
