// Windows kills a process's other threads before it unloads its libraries, and they may have held
// any lock. So nothing of ours may run then, and the library is never unloaded sooner.

#include <new>

#include "platform/windows/win32.h"

extern "C" BOOLEAN WINAPI RtlDllShutdownInProgress();

namespace capstan {
namespace {

// Our threads, and the destructors below, outlive a host's FreeLibrary.
bool PinThisLibrary() {
  static const wchar_t anchor = 0;
  HMODULE self = nullptr;
  return GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_PIN | GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS,
                            &anchor, &self);
}

[[maybe_unused]] const bool is_pinned = PinThisLibrary();

struct Destructor {
  void (*run)(void*);
  void* object;
  Destructor* earlier;
};

thread_local Destructor* last_destructor = nullptr;

void WINAPI EndThread(void* list) {
  // A fiber may be deleted by another thread than the one that it ran on.
  if (RtlDllShutdownInProgress() || list != &last_destructor) return;
  while (Destructor* const last = last_destructor) {
    last_destructor = last->earlier;
    last->run(last->object);
    delete last;
  }
}

}  // namespace

// Takes the place of MinGW's, which runs the destructors of thread_local objects as the process
// ends too, and always under the loader's lock.
extern "C" int __cxa_thread_atexit(void (*run)(void*), void* object, void*) noexcept {
  static const DWORD slot = FlsAlloc(EndThread);
  auto* const added = new (std::nothrow) Destructor{run, object, last_destructor};
  if (added == nullptr) return -1;
  last_destructor = added;
  return FlsSetValue(slot, &last_destructor) ? 0 : -1;
}

}  // namespace capstan
