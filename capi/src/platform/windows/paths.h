#pragma once

#include <string>
#include <system_error>

namespace capstan::win32 {

// Absolute, and in the form that has no limit of 260 characters.
[[nodiscard]] std::error_code NativePath(const std::string& path, std::wstring& native);

// In the folder for temporary files. No running process has had it.
std::string NewTemporaryPath();

}  // namespace capstan::win32
