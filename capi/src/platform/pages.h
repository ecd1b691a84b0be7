#pragma once

#include <cstddef>

// Address space that takes memory only where it is in use.

namespace capstan {

// Null if there is no room. Unmap, in platform/memory.h, gives it back.
void* ReservePages(size_t bytes);
// Makes a part of it usable. False if there is no memory for that.
bool CommitPages(void* start, size_t bytes);
// Both give up the contents of a part, which starts and ends at multiples of 4 KiB and must then be
// committed again. The system takes offered pages only when it needs them, and until then they cost
// little to use again.
void OfferPages(void* start, size_t bytes);
void ReleasePages(void* start, size_t bytes);

inline constexpr size_t kHugePageBytes = size_t{2} << 20;
// Whether a part is to get its memory in huge pages. False if the system takes no such wish.
bool PreferHugePages(void* start, size_t bytes, bool preferred);

}  // namespace capstan
