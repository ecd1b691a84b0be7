#include "platform/memory.h"

#include <malloc.h>

#include <cstdint>

#include "platform/machine.h"
#include "platform/pages.h"
#include "platform/windows/win32.h"

namespace capstan {

int64_t PhysicalMemory() {
  MEMORYSTATUSEX status = {.dwLength = sizeof(status)};
  GlobalMemoryStatusEx(&status);
  return static_cast<int64_t>(status.ullTotalPhys);
}

void* AllocateAligned(size_t bytes, size_t alignment) { return _aligned_malloc(bytes, alignment); }

void FreeAligned(void* block) { _aligned_free(block); }

// This heap gives a large block's pages back as it is freed.
void DiscardPages(void*, size_t) {}

void TrimHeap() { _heapmin(); }

void* MapZeros(size_t bytes) {
  return VirtualAlloc(nullptr, bytes, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE);
}

void Unmap(void* data, size_t) { VirtualFree(data, 0, MEM_RELEASE); }

void* ReservePages(size_t bytes) {
  return VirtualAlloc(nullptr, bytes, MEM_RESERVE, PAGE_READWRITE);
}

bool CommitPages(void* start, size_t bytes) {
  return VirtualAlloc(start, bytes, MEM_COMMIT, PAGE_READWRITE) != nullptr;
}

bool PreferHugePages(void*, size_t, bool) { return false; }

void OfferPages(void* start, size_t bytes) {
  VirtualAlloc(start, bytes, MEM_RESET, PAGE_READWRITE);
}

void ReleasePages(void* start, size_t bytes) { VirtualFree(start, bytes, MEM_DECOMMIT); }

}  // namespace capstan
