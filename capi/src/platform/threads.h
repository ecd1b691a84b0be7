#pragma once

#include <cstddef>

namespace capstan {

// The cores that this process may use, under its affinity mask and its container's quota.
int UsableCores();

// Bytes of stack that the calling thread has left.
size_t StackRemaining();

// Runs `run(argument)` on a thread that nobody joins, and that takes none of the host's signals.
// False if the system has no thread to give.
bool StartThread(void* (*run)(void*), void* argument) noexcept;
void NameThisThread(const char* name);

// Acts as a full memory fence on every thread of the process, so that code which runs often needs
// none of its own against code which runs rarely. False if the system cannot do it.
bool FenceAllThreads();

}  // namespace capstan
