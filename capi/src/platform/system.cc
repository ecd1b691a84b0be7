#include "platform/system.h"

#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <climits>
#include <csignal>
#include <cstdint>
#include <cstdlib>
#include <fstream>

#include "platform/launch.h"

namespace capstan {
namespace {

std::atomic<size_t> lowered_memory_limit = SIZE_MAX;

// The number at `position` in a control-group file. 0 if there is none, as when it says "max".
int64_t ReadLimit(const std::string& path, int position = 0) {
  std::ifstream file(path);
  int64_t value = 0;
  for (int i = 0; i <= position; ++i) {
    if (!(file >> value)) return 0;
  }
  return std::max<int64_t>(value, 0);
}

// This process's control group, as "/a/b": that of version 1's cpu controller, or else version 2's.
std::string ProcessorGroup() {
  std::ifstream groups("/proc/self/cgroup");
  std::string unified;
  for (std::string line; std::getline(groups, line);) {
    const size_t first = line.find(':');
    const size_t second = line.find(':', first + 1);
    if (second == std::string::npos) continue;
    const std::string controllers = "," + line.substr(first + 1, second - first - 1) + ",";
    if (controllers.find(",cpu,") != std::string::npos) return line.substr(second + 1);
    if (controllers == ",,") unified = line.substr(second + 1);
  }
  return unified;
}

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

std::string LibraryPath(const char* name) {
  static const char anchor = 0;
  Dl_info self = {};
  if (dladdr(&anchor, &self) == 0 || self.dli_fname == nullptr) return name;
  std::string path = self.dli_fname;
  path.replace(path.rfind('/') + 1, std::string::npos, name);
  return access(path.c_str(), F_OK) == 0 ? path : name;
}

}  // namespace

size_t MemoryLimit() {
  static const size_t limit = [] {
    int64_t bytes = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
    for (const char* path :
         {"/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"}) {
      if (const int64_t quota = ReadLimit(path)) bytes = std::min(bytes, quota);
    }
    return static_cast<size_t>(bytes);
  }();
  return std::min(limit, lowered_memory_limit.load(std::memory_order_relaxed));
}

void LowerMemoryLimit(size_t bytes) { lowered_memory_limit = bytes; }

int UsableCores() {
  cpu_set_t mask;
  int64_t cores = sched_getaffinity(0, sizeof(mask), &mask) == 0 ? CPU_COUNT(&mask)
                                                                 : sysconf(_SC_NPROCESSORS_ONLN);
  // The ranks on one machine share its cores and its quota.
  const int ranks = ThisLaunch().local_size;
  cores = std::min(cores, (ThisLaunch().bound ? sysconf(_SC_NPROCESSORS_ONLN) : cores) / ranks);
  const auto apply = [&](int64_t quota, int64_t period) {
    if (quota > 0 && period > 0) cores = std::min(cores, (quota + period - 1) / period / ranks);
  };
  // A quota on any enclosing group binds too.
  for (std::string group = "/" + ProcessorGroup(); !group.empty(); group.resize(group.rfind('/'))) {
    const std::string version2 = "/sys/fs/cgroup" + group + "/cpu.max";
    const std::string version1 = "/sys/fs/cgroup/cpu" + group + "/cpu.cfs_";
    apply(ReadLimit(version2), ReadLimit(version2, 1));
    apply(ReadLimit(version1 + "quota_us"), ReadLimit(version1 + "period_us"));
  }
  return static_cast<int>(std::max<int64_t>(cores, 1));
}

size_t StackRemaining() {
  thread_local const uintptr_t bottom = StackBottom();
  return reinterpret_cast<uintptr_t>(__builtin_frame_address(0)) - bottom;
}

std::string HostName() {
  char name[HOST_NAME_MAX + 1] = {};
  gethostname(name, HOST_NAME_MAX);
  return name;
}

int ProcessId() { return getpid(); }

void* MapZeros(size_t bytes) {
  void* data = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  return data == MAP_FAILED ? nullptr : data;
}

void Unmap(void* data, size_t bytes) { munmap(data, bytes); }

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

bool CallInForkedChild(void (*handler)()) { return pthread_atfork(nullptr, nullptr, handler) == 0; }

bool CallAtExit(void (*handler)(int exit_status, void* argument), void* argument) {
  return on_exit(handler, argument) == 0;
}

void* LoadSymbol(const char* name, const char* symbol, std::string& reason) {
  void* library = dlopen(LibraryPath(name).c_str(), RTLD_NOW | RTLD_GLOBAL);
  void* found = library != nullptr ? dlsym(library, symbol) : nullptr;
  if (found == nullptr) {
    const char* error = dlerror();
    reason = error != nullptr ? error : "no reason was given";
  }
  return found;
}

}  // namespace capstan
