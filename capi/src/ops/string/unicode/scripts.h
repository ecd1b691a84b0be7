#pragma once

#include <cstdint>

namespace capstan {

// ICU's UScriptCode, which is -1 for what is no code point.
int32_t ScriptOf(char32_t character);

}  // namespace capstan
