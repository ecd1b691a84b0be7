#include "platform/loading.h"

// Only MPI is loaded this way, and Microsoft's has neither of the interfaces that we know.

namespace capstan {

SharedLibrary SharedLibrary::Load(const std::string&, int, std::string& reason) {
  reason = "it is not supported on Windows, so use Linux or WSL for several ranks";
  return SharedLibrary(nullptr);
}

SharedLibrary SharedLibrary::OfProcess() { return SharedLibrary(nullptr); }

void* SharedLibrary::Find(const char*) const { return nullptr; }

}  // namespace capstan
