#pragma once

#include <string>

namespace capstan {

// A shared library that stays loaded, and whose symbols join the process's global scope.
class SharedLibrary {
 public:
  // From wherever the system's loader looks. `version` is that of its interface, as in
  // libNAME.so.VERSION. On failure it is false, and `reason` is the loader's.
  static SharedLibrary Load(const std::string& name, int version, std::string& reason);
  // All that is in the global scope already.
  static SharedLibrary OfProcess();

  explicit operator bool() const { return handle_ != nullptr; }
  // Null if it has none.
  void* Find(const char* symbol) const;

 private:
  explicit SharedLibrary(void* handle) : handle_(handle) {}

  void* handle_;
};

}  // namespace capstan
