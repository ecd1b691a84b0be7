#include "platform/loading.h"

#include <dlfcn.h>

namespace capstan {

SharedLibrary SharedLibrary::Load(const std::string& name, int version, std::string& reason) {
#ifdef __APPLE__
  const std::string file = "lib" + name + "." + std::to_string(version) + ".dylib";
#else
  const std::string file = "lib" + name + ".so." + std::to_string(version);
#endif
  void* handle = dlopen(file.c_str(), RTLD_NOW | RTLD_GLOBAL);
  if (handle == nullptr) {
    const char* error = dlerror();
    reason = error != nullptr ? error : "no reason was given";
  }
  return SharedLibrary(handle);
}

SharedLibrary SharedLibrary::OfProcess() { return SharedLibrary(dlopen(nullptr, RTLD_NOW)); }

void* SharedLibrary::Find(const char* symbol) const { return dlsym(handle_, symbol); }

}  // namespace capstan
