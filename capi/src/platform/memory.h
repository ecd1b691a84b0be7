#pragma once

#include <cstddef>

namespace capstan {

// The machine's memory in bytes, or the container's limit if that is lower.
size_t MemoryLimit();
// What this process can hold without being slowed down or crowding out the machine's other ranks.
size_t MemoryShare();
// A container can be resized while it runs. This looks again, at most once a second.
void RefreshMemoryLimit();
// For tests of what happens when memory runs out.
void LowerMemoryLimit(size_t bytes);

// From the C library's heap. Null if there is no room.
void* AllocateAligned(size_t bytes, size_t alignment);
void FreeAligned(void* block);
// The heap keeps what is freed. The first gives the system the whole pages of a block that is
// about to be freed, and the second, which is slower, what it can of all that has been.
void DiscardPages(void* block, size_t bytes);
void TrimHeap();

// Zeros that take no memory until they are written. Null if there is no room for them.
void* MapZeros(size_t bytes);
void Unmap(void* data, size_t bytes);

}  // namespace capstan
