#pragma once

#include <memory>

#include "platform/files.h"
#include "platform/windows/win32.h"

// Open files and directories, for the two files that implement platform/files.h.

namespace capstan::win32 {

struct HandleCloser {
  void operator()(HANDLE handle) const { CloseHandle(handle); }
};
using Handle = std::unique_ptr<void, HandleCloser>;

// Others may go on reading, writing, renaming and deleting it. Directories open too.
[[nodiscard]] std::error_code OpenHandle(const std::string& path, DWORD access, DWORD creation,
                                         DWORD flags, Handle& handle);
[[nodiscard]] std::error_code StatusOf(HANDLE file, os::FileStatus& status);

// Virus scanners, indexers and backups hold a file for a moment, and let nobody else at it.
template <typename Call>
std::error_code Persist(const Call& call) {
  constexpr DWORD kLongestNapMs = 1024;
  // A file that is on its way out is refused like a forbidden one, but never for long.
  constexpr DWORD kLongestNapIfForbiddenMs = 64;
  for (DWORD nap = 1;; nap *= 2) {
    const std::error_code error = call();
    const DWORD longest = error == std::errc::device_or_resource_busy ? kLongestNapMs
                          : error == std::errc::permission_denied     ? kLongestNapIfForbiddenMs
                                                                      : 0;
    if (nap > longest) return error;
    Sleep(nap);
  }
}

}  // namespace capstan::win32
