#pragma once

#include <cstdint>

#include "core/dtype.h"

// Colour spaces and adjustments. `out` may be `in`. Hues are in turns.

namespace capstan::cpu {

// `dtype` is float32 or float64.
void RgbToHsv(DType dtype, const void* in, int64_t pixels, void* out);
void HsvToRgb(DType dtype, const void* in, int64_t pixels, void* out);

// These take and give RGB. `delta` is finite.
void ShiftHue(const float* in, int64_t pixels, float delta, float* out);
void ScaleSaturation(const float* in, int64_t pixels, float scale, float* out);

// Scales each channel's distances from its mean over its image.
void ScaleContrast(const float* in, int64_t images, int64_t pixels, int64_t channels, float factor,
                   float* out);

}  // namespace capstan::cpu
