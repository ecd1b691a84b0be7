#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <string>
#include <utility>

#include "core/derived.h"
#include "cpu/conv/convolution.h"
#include "cpu/fused/activation.h"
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

template <int kSide>
void ConvolveInTiles(const cpu::Convolution& c) {
  REQUIRE(cpu::ConvolveByWinograd(c, kSide));
}

// How a way is asked, besides the pass.
struct Request {
  cpu::Epilogue epilogue = {};
  Tensor residual = {};
  cpu::FilterLayout layout = cpu::FilterLayout::kPlacesFirst;
  Derived* derived = nullptr;
};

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

  Tensor Run(Way way, int pass, const Request& request = {}) const {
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
    c.epilogue = request.epilogue;
    if (request.residual) {
      c.epilogue.residual_offset = reinterpret_cast<intptr_t>(request.residual.raw()) -
                                   reinterpret_cast<intptr_t>(result.raw());
    }
    c.layout = request.layout;
    c.derived = request.derived;
    way(c);
    return result;
  }

  void Check(Way way, double tolerance = 0) const {
    const ConvolutionArrays want = ReferenceConvolution(c_.window, c_.groups, arrays);
    std::string axes;
    for (const cpu::WindowAxis& a : c_.window.axes) {
      axes += ToString(Dims{a.input, a.output, a.size, a.stride, a.dilation, a.before});
    }
    CAPTURE(c_.window.batch, axes, c_.groups, c_.group_inputs, c_.group_outputs);
    ForEachTarget([&] {
      for (int pass = 0; pass < 3; ++pass) {
        CAPTURE(pass);
        const Tensor& wanted = want.*kComputedArrays[pass];
        CHECK(Difference(Run(way, pass), wanted) <= tolerance);
        if (pass < 2) CheckEpilogue(way, pass);
      }
    });
  }

  // The first call finds no prepared filter, the second makes it and the third finds it.
  void CheckPreparedFilters() const {
    Trial turned = *this;
    const Dims dims = {c_.Places(), c_.group_inputs, c_.OutputChannels()};
    turned.arrays.filter = Call<"Transpose">({arrays.filter.Reshaped(dims), Ints({2, 1, 0})});
    // What one pass or target prepared must not mislead another.
    Derived derived;
    ForEachTarget([&] {
      for (int pass = 0; pass < 2; ++pass) {
        CAPTURE(pass);
        const Tensor want = Run(cpu::Convolve, pass);
        for (int call = 0; call < 3; ++call) {
          CHECK(HaveSameBits(Run(cpu::Convolve, pass, {.derived = &derived}), want));
          const Request request = {.layout = cpu::FilterLayout::kOutputsFirst, .derived = &derived};
          CHECK(HaveSameBits(turned.Run(cpu::Convolve, pass, request), want));
        }
      }
    });
  }

  int64_t WinogradSide() const { return cpu::WinogradSideFor(c_); }

  void DrawFractions(Dice& dice) {
    for (const auto member : kComputedArrays) {
      arrays.*member = dice.Values((arrays.*member).shape(), c_.dtype);
    }
  }

  ConvolutionArrays arrays;

 private:
  static bool HaveSameBits(const Tensor& a, const Tensor& b) {
    return std::memcmp(a.raw(), b.raw(), a.size() * SizeOf(a.dtype())) == 0;
  }

  // Against the same epilogue, applied afterwards to the whole result.
  void CheckEpilogue(Way way, int pass) const {
    const Tensor& like = arrays.*kComputedArrays[pass];
    Dice dice(like.size() + pass);
    const Tensor scale = dice.Values({like.dim(1)}, c_.dtype);
    const Tensor bias = dice.Values({like.dim(1)}, c_.dtype);
    const cpu::Activation square(c_.dtype, {{(*cpu::FindLoops("Square"))[c_.dtype].run, {{}}}});
    Request request = {{.dtype = c_.dtype,
                        .scale = dice.Flip() ? scale.raw() : nullptr,
                        .bias = dice.Flip() ? bias.raw() : nullptr,
                        .low = -20,
                        .high = 30,
                        .activation = dice.Flip() ? &square : nullptr}};
    const Tensor want = Run(way, pass);
    cpu::Epilogue afterwards = request.epilogue;
    if (dice.Flip()) {
      request.residual = like;
      afterwards.residual_offset =
          reinterpret_cast<intptr_t>(like.raw()) - reinterpret_cast<intptr_t>(want.raw());
    }
    afterwards.ApplyInParallel(want.raw(), want.dim(0), want.dim(1));
    CHECK(Difference(Run(way, pass, request), want) == 0);
  }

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
  for (int i = 0; i < 36; ++i) {
    cpu::Window window = {.batch = dice.Between(1, 2)};
    for (const int axis : {1, 2}) {
      const int64_t size = axis == 1 ? dice.Between(1, 7) : 3 + i % 3 * 2;
      const int64_t stride = axis == 1 ? dice.Between(1, 2) : 1 + i % 2;
      const int64_t input = dice.Between(1, axis == 1 ? 7 : 37);
      const int64_t output = std::max<int64_t>((input + dice.Between(-3, 4)) / stride, 1);
      window.axes[axis] = {input, output, size, stride, 1, dice.Between(0, size - 1)};
    }
    Trial(dice, window, dice.Pick({16, 19, 41}), 1, 1).Check(cpu::ConvolveDepthwise);
  }
}

TEST_CASE("depthwise convolutions of lines that sets of neighbours fill equal their definition",
          "[nn]") {
  Dice dice(12);
  for (const int64_t width : {7, 8, 21, 28, 32}) {
    for (const int64_t size : {3, 5, 7}) {
      for (const int64_t stride : {1, 2}) {
        const cpu::Window window = {1, {{{}, PaddedAxis(3, 3), PaddedAxis(width, size, stride)}}};
        Trial(dice, window, 19, 1, 1).Check(cpu::ConvolveDepthwise);
      }
    }
  }
}

TEST_CASE("Winograd's convolutions that span chunks, blocks and parts equal their definition",
          "[nn]") {
  Dice dice(8);
  Trial trials[] = {{dice, Planar(2, PaddedAxis(41, 3)), 1, 17, 19},  // Stored planes, and parts.
                    {dice, Planar(1, PaddedAxis(7, 3)), 1, 139, 75},  // Blocks of the filter.
                    {dice, Planar(5, PaddedAxis(9, 3)), 1, 80, 112},  // The same, in chunks.
                    {dice, Planar(1, {13, 11, 3, 1, 1, 0}), 1, 35, 16}};
  for (Trial& trial : trials) {
    trial.Check(ConvolveInTiles<2>);
    trial.DrawFractions(dice);
    trial.Check(ConvolveInTiles<4>, 1e-4);
  }
}

TEST_CASE("pointwise convolutions and those over patches equal their definition", "[nn]") {
  Dice dice(9);
  for (const int64_t stride : {1, 2, 3}) {
    Trial(dice, Planar(2, PaddedAxis(10, 1, stride)), 1, 4 * stride - 3, 21).Check(cpu::Convolve);
    Trial(dice, DrawAnyWindow(dice, 2), stride, 3, 5, DType::kFloat64).Check(cpu::Convolve);
  }
}

TEST_CASE("a filter gives the same bits in either layout, prepared or not", "[nn]") {
  Dice dice(10);
  Trial trials[] = {{dice, Planar(2, PaddedAxis(17, 3)), 1, 33, 40},  // Winograd's stored planes.
                    {dice, Planar(1, PaddedAxis(12, 3)), 1, 70, 90},  // Its packed panels.
                    {dice, Planar(1, PaddedAxis(9, 3)), 1, 24, 48, DType::kFloat64},
                    {dice, Planar(1, PaddedAxis(5, 3, 2)), 1, 141, 75},
                    {dice, Planar(1, PaddedAxis(15, 7, 2)), 1, 3, 20},
                    {dice, Planar(1, PaddedAxis(6, 3)), 3, 5, 19},
                    {dice, Planar(1, PaddedAxis(9, 5)), 21, 1, 1},
                    {dice, Planar(1, PaddedAxis(9, 1, 2)), 1, 30, 70},
                    {dice, Planar(1, PaddedAxis(5, 1)), 2, 9, 7},
                    {dice, Planar(1, PaddedAxis(5, 2)), 2, 3, 4, DType::kFloat64}};
  for (Trial& trial : trials) {
    CAPTURE(&trial - trials);
    trial.DrawFractions(dice);
    trial.CheckPreparedFilters();
  }
}

TEST_CASE("a convolution sees a change to a filter that it had prepared", "[nn]") {
  const int64_t stride = GENERATE(1, 2);
  const Attrs attrs = {{"strides", Dims{1, stride, stride, 1}}, {"padding", "SAME"}};
  const Tensor x = Random({1, 24, 24, 32}, 1);
  const Tensor first = Random({3, 3, 32, 32}, 2);
  const Tensor variable = Call<"VarHandleOp">({}, {{"dtype", x.dtype()}, {"shape", first.shape()}});
  CallAll<"AssignVariableOp">({variable, first.Clone()});
  for (const double times : {1, 2}) {
    const Tensor want = Call<"Conv2D">({x, first * times}, attrs);
    for (int call = 0; call < 3; ++call) {
      const Tensor filter = Call<"ReadVariableOp">({variable}, {{"dtype", x.dtype()}});
      REQUIRE(filter.derived() != nullptr);
      CHECK(Difference(Call<"Conv2D">({x, filter}, attrs), want) == 0);
    }
    CallAll<"AssignAddVariableOp">({variable, first});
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

TEST_CASE("NaNs and infinities reach no further where Winograd's way is the fastest", "[nn]") {
  Dice dice(11);
  for (const auto member : kComputedArrays) {
    for (const float value : {NAN, INFINITY}) {
      Trial trial(dice, Planar(2, PaddedAxis(15, 3)), 1, 19, 17);
      REQUIRE(trial.WinogradSide() == 4);
      trial.DrawFractions(dice);
      const Tensor& array = trial.arrays.*member;
      array.data<float>()[dice.Between(0, array.size() - 1)] = value;
      trial.Check(cpu::Convolve, 1e-4);
    }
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
                    {dice, Planar(3, PaddedAxis(34, 3)), 1, 40, 36},
                    {dice, Planar(21, PaddedAxis(9, 3)), 1, 3, 32},
                    {dice, Planar(2, PaddedAxis(1, 1)), 1, 600, 600}};
  for (Trial& trial : trials) {
    trial.DrawFractions(dice);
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
