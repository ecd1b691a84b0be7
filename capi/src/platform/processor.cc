#include "platform/processor.h"

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#endif

namespace capstan {

DotInstructions FindDotInstructions() {
  DotInstructions found;
#if defined(__x86_64__)
  unsigned eax = 0;
  unsigned ebx = 0;
  unsigned ecx = 0;
  unsigned edx = 0;
  if (__get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) == 0) return found;
  found.avx512_bytes = (ecx >> 11 & 1) != 0;
  if (eax < 1) return found;  // The last subleaf.
  __get_cpuid_count(7, 1, &eax, &ebx, &ecx, &edx);
  found.avx_bytes = (eax >> 4 & 1) != 0;
  found.avx512_bfloat16 = (eax >> 5 & 1) != 0;
#elif defined(__ARM_FEATURE_DOTPROD)
  found.neon_bytes = true;
#elif defined(__aarch64__) && defined(__linux__)
  found.neon_bytes = (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
#endif
  return found;
}

}  // namespace capstan
