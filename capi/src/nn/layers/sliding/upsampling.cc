#include "nn/layers/padding.h"
#include "nn/layers/sliding/window.h"

namespace capstan::nn {
namespace {

// Each item along the axes after the first, that many times.
Tensor RepeatedAlong(Tensor x, const Dims& times) {
  for (int axis = 1; x && axis <= std::ssize(times); ++axis) {
    const int64_t count = times[axis - 1];
    const Tensor places = Call<"Range">({Int(0), ScaledLength(x, axis, count), Int(1)});
    x = Call<"GatherV2">({x, Call<"FloorDiv">({places, Int(count)}), Int(axis)});
  }
  return x;
}

Tensor UpsampleImage(const LayerCall& c) {
  const Tensor x = c.input();
  kSpaces[1].ChannelsOf(x);
  const Dims& size = c.args.Ints("size");
  const Tensors inputs = {x,
                          Call<"Pack">({ScaledLength(x, 1, size[0]), ScaledLength(x, 2, size[1])})};
  const Attrs attrs = {{"half_pixel_centers", true}};
  return c.args.Bool("bilinear") ? Cast(Call<"ResizeBilinear">(inputs, attrs), x.dtype())
                                 : Call<"ResizeNearestNeighbor">(inputs, attrs);
}

}  // namespace

CAPSTAN_LAYER_FAMILY(UpSampling) {
  for (const Space& space : kSpaces) {
    if (space.rank == 2) continue;
    layers
        .Add(space.Spell("UpSampling{0}D(size: {1} > 0 = 2)"),
             space.Spell("Makes {3} `size` times as large, by repeating each position."))
        .With(space.masks())
        .Forward([&space](const LayerCall& c) {
          space.ChannelsOf(c.input());
          const Dims times = space.Sizes(c.args, "size");
          return WithMask(RepeatedAlong(c.input(), times),
                          RepeatedAlong(TimeMaskOf(c.input()), times));
        });
  }
  layers
      .Add("UpSampling2D(size: size > 0 = 2, bilinear: bool = false)",
           "Makes images [batch, height, width, channels] `size` times as large, by repeating each "
           "pixel or by `bilinear` interpolation.")
      .Forward(UpsampleImage);
}

}  // namespace capstan::nn
