#pragma once

namespace capstan {

// Instructions that multiply narrow numbers and sum the products. Each is usable only along with
// the vectors that it extends, which the system may not have turned on.
struct DotInstructions {
  bool avx512_bfloat16 = false;
  bool avx512_bytes = false;
  bool avx_bytes = false;
  bool neon_bytes = false;
};

DotInstructions FindDotInstructions();

}  // namespace capstan
