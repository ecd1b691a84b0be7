#pragma once

#include <string>

namespace capstan {

// A symbol of the library `name`, from beside this one or else from wherever the system's loader
// looks. The library joins the process's global scope. On failure, null and the loader's reason.
void* LoadSymbol(const char* name, const char* symbol, std::string& reason);

}  // namespace capstan
