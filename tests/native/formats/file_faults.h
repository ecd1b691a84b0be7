#pragma once

#include <functional>
#include <utility>

#include "platform/files.h"

namespace capstan::testing {

// While one lives, `fault` is asked before each file call, with the number of calls so far. It is
// not asked about calls that it makes itself. Nothing is synced, which would take most of the time.
class FileFaults {
 public:
  using Fault = std::function<std::error_code(os::FileCall call, int number)>;

  explicit FileFaults(bool has_links) {
    has_links_ = has_links;
    os::SetFileHook(Ask);
  }
  FileFaults(const FileFaults&) = delete;
  FileFaults& operator=(const FileFaults&) = delete;
  ~FileFaults() { os::SetFileHook(nullptr); }

  // Returns how many calls `body` made.
  static int During(const std::function<void()>& body, Fault fault) {
    Current() = std::move(fault);
    count_ = 0;
    body();
    Current() = nullptr;
    return count_;
  }

 private:
  static std::error_code Ask(os::FileCall call) {
    if (call == os::FileCall::kLink && !has_links_) {
      return std::make_error_code(std::errc::operation_not_permitted);
    }
    if (Fault fault = std::exchange(Current(), nullptr)) {
      const std::error_code error = fault(call, count_++);
      Current() = std::move(fault);
      if (error) return error;
    }
    // This is how a file system says that it needs no syncing.
    return call == os::FileCall::kSync ? std::make_error_code(std::errc::operation_not_supported)
                                       : std::error_code();
  }

  // Not a member, since Clang for Windows cannot link one that has a constructor.
  static Fault& Current() {
    thread_local Fault fault;
    return fault;
  }

  static inline bool has_links_ = true;
  static inline thread_local int count_ = 0;
};

inline std::error_code FailIf(bool condition) {
  return condition ? std::make_error_code(std::errc::io_error) : std::error_code();
}

}  // namespace capstan::testing
