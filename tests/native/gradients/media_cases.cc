#include "gradients/cases.h"

namespace capstan::testing {

CAPSTAN_GRADIENT_CASES(Resampling) {
  const Input images = X({2, 3, 4, 2});
  const Tensor scale = Make({2}, {1.7, 0.6});
  const Tensor shift = Make({2}, {0.8, -0.3});
  for (const bool antialias : {false, true}) {
    const Attrs filter = {{"kernel_type", "keyscubic"}, {"antialias", antialias}};
    cases.Op("ScaleAndTranslate", {images, Ints({5, 3}), scale, shift}, filter).Float32();
    cases.Op("ScaleAndTranslateGrad", {X({2, 5, 3, 2}), images, scale, shift}, filter).Float32();
  }

  const Numbers tilt = {0.9, 0.4, -1.3, -0.3, 1.2, 0.6, 0.02, -0.03};
  const Numbers two = {0.9, 0.4, -1.3, -0.3, 1.2, 0.6, 0, 0, 2, 0, 0, 0, -1, 2, 0, 0};
  for (const char* mode : {"CONSTANT", "NEAREST", "REFLECT", "WRAP"}) {
    cases.Op("ImageProjectiveTransformV3", {images, Make({2, 8}, two), Ints({4, 3}), Make(0.5)},
             {{"interpolation", "BILINEAR"}, {"fill_mode", mode}});
  }
  cases.Op("ImageProjectiveTransformV2", {images, Make({1, 8}, tilt), Ints({3, 5})},
           {{"interpolation", "NEAREST"}});
}

CAPSTAN_GRADIENT_CASES(Pixels) {
  cases.Op("RGBToHSV", {X({2, 4, 3}, 0.1, 1)});
  cases.Op("RGBToHSV", {At(Make({3}, {0, 0.3, 0.8}, DType::kFloat64))});
  for (const char* padding : {"SAME", "VALID"}) {
    cases.Op("ExtractImagePatches", {X({2, 4, 5, 2})},
             {{"ksizes", Dims{1, 2, 3, 1}},
              {"strides", Dims{1, 1, 2, 1}},
              {"rates", Dims{1, 2, 1, 1}},
              {"padding", padding}});
    cases.Op(
        "ExtractVolumePatches", {X({2, 3, 2, 4, 2})},
        {{"ksizes", Dims{1, 2, 2, 1, 1}}, {"strides", Dims{1, 1, 1, 4, 1}}, {"padding", padding}});
  }
}

CAPSTAN_GRADIENT_CASES(RealFourier) {
  const Attrs wide = {{"Treal", DType::kFloat64}, {"Tcomplex", DType::kComplex128}};
  // Even and odd lengths, which read all of the input or cut it.
  for (const int64_t length : {1, 4, 5}) {
    cases.Op("RFFT", {X({2, 5}), Ints({length})}, wide);
    cases.Op("IRFFT", {Z({2, 3}), Ints({length})}, wide);
  }
  cases.Op("RFFT2D", {X({2, 4, 4}), Ints({3, 4})}, wide);
  cases.Op("IRFFT2D", {Z({2, 3, 3}), Ints({3, 4})}, wide);
  cases.Op("RFFT3D", {X({2, 3, 3}), Ints({2, 3, 3})}, wide);
  cases.Op("IRFFT3D", {Z({3, 2, 3}), Ints({2, 2, 3})}, wide);
  // One axis is padded, and the other is cut.
  for (const char* op : {"FFTND", "IFFTND", "IRFFTND"}) {
    cases.Op(op, {Z({4, 2, 2}), Ints({3, 2}), Ints({-1, 0})}, wide);
  }
  cases.Op("RFFTND", {X({3, 2, 3}), Ints({2, 4}), Ints({2, -3})}, wide);
}

}  // namespace capstan::testing
