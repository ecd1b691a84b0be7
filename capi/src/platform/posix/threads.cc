#include "platform/threads.h"

#include <pthread.h>
#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>
#ifdef __linux__
#include <linux/membarrier.h>
#include <sys/syscall.h>
#endif

#include <algorithm>
#include <csignal>
#include <cstdint>

#include "platform/machine.h"

namespace capstan {
namespace {

uintptr_t StackBottom() {
#ifdef __APPLE__
  return reinterpret_cast<uintptr_t>(pthread_get_stackaddr_np(pthread_self())) -
         pthread_get_stacksize_np(pthread_self());
#else
  pthread_attr_t attributes;
  if (pthread_getattr_np(pthread_self(), &attributes) != 0) return 0;
  void* start = nullptr;
  size_t size = 0;
  pthread_attr_getstack(&attributes, &start, &size);
  pthread_attr_destroy(&attributes);
  auto bottom = reinterpret_cast<uintptr_t>(start);
#ifndef __GLIBC__
  // musl gives only as much of the main thread's stack as has been used so far.
  if (rlimit limit = {}; getpid() == syscall(SYS_gettid) && getrlimit(RLIMIT_STACK, &limit) == 0) {
    const size_t most = std::min<rlim_t>(limit.rlim_cur, kThreadStackBytes);
    // The arguments and the environment may take a quarter of the limit.
    bottom -= std::max(size, most - most / 4) - size;
  }
#endif
  return bottom;
#endif
}

// The host's signals are for the host's threads. Faults stay open, for its crash reporter.
sigset_t HostSignals() {
  sigset_t signals;
  sigfillset(&signals);
  for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL}) sigdelset(&signals, fault);
  return signals;
}

}  // namespace

int OnlineCores() { return static_cast<int>(sysconf(_SC_NPROCESSORS_ONLN)); }

int AllowedCores() {
#ifdef __linux__
  if (cpu_set_t mask; sched_getaffinity(0, sizeof(mask), &mask) == 0) return CPU_COUNT(&mask);
#endif
  return OnlineCores();
}

size_t StackRemaining() {
  thread_local const uintptr_t bottom = StackBottom();
  return reinterpret_cast<uintptr_t>(__builtin_frame_address(0)) - bottom;
}

bool StartThread(void* (*run)(void*), void* argument) noexcept {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, kThreadStackBytes);
  pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
  const sigset_t blocked = HostSignals();
  sigset_t previous;
  pthread_sigmask(SIG_SETMASK, &blocked, &previous);
  pthread_t thread = {};
  const int error = pthread_create(&thread, &attributes, run, argument);
  pthread_sigmask(SIG_SETMASK, &previous, nullptr);
  pthread_attr_destroy(&attributes);
  return error == 0;
}

void NameThisThread(const char* name) {
#ifdef __APPLE__
  pthread_setname_np(name);
#else
  pthread_setname_np(pthread_self(), name);
#endif
}

void SleepWhile(const std::atomic<int32_t>& word, int32_t value) { word.wait(value); }

void WakeAll(std::atomic<int32_t>& word) { word.notify_all(); }

bool FenceAllThreads() {
#ifdef __linux__
  return syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED, 0, 0) == 0 &&
         syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0, 0) == 0;
#else
  return false;
#endif
}

}  // namespace capstan
