#include "platform/loading.h"

#include <dlfcn.h>
#include <unistd.h>

namespace capstan {
namespace {

std::string LibraryPath(const char* name) {
  static const char anchor = 0;
  Dl_info self = {};
  if (dladdr(&anchor, &self) == 0 || self.dli_fname == nullptr) return name;
  std::string path = self.dli_fname;
  path.replace(path.rfind('/') + 1, std::string::npos, name);
  return access(path.c_str(), F_OK) == 0 ? path : name;
}

}  // namespace

void* LoadSymbol(const char* name, const char* symbol, std::string& reason) {
  void* library = dlopen(LibraryPath(name).c_str(), RTLD_NOW | RTLD_GLOBAL);
  void* found = library != nullptr ? dlsym(library, symbol) : nullptr;
  if (found == nullptr) {
    const char* error = dlerror();
    reason = error != nullptr ? error : "no reason was given";
  }
  return found;
}

}  // namespace capstan
