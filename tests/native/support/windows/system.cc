#include "support/system.h"

#include "platform/files.h"
#include "platform/windows/handles.h"
#include "support/catch.h"

// It needs windows.h first.
#include <psapi.h>

namespace capstan::testing {

int64_t ResidentBytes() {
  PROCESS_MEMORY_COUNTERS counters = {};
  GetProcessMemoryInfo(GetCurrentProcess(), &counters, sizeof(counters));
  return static_cast<int64_t>(counters.WorkingSetSize);
}

void SetVariable(const std::string& name, const std::string& value) {
  SetEnvironmentVariableW(win32::Widen(name).c_str(),
                          value.empty() ? nullptr : win32::Widen(value).c_str());
}

int RunTestsInAChild(const std::string& tag) {
  const std::wstring program = win32::TextFrom(
      [](wchar_t* out, DWORD size) { return GetModuleFileNameW(nullptr, out, size); });
  std::wstring command = L"test " + win32::Widen(tag);
  STARTUPINFOW startup = {.cb = sizeof(startup)};
  PROCESS_INFORMATION child = {};
  DWORD status = 1;
  if (CreateProcessW(program.c_str(), command.data(), nullptr, nullptr, TRUE, 0, nullptr, nullptr,
                     &startup, &child)) {
    const win32::Handle handles[] = {win32::Handle(child.hProcess), win32::Handle(child.hThread)};
    WaitForSingleObject(child.hProcess, INFINITE);
    GetExitCodeProcess(child.hProcess, &status);
  }
  return static_cast<int>(status);
}

void CapThisProcess() {
  static const HANDLE job = CreateJobObjectW(nullptr, nullptr);
  JOBOBJECT_EXTENDED_LIMIT_INFORMATION limits = {};
  limits.BasicLimitInformation.LimitFlags =
      JOB_OBJECT_LIMIT_PROCESS_MEMORY | JOB_OBJECT_LIMIT_PROCESS_TIME;
  limits.BasicLimitInformation.PerProcessUserTimeLimit.QuadPart = 60 * 10'000'000;
  limits.ProcessMemoryLimit = size_t{1} << 30;
  REQUIRE(SetInformationJobObject(job, JobObjectExtendedLimitInformation, &limits, sizeof(limits)));
  static const bool is_assigned = AssignProcessToJobObject(job, GetCurrentProcess());
  REQUIRE(is_assigned);
}

void RunOnStackOf(size_t bytes, std::function<void()> body) {
  const auto run = [](void* function) -> DWORD {
    (*static_cast<std::function<void()>*>(function))();
    return 0;
  };
  const win32::Handle thread(
      CreateThread(nullptr, bytes, run, &body, STACK_SIZE_PARAM_IS_A_RESERVATION, nullptr));
  REQUIRE(thread != nullptr);
  WaitForSingleObject(thread.get(), INFINITE);
}

std::string FolderForTemporaryFiles() {
  return os::PortablePath(win32::Narrow(
      win32::TextFrom([](wchar_t* out, DWORD size) { return GetTempPathW(size, out); })));
}

}  // namespace capstan::testing
