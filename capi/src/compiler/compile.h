#pragma once

#include "graph/function.h"

// Rewrites of a program that no tape or trace will see. They come after differentiation, are as
// accurate as the plain ops, and never reach a saved file.

namespace capstan {

Program Compile(Program program);
// Only the passes that come after BandRows.
Program CompileWithoutBands(Program program);

// The passes, in their order.
// Inlines calls, drops identities, folds constants, and merges common subexpressions and reads.
// `program_of` gives the program of a function that is inlined, if not as it stands.
void Simplify(Program& program, Program (*program_of)(const Function&) = nullptr);
void Prune(Program& program);
// Drops casts and factors that change nothing, transposes that a product can read through, and
// workspaces that no gradient reads.
void DropNeedlessWork(Program& program);
// Groups the products, loops, cuts and joins that work on the same rows.
void BandRows(Program& program);
// Transposes once a matrix that several products use transposed, as a recurrent layer's gradient
// does.
void ShareTransposes(Program& program);
// Folds scales, shifts, a residual and an activation into the matrix product or convolution before
// them, and padding and the order of a filter's axes into the one after them.
void FoldEpilogues(Program& program);
// Keeps what is computed from weights and constants alone until one of them changes.
void RememberWeightWork(Program& program);
void FuseElementwise(Program& program);

}  // namespace capstan
