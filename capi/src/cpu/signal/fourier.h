#pragma once

#include <complex>
#include <cstdint>

namespace capstan::cpu {

// The discrete Fourier transform along the middle axis of [outer, length, inner], in place. The
// inverse is scaled by 1 / length. Any length costs O(n log n).
void Fourier(std::complex<double>* data, int64_t outer, int64_t length, int64_t inner,
             bool inverse);

}  // namespace capstan::cpu
