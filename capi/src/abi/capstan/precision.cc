#include "capstan/precision.h"

#include "abi/boundary.h"
#include "abi/frames.h"
#include "cpu/gemm/bfloat16/rounding.h"

using namespace capstan;
using namespace capstan::abi;

Capstan_Frame* Capstan_FrameWithBfloat16Products(Capstan_Frame* frame, unsigned char enabled) {
  return Guard(nullptr, [&] {
    Frame result = FrameOf(frame);
    result.bfloat16_products = enabled != 0;
    return new Capstan_Frame{std::move(result)};
  });
}

unsigned char Capstan_HasBfloat16Products() { return cpu::HasBfloat16Products() ? 1 : 0; }
