#include "platform/process.h"

#include <cstdio>
#include <cstdlib>

#include "platform/files.h"
#include "platform/windows/win32.h"

namespace capstan {

std::string HostName() {
  wchar_t name[256];
  DWORD length = std::size(name);
  if (!GetComputerNameExW(ComputerNameDnsHostname, name, &length)) return "";
  return win32::Narrow({name, length});
}

int ProcessId() { return static_cast<int>(GetCurrentProcessId()); }

std::optional<std::string> EnvironmentVariable(const char* name) {
  const std::wstring text = win32::TextFrom([&](wchar_t* out, DWORD size) {
    return GetEnvironmentVariableW(win32::Widen(name).c_str(), out, size);
  });
  if (text.empty()) return std::nullopt;
  return win32::Narrow(text);
}

void SetEnvironmentDefault(const char* name, const char* value) {
  if (!EnvironmentVariable(name)) _putenv_s(name, value);
}

bool CallAroundFork(void (*)(), void (*)(), void (*)()) { return true; }

// See unloading.cc.
bool CallAtExit(void (*)(int, void*), void*) { return false; }

struct SignalHandlersKept::Handlers {};
SignalHandlersKept::SignalHandlersKept() = default;
SignalHandlersKept::~SignalHandlersKept() = default;

void os::PrintToConsole(std::string_view text, bool is_error) {
  // A console would take the bytes to be in its own code page.
  const HANDLE console = GetStdHandle(is_error ? STD_ERROR_HANDLE : STD_OUTPUT_HANDLE);
  const std::wstring wide = win32::Widen(text);
  DWORD written = 0;
  if (!wide.empty() && GetFileType(console) == FILE_TYPE_CHAR &&
      WriteConsoleW(console, wide.data(), static_cast<DWORD>(wide.size()), &written, nullptr)) {
    return;
  }
  std::FILE* const stream = is_error ? stderr : stdout;
  std::fwrite(text.data(), 1, text.size(), stream);
  std::fflush(stream);
}

// A container has a host name of its own.
std::string os::ProcessIdSpace() { return HostName(); }

bool os::IsRunning(int process_id) {
  const HANDLE process = OpenProcess(SYNCHRONIZE, FALSE, process_id);
  if (process == nullptr) return GetLastError() != ERROR_INVALID_PARAMETER;
  const bool has_ended = WaitForSingleObject(process, 0) == WAIT_OBJECT_0;
  CloseHandle(process);
  return !has_ended;
}

}  // namespace capstan
