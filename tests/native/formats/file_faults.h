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
    fault_ = std::move(fault);
    count_ = 0;
    body();
    fault_ = nullptr;
    return count_;
  }

 private:
  static std::error_code Ask(os::FileCall call) {
    if (call == os::FileCall::kLink && !has_links_) {
      return std::make_error_code(std::errc::operation_not_permitted);
    }
    if (Fault fault = std::exchange(fault_, nullptr)) {
      const std::error_code error = fault(call, count_++);
      fault_ = std::move(fault);
      if (error) return error;
    }
    // This is how a file system says that it needs no syncing.
    return call == os::FileCall::kSync ? std::make_error_code(std::errc::invalid_argument)
                                       : std::error_code();
  }

  static inline bool has_links_ = true;
  static inline thread_local Fault fault_;
  static inline thread_local int count_ = 0;
};

inline std::error_code FailIf(bool condition) {
  return condition ? std::make_error_code(std::errc::io_error) : std::error_code();
}

}  // namespace capstan::testing
