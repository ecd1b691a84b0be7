#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

namespace capstan {

// Of the threads that we start. Systems' defaults are as small as 128 KB.
inline constexpr size_t kThreadStackBytes = size_t{8} << 20;

// The cores that this process may use, under its affinity mask and its container's quota.
int UsableCores();

// Bytes of stack that the calling thread has left.
size_t StackRemaining();

// Runs `run(argument)` on a thread that nobody joins, and that takes none of the host's signals.
// False if the system has no thread to give.
bool StartThread(void* (*run)(void*), void* argument) noexcept;
void NameThisThread(const char* name);

// Sleeps until the word no longer holds `value`, and WakeAll has been called on it. The C++
// library's own wait would poll on Windows.
void SleepWhile(const std::atomic<int32_t>& word, int32_t value);
void WakeAll(std::atomic<int32_t>& word);

// Acts as a full memory fence on every thread of the process, so that code which runs often needs
// none of its own against code which runs rarely. False if the system cannot do it.
bool FenceAllThreads();

}  // namespace capstan
