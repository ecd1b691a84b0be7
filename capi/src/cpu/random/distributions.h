#pragma once

#include "cpu/random/draws.h"

// Distributions with parameters. Each takes the words that TensorFlow's takes, in the same order.

namespace capstan::cpu {

// These give number `index` of an op's stream. Parameters that have no distribution give NaN,
// unless TensorFlow has a value for them.
double DrawGamma(const Philox& stream, uint64_t index, double alpha);
// It draws again rather than exceed `most`, which is at least the rate.
double DrawPoisson(const Philox& stream, uint64_t index, double rate, double most);
// `dtype` is that of the parameters, whose rounding decides between methods.
double DrawBinomial(const Philox& stream, uint64_t index, double count, double probability,
                    DType dtype);

struct TruncatedNormalParameters {
  double mean;
  double deviation;
  double low;
  double high;
};

// Writes `count` numbers, `stride` apart, computed in the floating `dtype`.
void DrawTruncatedNormals(StreamReader& reader, const TruncatedNormalParameters& parameters,
                          DType dtype, double* out, int64_t stride, int64_t count);

}  // namespace capstan::cpu
