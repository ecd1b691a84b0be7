#include "platform/windows/paths.h"

#include <algorithm>
#include <atomic>

#include "platform/files.h"
#include "platform/windows/win32.h"

namespace capstan {
namespace {

bool StartsWithDrive(std::string_view path) {
  return path.size() >= 2 && path[1] == ':' && (path[0] | 0x20) >= 'a' && (path[0] | 0x20) <= 'z';
}

}  // namespace

std::string os::PortablePath(std::string path) {
  std::ranges::replace(path, '\\', '/');
  if (path.starts_with("//?/UNC/")) return path.erase(2, 6);
  // The last is what is left of file:///C:/a.
  for (const std::string_view prefix : {"//?/", R"(/??/)", "/"}) {
    if (path.starts_with(prefix) && StartsWithDrive(std::string_view(path).substr(prefix.size()))) {
      return path.erase(0, prefix.size());
    }
  }
  return path;
}

bool os::IsAbsolute(std::string_view path) {
  return path.starts_with('/') || StartsWithDrive(path);
}

std::string win32::NewTemporaryPath() {
  static std::atomic<int64_t> count = 0;
  return Narrow(TextFrom([](wchar_t* out, DWORD size) { return GetTempPathW(size, out); })) +
         "capstan-" + std::to_string(GetCurrentProcessId()) + "-" + std::to_string(count++);
}

std::error_code win32::NativePath(const std::string& path, std::wstring& native) {
  if (path.empty()) return ErrorOf(ERROR_PATH_NOT_FOUND);
  // The directory of C:/a is C:, which to Windows means the current one on that drive.
  const std::wstring wide = Widen(path.size() == 2 && StartsWithDrive(path) ? path + "/" : path);
  if (wide.empty()) return ErrorOf(ERROR_NO_UNICODE_TRANSLATION);
  native = TextFrom(
      [&](wchar_t* out, DWORD size) { return GetFullPathNameW(wide.c_str(), size, out, nullptr); });
  if (native.empty()) return LastError();
  if (native.starts_with(LR"(\\?\)") || native.starts_with(LR"(\\.\)")) return {};
  while (native.size() > 3 && native.back() == L'\\') native.pop_back();
  native = native.starts_with(LR"(\\)") ? LR"(\\?\UNC)" + native.substr(1) : LR"(\\?\)" + native;
  return {};
}

}  // namespace capstan
