#include "platform/caches.h"

#include <bit>
#include <vector>

#include "platform/windows/win32.h"

namespace capstan {

int64_t ReadSecondLevelCacheBytes() {
  using Entry = SYSTEM_LOGICAL_PROCESSOR_INFORMATION;
  DWORD bytes = 0;
  GetLogicalProcessorInformation(nullptr, &bytes);
  std::vector<Entry> entries(bytes / sizeof(Entry));
  if (entries.empty() || GetLogicalProcessorInformation(entries.data(), &bytes) == 0) return 0;
  for (const Entry& entry : entries) {
    if (entry.Relationship != RelationCache || entry.Cache.Level != 2) continue;
    return int64_t{entry.Cache.Size} / std::max(std::popcount(entry.ProcessorMask), 1);
  }
  return 0;
}

}  // namespace capstan
