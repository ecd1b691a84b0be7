#pragma once

#include <functional>
#include <new>

// The library's threads that run ops on their own never run the host's code: a JVM does not know
// them, and a host that is exiting cannot take the call.

namespace capstan {

void MarkBackgroundThread();
bool IsBackgroundThread();

void PostponeHostCall(std::function<void()> call);
// Makes the calls that were postponed, unless this is a background thread. Hold no lock.
void MakePostponedHostCalls() noexcept;

// For a call that nothing waits for, such as a deallocator's.
template <typename Body>
void CallOnHostThread(const Body& body) noexcept {
  if (!IsBackgroundThread()) return body();
  try {
    PostponeHostCall(body);
  } catch (const std::bad_alloc&) {
    body();
  }
}

}  // namespace capstan
