#include "gradients/cases.h"

namespace capstan::testing {

CAPSTAN_GRADIENT_CASES(Images) {
  for (const char* padding : {"SAME", "VALID"}) {
    cases
        .Op("Dilation2D", {X({2, 5, 4, 2}), X({2, 3, 2})},
            {{"strides", Dims{1, 1, 2, 1}}, {"rates", Dims{1, 2, 1, 1}}, {"padding", padding}})
        .Order(1);
  }
  // No sample lies near a pixel's centre, where the slope jumps.
  const Tensor boxes = Make({2, 4}, {0.1, 0.2, 0.8, 0.9, 1.3, 0.6, 0.2, 0.25});
  const Input image = X({2, 3, 4, 2});
  for (const Dims& size : {Dims{3, 2}, Dims{1, 1}}) {
    cases.Op("CropAndResize", {image, At(boxes), Ints({1, 0}), Ints(size)}).Float32().Order(1);
  }
  cases
      .Op("CropAndResize",
          {image, At(Make({2, 4}, {0.1, 0.2, 0.8, 0.9, 1.3, 0.6, 0.1, 0.25})), Ints({1, 1}),
           Ints({3, 2})},
          {{"method", "nearest"}})
      .Float32();
  cases
      .Op("CropAndResizeGradImage", {X({2, 3, 2, 2}), At(boxes), Ints({1, 0}), Ints({2, 3, 4, 2})},
          {{"T", DType::kFloat32}})
      .Float32()
      .Order(1);
}

CAPSTAN_GRADIENT_CASES(Fourier) {
  for (const char* op : {"FFT", "IFFT", "FFT2D", "IFFT2D", "FFT3D", "IFFT3D"}) {
    cases.Op(op, {Z({2, 3, 2})});
  }
}

}  // namespace capstan::testing
