#pragma once

#include <memory>
#include <optional>
#include <string>

namespace capstan {

std::string HostName();
int ProcessId();

// Nothing if it is unset or empty.
std::optional<std::string> EnvironmentVariable(const char* name);
// A value that the user has set stays.
void SetEnvironmentDefault(const char* name, const char* value);

// Each returns whether the handlers could be registered. Any of a fork's may be null.
bool CallAroundFork(void (*before)(), void (*in_parent)(), void (*in_child)());
// For one handler only. Where the system does not tell the status, it is 0.
bool CallAtExit(void (*handler)(int exit_status, void* argument), void* argument);

// Puts back, when it ends, the handlers that the host had for faults and for requests to stop.
class SignalHandlersKept {
 public:
  SignalHandlersKept();
  ~SignalHandlersKept();

 private:
  struct Handlers;
  std::unique_ptr<Handlers> handlers_;
};

}  // namespace capstan
