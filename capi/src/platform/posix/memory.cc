#include "platform/memory.h"

#include <sys/mman.h>
#include <unistd.h>
#ifdef __APPLE__
#include <malloc/malloc.h>
#else
#include <malloc.h>
#endif

#include <cstdint>
#include <cstdlib>
#include <span>

#include "platform/machine.h"
#include "platform/pages.h"

namespace capstan {
namespace {

std::span<char> WholePagesOf(void* block, size_t bytes) {
  const auto page = static_cast<uintptr_t>(sysconf(_SC_PAGESIZE));
  const auto start = reinterpret_cast<uintptr_t>(block);
  const uintptr_t first = (start + page - 1) / page * page;
  const uintptr_t end = (start + bytes) / page * page;
  return {reinterpret_cast<char*>(first), first < end ? end - first : 0};
}

bool Advise(std::span<char> pages, int advice) {
  return pages.empty() || madvise(pages.data(), pages.size(), advice) == 0;
}

}  // namespace

int64_t PhysicalMemory() { return int64_t{sysconf(_SC_PHYS_PAGES)} * sysconf(_SC_PAGESIZE); }

void* AllocateAligned(size_t bytes, size_t alignment) {
  return std::aligned_alloc(alignment, (bytes + alignment - 1) / alignment * alignment);
}

void FreeAligned(void* block) { std::free(block); }

void DiscardPages(void* block, size_t bytes) { Advise(WholePagesOf(block, bytes), MADV_DONTNEED); }

void TrimHeap() {
#ifdef __GLIBC__
  malloc_trim(0);
#elif defined(__APPLE__)
  malloc_zone_pressure_relief(nullptr, 0);
#endif
}

void* MapZeros(size_t bytes) {
  void* data = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  return data == MAP_FAILED ? nullptr : data;
}

void Unmap(void* data, size_t bytes) { munmap(data, bytes); }

void* ReservePages(size_t bytes) { return MapZeros(bytes); }

bool CommitPages(void*, size_t) { return true; }

bool PreferHugePages([[maybe_unused]] void* start, [[maybe_unused]] size_t bytes,
                     [[maybe_unused]] bool preferred) {
#ifdef MADV_HUGEPAGE
  return madvise(start, bytes, preferred ? MADV_HUGEPAGE : MADV_NOHUGEPAGE) == 0;
#else
  return false;
#endif
}

void OfferPages(void* start, size_t bytes) {
  if (!Advise(WholePagesOf(start, bytes), MADV_FREE)) ReleasePages(start, bytes);
}

void ReleasePages(void* start, size_t bytes) {
#ifdef __APPLE__
  // MADV_DONTNEED is only a hint there.
  const std::span<char> pages = WholePagesOf(start, bytes);
  if (pages.empty()) return;
  mmap(pages.data(), pages.size(), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED,
       -1, 0);
#else
  DiscardPages(start, bytes);
#endif
}

}  // namespace capstan
