#pragma once

#ifndef NOMINMAX
#define NOMINMAX
#endif
#define WIN32_LEAN_AND_MEAN
#include <windows.h>
// It would rename a function of platform/files.h.
#undef RemoveDirectory

#include <string>
#include <string_view>
#include <system_error>

// What the files of this folder share: text and errors, between Windows's forms and ours.

namespace capstan::win32 {

// Empty if the text is not UTF-8.
std::wstring Widen(std::string_view text);
std::string Narrow(std::wstring_view text);

// It keeps Windows's message, and equals the nearest of std::errc.
std::error_code ErrorOf(DWORD code);
inline std::error_code LastError() { return ErrorOf(GetLastError()); }

// For the calls that fill a buffer and return its length, or else return the size that they need.
// Empty on failure.
template <typename Fill>
std::wstring TextFrom(const Fill& fill) {
  std::wstring text(MAX_PATH, L'\0');
  for (;;) {
    const auto size = static_cast<DWORD>(text.size());
    const DWORD length = fill(text.data(), size);
    text.resize(length);
    if (length < size) return text;
  }
}

}  // namespace capstan::win32
