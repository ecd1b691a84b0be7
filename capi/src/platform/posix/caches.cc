#include "platform/caches.h"

#include <unistd.h>
#ifdef __APPLE__
#include <sys/sysctl.h>
#endif

#include <bit>
#include <cctype>
#include <fstream>
#include <string>

namespace capstan {
namespace {

#ifdef __APPLE__
// Some are 32 bits wide, and fill the low half.
int64_t KernelNumber(const char* name) {
  int64_t number = 0;
  size_t size = sizeof(number);
  return sysctlbyname(name, &number, &size, nullptr, 0) == 0 ? number : 0;
}
#else
// From a mask such as "00000001,00000001".
int CountProcessors(const std::string& mask) {
  int count = 0;
  for (const unsigned char digit : mask) {
    if (std::isxdigit(digit) == 0) continue;
    count += std::popcount<unsigned>(digit <= '9' ? digit - '0' : std::tolower(digit) - 'a' + 10);
  }
  return count;
}
#endif

}  // namespace

int64_t ReadSecondLevelCacheBytes() {
#ifdef __APPLE__
  const int64_t sharers = KernelNumber("hw.perflevel0.cpusperl2");
  return sharers > 0 ? KernelNumber("hw.perflevel0.l2cachesize") / sharers
                     : KernelNumber("hw.l2cachesize");
#else
  // The first two are the first level's data and instructions.
  const std::string folder = "/sys/devices/system/cpu/cpu0/cache/index2/";
  int level = 0;
  int64_t kibibytes = 0;
  std::string sharers;
  std::ifstream(folder + "level") >> level;
  std::ifstream(folder + "size") >> kibibytes;
  std::ifstream(folder + "shared_cpu_map") >> sharers;
  if (level == 2 && kibibytes > 0) return kibibytes * 1024 / std::max(CountProcessors(sharers), 1);
#ifdef _SC_LEVEL2_CACHE_SIZE
  return std::max<int64_t>(sysconf(_SC_LEVEL2_CACHE_SIZE), 0);
#else
  return 0;
#endif
#endif
}

}  // namespace capstan
