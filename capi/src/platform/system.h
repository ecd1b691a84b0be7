#pragma once

#include <cstddef>
#include <string>

// Every call to the operating system is here, or for files in formats/files/.

namespace capstan {

// The machine's memory in bytes, or the container's limit if that is lower.
size_t MemoryLimit();
// For tests of what happens when memory runs out.
void LowerMemoryLimit(size_t bytes);

// The cores that this process may use, under its affinity mask and its container's quota.
int UsableCores();

// Bytes of stack that the calling thread has left.
size_t StackRemaining();

std::string HostName();
int ProcessId();

// Zeros that take no memory until they are written. Null if there is no room for them.
void* MapZeros(size_t bytes);
void Unmap(void* data, size_t bytes);

// Runs `run(argument)` on a thread that nobody joins, and that takes none of the host's signals.
// False if the system has no thread to give.
bool StartThread(void* (*run)(void*), void* argument) noexcept;
void NameThisThread(const char* name);

// Each returns whether the handler could be registered.
bool CallInForkedChild(void (*handler)());
bool CallAtExit(void (*handler)(int exit_status, void* argument), void* argument);

// A symbol of the library `name`, from beside this one or else from wherever the system's loader
// looks. The library joins the process's global scope. On failure, null and the loader's reason.
void* LoadSymbol(const char* name, const char* symbol, std::string& reason);

}  // namespace capstan
