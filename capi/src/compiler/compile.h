#pragma once

#include "graph/function.h"

// Rewrites of a program that no tape or trace will see. They come after differentiation, are as
// accurate as the plain ops, and never reach a saved file.

namespace capstan {

Program Compile(Program program);
// Only the passes that come after BandRows.
Program CompileWithoutBands(Program program);

// The passes, in their order.
// Inlines calls, drops identities and casts that are such, folds constants, and merges common
// subexpressions and reads. `program_of` gives the program of a function that is inlined, if not as
// it stands.
void Simplify(Program& program, Program (*program_of)(const Function&) = nullptr);
// The same, but it keeps all that a tape sees: calls, reads, and ops that change a gradient.
void SimplifyForRecorders(Program& program);
void Prune(Program& program);
// Puts our fused op in place of Keras's chain of moments, and says whether there was one. It is
// right under tapes and traces too.
bool FindBatchNorms(Program& program);
// Drops factors that change nothing, transposes that a product can read through, padding
// that a pool can do without, and workspaces that no gradient reads.
void DropNeedlessWork(Program& program);
// Groups the products, loops, cuts and joins that work on the same rows.
void BandRows(Program& program);
// Transposes once a matrix that several products use transposed, as a recurrent layer's gradient
// does.
void ShareTransposes(Program& program);
// Folds scales, shifts, a residual and an activation into the matrix product or convolution before
// them, and padding and the order of a filter's axes into the one after them.
void FoldEpilogues(Program& program);
// Lets folded convolutions that feed only each other pass their images on in bands.
void ChainConvolutions(Program& program);
// Joins a batch norm with its residual and rectifier, and a rectifier's gradient with that of the
// batch norm, bias or scale before it.
void FuseChannelPasses(Program& program);
// Keeps what is computed from weights and constants alone until one of them changes.
void RememberWeightWork(Program& program);
void FuseElementwise(Program& program);
// Skips the reads of small variables while no weight changes. Between large kernels, each would
// find the caches cold.
void HoldSmallWeights(Program& program);

}  // namespace capstan
