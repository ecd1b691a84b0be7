#include "formats/media/wav.h"
#include "ops/op_family.h"

namespace capstan {

CAPSTAN_OP_FAMILY(WavFiles) {
  ops.Add(
         "DecodeWav(contents: string) -> (audio: float32, sample_rate: int32)"
         " [desired_channels: int = -1, desired_samples: int = -1]")
      .Shape([](ShapeContext& c) {
        c.WithRank(0, 0);
        const auto samples = c.attr<int64_t>("desired_samples");
        const auto channels = c.attr<int64_t>("desired_channels");
        Check(samples >= -1 && channels >= -1,
              "desired_samples and desired_channels must be -1 or more, got {} and {}", samples,
              channels);
        c.SetShape(0, {samples, channels});
        c.SetShape(1, Shape());
      })
      .Kernel([](KernelContext& c) {
        const Shape& desired = c.output_shape(0);
        Sound sound = DecodeWav(c.input(0).ToStringView(), desired[0], desired[1]);
        c.SetOutput(0, std::move(sound.audio));
        c.SetOutput(1, Tensor::Of(sound.sample_rate));
      })
      .NotDifferentiable();
  ops.Add("EncodeWav(audio: float32, sample_rate: int32) -> (contents: string)")
      .Shape([](ShapeContext& c) {
        c.WithRank(0, 2);
        c.WithRank(1, 0);
        c.SetShape(0, Shape());
      })
      .Kernel([](KernelContext& c) {
        const Sound sound = {c.input(0), *c.input(1).data<int32_t>()};
        c.SetOutput(0, Tensor::OfString(EncodeWav(sound)));
      });
}

}  // namespace capstan
