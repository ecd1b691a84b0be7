#pragma once

#include "cpu/fused/bands.h"
#include "graph/program.h"

namespace capstan {

// Every instruction of `program` is RowWise, and what one needs whole is an argument.
cpu::BandLayout LayOutBands(const Program& program);

}  // namespace capstan
