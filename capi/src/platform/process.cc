#include "platform/process.h"

#include <pthread.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <csignal>
#include <cstdlib>

namespace capstan {

std::string HostName() {
  char name[HOST_NAME_MAX + 1] = {};
  gethostname(name, HOST_NAME_MAX);
  return name;
}

int ProcessId() { return getpid(); }

std::optional<std::string> EnvironmentVariable(const char* name) {
  const char* text = std::getenv(name);
  if (text == nullptr || *text == '\0') return std::nullopt;
  return text;
}

void SetEnvironmentDefault(const char* name, const char* value) { setenv(name, value, 0); }

bool CallAroundFork(void (*before)(), void (*in_parent)(), void (*in_child)()) {
  return pthread_atfork(before, in_parent, in_child) == 0;
}

bool CallAtExit(void (*handler)(int exit_status, void* argument), void* argument) {
  return on_exit(handler, argument) == 0;
}

void KeepingSignalHandlers(void (*run)(void*) noexcept, void* argument) {
  constexpr std::array kSignals = {SIGSEGV, SIGBUS, SIGFPE,  SIGILL,
                                   SIGABRT, SIGINT, SIGTERM, SIGHUP};
  std::array<struct sigaction, kSignals.size()> actions = {};
  for (size_t i = 0; i < kSignals.size(); ++i) sigaction(kSignals[i], nullptr, &actions[i]);
  run(argument);
  for (size_t i = 0; i < kSignals.size(); ++i) sigaction(kSignals[i], &actions[i], nullptr);
}

}  // namespace capstan
