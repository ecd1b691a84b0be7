#include "platform/process.h"

#include <pthread.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <map>

namespace capstan {

std::string HostName() {
  char name[256] = {};
  gethostname(name, sizeof(name) - 1);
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
#ifdef __GLIBC__
  return on_exit(handler, argument) == 0;
#else
  static const auto call = [=] { handler(0, argument); };
  return std::atexit([] { call(); }) == 0;
#endif
}

struct SignalHandlersKept::Handlers : std::map<int, struct sigaction> {};

SignalHandlersKept::SignalHandlersKept() : handlers_(std::make_unique<Handlers>()) {
  for (const int signal : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGINT, SIGTERM, SIGHUP}) {
    sigaction(signal, nullptr, &(*handlers_)[signal]);
  }
}

SignalHandlersKept::~SignalHandlersKept() {
  for (const auto& [signal, handler] : *handlers_) sigaction(signal, &handler, nullptr);
}

}  // namespace capstan
