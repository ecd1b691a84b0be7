#include "platform/threads.h"

#include <linux/membarrier.h>
#include <pthread.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdint>

#include "platform/control_groups.h"
#include "platform/launch.h"

namespace capstan {
namespace {

uintptr_t StackBottom() {
  pthread_attr_t attributes;
  if (pthread_getattr_np(pthread_self(), &attributes) != 0) return 0;
  void* bottom = nullptr;
  size_t size = 0;
  pthread_attr_getstack(&attributes, &bottom, &size);
  pthread_attr_destroy(&attributes);
  return reinterpret_cast<uintptr_t>(bottom);
}

// The host's signals are for the host's threads. Faults stay open, for its crash reporter.
sigset_t HostSignals() {
  sigset_t signals;
  sigfillset(&signals);
  for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL}) sigdelset(&signals, fault);
  return signals;
}

}  // namespace

int UsableCores() {
  cpu_set_t mask;
  int64_t cores = sched_getaffinity(0, sizeof(mask), &mask) == 0 ? CPU_COUNT(&mask)
                                                                 : sysconf(_SC_NPROCESSORS_ONLN);
  // The ranks on one machine share its cores and its quota.
  const Launch& launch = ThisLaunch();
  const int ranks = launch.local_size;
  int64_t shared = launch.bound ? sysconf(_SC_NPROCESSORS_ONLN) : cores;
  if (launch.shared_cores > 0) shared = launch.shared_cores;
  cores = std::min(cores, shared / ranks);
  cores = std::min(cores, ReadGroupLimits().value_or(GroupLimits()).cores / ranks);
  return static_cast<int>(std::max<int64_t>(cores, 1));
}

size_t StackRemaining() {
  thread_local const uintptr_t bottom = StackBottom();
  return reinterpret_cast<uintptr_t>(__builtin_frame_address(0)) - bottom;
}

bool StartThread(void* (*run)(void*), void* argument) noexcept {
  const sigset_t blocked = HostSignals();
  sigset_t previous;
  pthread_sigmask(SIG_SETMASK, &blocked, &previous);
  pthread_t thread = {};
  const int error = pthread_create(&thread, nullptr, run, argument);
  pthread_sigmask(SIG_SETMASK, &previous, nullptr);
  if (error == 0) pthread_detach(thread);
  return error == 0;
}

void NameThisThread(const char* name) { pthread_setname_np(pthread_self(), name); }

bool FenceAllThreads() {
  return syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED, 0, 0) == 0 &&
         syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0, 0) == 0;
}

}  // namespace capstan
