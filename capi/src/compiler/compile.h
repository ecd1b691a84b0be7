#pragma once

#include "graph/function.h"

// Rewrites of a program that no tape or trace will see. They come after differentiation, run the
// same loops as the plain ops, and never reach a saved file.

namespace capstan {

Program Compile(Program program);
// Only the passes that come after BandRows.
Program CompileWithoutBands(Program program);

// The passes, in their order.
// Inlines calls, drops identities, folds constants, and merges common subexpressions and reads.
// `program_of` gives the program of a function that is inlined, if not as it stands.
void Simplify(Program& program, Program (*program_of)(const Function&) = nullptr);
void Prune(Program& program);
// Groups the products, loops, cuts and joins that work on the same rows.
void BandRows(Program& program);
// Transposes once a matrix that several products use transposed, as a recurrent layer's gradient
// does.
void ShareTransposes(Program& program);
// Folds a bias and an activation into the matrix product or convolution before them.
void FoldEpilogues(Program& program);
void FuseElementwise(Program& program);

}  // namespace capstan
