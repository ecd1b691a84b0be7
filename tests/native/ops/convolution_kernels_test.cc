#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <string>
#include <utility>

#include "cpu/conv/convolution.h"
#include "ops/nn_references.h"
#include "runtime/call.h"
#include "runtime/table/op_context.h"
#include "support/catch.h"
#include "support/targets.h"
#include "support/tensors.h"

namespace capstan::testing {
namespace {

using Way = void (*)(const cpu::Convolution&);

// In the order of cpu::ConvolutionPass.
constexpr std::array kComputedArrays = {&ConvolutionArrays::output, &ConvolutionArrays::input,
                                        &ConvolutionArrays::filter};

// With the padding that SAME gives.
cpu::WindowAxis PaddedAxis(int64_t input, int64_t size, int64_t stride = 1, int64_t dilation = 1) {
  const int64_t output = (input - 1) / stride + 1;
  const int64_t padding = (output - 1) * stride + (size - 1) * dilation + 1 - input;
  return {input, output, size, stride, dilation, std::max<int64_t>(padding, 0) / 2};
}

cpu::Window Planar(int64_t batch, const cpu::WindowAxis& axis) {
  return {batch, {{{}, axis, axis}}};
}

// Windows may be wider than the input, stop short of its end, or cover only padding.
cpu::Window DrawAnyWindow(Dice& dice, int rank) {
  cpu::Window window = {.batch = dice.Between(1, 3)};
  for (int i = 3 - rank; i < 3; ++i) {
    cpu::WindowAxis& axis = window.axes[i];
    axis.input = dice.Between(1, Dims{40, 14, 5}[rank - 1]);
    axis.size = dice.Between(1, 9 - 2 * rank);
    axis.stride = dice.Pick({1, 1, 1, 2, 2, 3, 4, 6});
    axis.dilation = dice.Pick({1, 1, 1, 2, 3, 4});
    axis.before = dice.Pick({0, 0, 1, 2, 3, 7});
    axis.output = std::max<int64_t>((axis.input + dice.Between(-3, 4)) / axis.stride, 1);
  }
  return window;
}

// A convolution of small whole numbers, whose sums are exact in any order.
class Trial {
 public:
  Trial(Dice& dice, const cpu::Window& window, int64_t groups, int64_t inputs, int64_t outputs,
        DType dtype = DType::kFloat32)
      : c_{dtype, {}, window, groups, inputs, outputs} {
    const auto draw = [&](const Shape& shape) {
      return Converted(dice.Values(shape, DType::kInt32), dtype);
    };
    arrays = {draw({window.batch * window.InputsPerImage(), groups * inputs}),
              draw({c_.Places() * inputs, groups * outputs}),
              draw({window.Outputs(), groups * outputs})};
  }

  Tensor Run(Way way, int pass, const cpu::Epilogue& epilogue = {}) const {
    ConvolutionArrays own = arrays;
    Tensor& result = own.*kComputedArrays[pass];
    result = result.Clone();
    // NaN, in whatever the way fails to write.
    std::memset(result.raw(), 0xff, result.size() * SizeOf(c_.dtype));
    cpu::Convolution c = c_;
    c.pass = static_cast<cpu::ConvolutionPass>(pass);
    c.input = own.input.raw();
    c.filter = own.filter.raw();
    c.output = own.output.raw();
    c.epilogue = epilogue;
    way(c);
    return result;
  }

  void Check(Way way) const {
    const ConvolutionArrays want = ReferenceConvolution(c_.window, c_.groups, arrays);
    const Tensor bias = Converted(Dice(1).Values({c_.OutputChannels()}, DType::kInt32), c_.dtype);
    const Tensor finished = Call<"Relu">({Converted(want.output, c_.dtype) + bias});
    std::string axes;
    for (const cpu::WindowAxis& a : c_.window.axes) {
      axes += ToString(Dims{a.input, a.output, a.size, a.stride, a.dilation, a.before});
    }
    CAPTURE(c_.window.batch, axes, c_.groups, c_.group_inputs, c_.group_outputs);
    ForEachTarget([&] {
      for (int pass = 0; pass < 3; ++pass) {
        CAPTURE(pass);
        CHECK(Difference(Run(way, pass), want.*kComputedArrays[pass]) == 0);
      }
      CHECK(Difference(Run(way, 0, {c_.dtype, bias.raw(), true}), finished) == 0);
    });
  }

  ConvolutionArrays arrays;

 private:
  cpu::Convolution c_;
};

TEST_CASE("direct convolutions under any window equal their definition", "[nn]") {
  Dice dice(1);
  for (int i = 0; i < 150; ++i) {
    const cpu::Window window = DrawAnyWindow(dice, 1 + i % 3);
    const int64_t groups = dice.Pick({1, 1, 2, 5});
    const int64_t few = dice.Pick({1, 2, 3, 4, 7});
    const int64_t many = groups > 1 ? dice.Between(1, 19) : dice.Between(1, 75);
    Trial(dice, window, groups, i % 2 == 0 ? few : many, i % 2 == 0 ? many : few)
        .Check(cpu::ConvolveDirectly);
  }
}

TEST_CASE("direct convolutions that span blocks, parts and threads equal their definition",
          "[nn]") {
  Dice dice(2);
  const Trial trials[] = {
      {dice, Planar(1, PaddedAxis(3, 3)), 1, 141, 139},        // Slices that cut a place, strips.
      {dice, Planar(2, PaddedAxis(2, 5)), 1, 100, 33},         // Slices wholly over padding.
      {dice, Planar(1, PaddedAxis(3, 3, 2)), 3, 131, 45},      // Strips that cut a group.
      {dice, Planar(3, PaddedAxis(31, 3)), 1, 3, 16},          // Parts of the pixels.
      {dice, Planar(2, PaddedAxis(45, 7, 2)), 1, 3, 10},       // The same, in many regions.
      {dice, {1, {{{}, {}, PaddedAxis(2500, 4)}}}, 1, 2, 72},  // One long line.
      {dice, Planar(2, PaddedAxis(9, 1, 2)), 1, 64, 128}};     // Inputs that no window covers.
  for (const Trial& trial : trials) trial.Check(cpu::ConvolveDirectly);
}

TEST_CASE("depthwise convolutions under any window equal their definition", "[nn]") {
  Dice dice(3);
  for (int i = 0; i < 90; ++i) {
    const cpu::Window window = DrawAnyWindow(dice, 1 + i % 3);
    const int64_t channels = dice.Between(1, 52);
    Trial(dice, window, channels, 1, i % 7 == 0 ? 2 : 1,
          i % 4 == 0 ? DType::kFloat64 : DType::kFloat32)
        .Check(cpu::ConvolveDepthwise);
  }
}

TEST_CASE("depthwise convolutions whose neighbours share taps equal their definition", "[nn]") {
  Dice dice(4);
  for (const int64_t size : {3, 5, 7}) {
    for (const auto& [stride, dilation] : {std::pair{1, 1}, {2, 1}, {2, 2}}) {
      const cpu::Window window =
          Planar(2, PaddedAxis(dice.Between(17, 23), size, stride, dilation));
      Trial(dice, window, dice.Pick({16, 19, 41}), 1, 1).Check(cpu::ConvolveDepthwise);
    }
  }
}

TEST_CASE("NaNs and infinities reach only the results whose windows cover them", "[nn]") {
  Dice dice(5);
  for (int i = 0; i < 24; ++i) {
    const bool is_depthwise = i % 2 == 0;
    const cpu::Window window = i < 6 ? Planar(2, PaddedAxis(11, 3)) : DrawAnyWindow(dice, 2);
    Trial trial(dice, window, is_depthwise ? 21 : 2, is_depthwise ? 1 : 5, is_depthwise ? 1 : 11);
    for (const auto member : kComputedArrays) {
      const Tensor& array = trial.arrays.*member;
      for (const float value : {NAN, INFINITY, -INFINITY}) {
        array.data<float>()[dice.Between(0, array.size() - 1)] = value;
      }
    }
    trial.Check(is_depthwise ? cpu::ConvolveDepthwise : cpu::ConvolveDirectly);
  }
}

TEST_CASE("strides, dilations and paddings far beyond the image cost nothing", "[nn]") {
  Dice dice(6);
  constexpr int64_t kFar = int64_t{1} << 60;
  for (const cpu::WindowAxis& axis : {PaddedAxis(5, 3, kFar), PaddedAxis(5, 3, 1, kFar),
                                      cpu::WindowAxis{5, 3, 2, kFar, 1, kFar}}) {
    Trial(dice, Planar(2, axis), 1, 9, 17).Check(cpu::ConvolveDirectly);
    Trial(dice, Planar(2, axis), 17, 1, 1).Check(cpu::ConvolveDepthwise);
  }
}

TEST_CASE("a convolution gives the same bits on any number of threads", "[nn]") {
  Dice dice(7);
  Trial trials[] = {{dice, Planar(4, PaddedAxis(27, 5, 2)), 1, 12, 40},
                    {dice, Planar(1, PaddedAxis(6, 3)), 1, 130, 128},
                    {dice, Planar(3, PaddedAxis(20, 3)), 35, 1, 1},
                    {dice, Planar(21, PaddedAxis(9, 3)), 1, 3, 32},
                    {dice, Planar(2, PaddedAxis(1, 1)), 1, 600, 600}};
  for (Trial& trial : trials) {
    for (const auto member : kComputedArrays) {
      trial.arrays.*member = dice.Values((trial.arrays.*member).shape(), DType::kFloat32);
    }
    for (int pass = 0; pass < 3; ++pass) {
      const auto run_on = [&](int count) {
        const UsingThreads threads(count);
        return trial.Run(cpu::Convolve, pass);
      };
      CAPTURE(&trial - trials, pass);
      const Tensor alone = run_on(1);
      for (const int count : {2, 3, 7}) CHECK(Difference(run_on(count), alone) == 0);
    }
  }
}

TEST_CASE("a convolution with an empty array gives zeros or nothing", "[nn]") {
  const Attrs attrs = {{"strides", Dims{1, 2, 2, 1}}, {"padding", "SAME"}};
  for (const auto& [batch, height, outputs] :
       {std::array<int64_t, 3>{0, 4, 8}, {2, 0, 8}, {2, 4, 0}}) {
    const Tensor x = Random({batch, height, 4, 8}, 1);
    const Tensor w = Random({3, 3, 8, outputs}, 2);
    const Tensor y = Call<"Conv2D">({x, w}, attrs);
    CHECK(y.shape() == Shape{batch, height / 2, 2, outputs});
    CHECK(Values(Call<"Conv2DBackpropInput">({ShapeOf(x), w, y}, attrs)) == Numbers(x.size(), 0));
    CHECK(Values(Call<"Conv2DBackpropFilter">({x, ShapeOf(w), y}, attrs)) == Numbers(w.size(), 0));
  }
}

}  // namespace
}  // namespace capstan::testing
