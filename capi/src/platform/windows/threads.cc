#include "platform/threads.h"

#include <bit>
#include <new>

#include "platform/machine.h"
#include "platform/windows/win32.h"

namespace capstan {

int OnlineCores() { return static_cast<int>(GetActiveProcessorCount(ALL_PROCESSOR_GROUPS)); }

int AllowedCores() {
  // Both masks are empty for a process that spans several groups of 64.
  DWORD_PTR own = 0;
  DWORD_PTR all = 0;
  GetProcessAffinityMask(GetCurrentProcess(), &own, &all);
  return own != 0 ? std::popcount(own) : OnlineCores();
}

size_t StackRemaining() {
  ULONG_PTR bottom = 0;
  ULONG_PTR top = 0;
  GetCurrentThreadStackLimits(&bottom, &top);
  return reinterpret_cast<uintptr_t>(__builtin_frame_address(0)) - bottom;
}

bool StartThread(void* (*run)(void*), void* argument) noexcept {
  struct Start {
    void* (*run)(void*);
    void* argument;
  };
  auto* const start = new (std::nothrow) Start{run, argument};
  if (start == nullptr) return false;
  const auto enter = [](void* erased) -> DWORD {
    const Start copy = *static_cast<Start*>(erased);
    delete static_cast<Start*>(erased);
    copy.run(copy.argument);
    return 0;
  };
  const HANDLE thread = CreateThread(nullptr, kThreadStackBytes, enter, start,
                                     STACK_SIZE_PARAM_IS_A_RESERVATION, nullptr);
  if (thread == nullptr) {
    delete start;
    return false;
  }
  CloseHandle(thread);
  return true;
}

void NameThisThread(const char* name) {
  // Windows Server 2016 has it here alone.
  const FARPROC found = GetProcAddress(GetModuleHandleW(L"kernelbase.dll"), "SetThreadDescription");
  if (found == nullptr) return;
  std::bit_cast<HRESULT(WINAPI*)(HANDLE, PCWSTR)>(found)(GetCurrentThread(),
                                                         win32::Widen(name).c_str());
}

void SleepWhile(const std::atomic<int32_t>& word, int32_t value) {
  while (word.load() == value) {
    WaitOnAddress(const_cast<std::atomic<int32_t>*>(&word), &value, sizeof(value), INFINITE);
  }
}

void WakeAll(std::atomic<int32_t>& word) { WakeByAddressAll(&word); }

bool FenceAllThreads() {
  FlushProcessWriteBuffers();
  return true;
}

}  // namespace capstan
