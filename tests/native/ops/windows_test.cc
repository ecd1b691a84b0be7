#include <algorithm>
#include <atomic>
#include <cmath>
#include <thread>

#include "cpu/conv/convolution.h"
#include "ops/nn_references.h"
#include "ops/shorthand.h"
#include "runtime/call.h"
#include "runtime/table/op_context.h"
#include "support/catch.h"
#include "support/targets.h"
#include "support/tensors.h"

namespace capstan::testing {
namespace {

using Pass = cpu::ConvolutionPass;

// A window, and the attrs and layout by which an op is asked for it.
struct Sliding {
  Dims Listed(int64_t cpu::WindowAxis::* field, int64_t batch, int64_t channels,
              bool channels_first = false) const {
    Dims dims = {batch};
    for (int i = 3 - rank; i < 3; ++i) dims.push_back(window.axes[i].*field);
    dims.insert(channels_first ? dims.begin() + 1 : dims.end(), channels);
    return dims;
  }
  Dims Input(int64_t channels) const {
    return Listed(&cpu::WindowAxis::input, window.batch, channels);
  }
  Dims Output(int64_t channels) const {
    return Listed(&cpu::WindowAxis::output, window.batch, channels);
  }
  Dims Filter(int64_t inputs, int64_t outputs) const {
    Dims dims = Listed(&cpu::WindowAxis::size, 0, inputs);
    dims.erase(dims.begin());
    dims.push_back(outputs);
    return dims;
  }
  // From channels-last to the op's layout.
  Tensor Laid(const Tensor& x) const {
    if (!first) return x;
    return Call<"Transpose">({x, Ints(rank == 2 ? Dims{0, 3, 1, 2} : Dims{0, 4, 1, 2, 3})});
  }
  Tensor Run(const std::string& op, const Tensors& inputs, int output = 0) const {
    const Attrs attrs = {
        {"ksize", Listed(&cpu::WindowAxis::size, 1, 1, first)},
        {"strides", Listed(&cpu::WindowAxis::stride, 1, 1, first)},
        {"dilations", Listed(&cpu::WindowAxis::dilation, 1, 1, first)},
        {"padding", padding},
        {"explicit_paddings", pads},
        {"include_batch_in_index", true},
        {"data_format", rank == 2 ? (first ? "NCHW" : "NHWC") : (first ? "NCDHW" : "NDHWC")}};
    return CallAll(GetOp(op), inputs, attrs)[output];
  }

  int rank = 2;
  bool first = false;  // Channels.
  std::string padding = "SAME";
  Dims pads = {};
  cpu::Window window = {};
};

Sliding DrawSliding(Dice& dice, int rank, bool for_convolution) {
  Sliding s = {.rank = rank, .first = dice.Between(0, 3) == 0};
  const int64_t kind = dice.Between(0, rank == 2 && for_convolution ? 2 : 1);
  s.padding = kind == 0 ? "SAME" : kind == 1 ? "VALID" : "EXPLICIT";
  s.window.batch = dice.Between(1, 3);
  Dims pads(s.first ? 4 : 2, 0);
  for (int i = 3 - rank; i < 3; ++i) {
    cpu::WindowAxis& a = s.window.axes[i];
    a.size = dice.Between(1, 6 - rank);
    a.stride = dice.Pick({1, 1, 2, 3, a.size});
    a.dilation = for_convolution ? dice.Pick({1, 1, 2, 3}) : 1;
    const int64_t reach = (a.size - 1) * a.dilation + 1;
    a.input = (kind == 0 ? 1 : reach) + dice.Between(0, rank == 2 ? 11 : 4);
    a.before = kind == 2 ? dice.Between(0, 3) : 0;
    const int64_t after = kind == 2 ? dice.Between(0, 3) : 0;
    a.output = (a.input + a.before + after - (kind == 0 ? 1 : reach)) / a.stride + 1;
    if (kind == 0) a.before = std::max<int64_t>((a.output - 1) * a.stride + reach - a.input, 0) / 2;
    pads.append(Dims{a.before, after});
  }
  pads.resize(8, 0);
  if (kind == 2) s.pads = pads;
  return s;
}

Sliding Same3x3(int64_t batch, int64_t height, int64_t width) {
  return {.window = {batch, {{{}, {height, height, 3, 1, 1, 1}, {width, width, 3, 1, 1, 1}}}}};
}

// A convolution with its right answers.
class Problem {
 public:
  Problem(Dice& dice, Sliding sliding, DType dtype, int64_t groups, int64_t inputs, int64_t outputs)
      : s_(std::move(sliding)),
        groups_(groups),
        given_{dice.Values(s_.Input(groups * inputs), dtype),
               dice.Values(s_.Filter(inputs, groups * outputs), dtype),
               dice.Values(s_.Output(groups * outputs), dtype)},
        want_(ReferenceConvolution(s_.window, groups, given_)),
        tolerance_(ToleranceFor(dtype, std::max(s_.window.Outputs(), given_.filter.size()))) {}

  void CheckOps(bool as_depthwise = false) const {
    const std::string op = as_depthwise   ? "DepthwiseConv2dNative"
                           : s_.rank == 2 ? "Conv2D"
                                          : "Conv3D";
    const char* version = s_.rank == 3 ? "V2" : "";
    const Tensor x = s_.Laid(given_.input);
    const Tensor dy = s_.Laid(given_.output);
    const Tensor w =
        as_depthwise ? given_.filter.Reshaped(s_.Filter(groups_, given_.filter.dim(-1) / groups_))
                     : given_.filter;
    INFO(fmt::format("{} of {} by {}, {}, to {}", op, x, w, s_.padding, dy));
    CHECK(Difference(s_.Run(op, {x, w}), s_.Laid(want_.output)) <= tolerance_);
    CHECK(Difference(s_.Run(op + "BackpropInput" + version, {ShapeOf(x), w, dy}),
                     s_.Laid(want_.input)) <= tolerance_);
    CHECK(Difference(s_.Run(op + "BackpropFilter" + version, {x, ShapeOf(w), dy}),
                     want_.filter.Reshaped(w.shape())) <= tolerance_);
  }

  // Whether one pass, done one way, is right. Nothing if the way declines it.
  std::optional<bool> IsRight(bool (*convolve)(const cpu::Convolution&), Pass pass) const {
    const auto member = pass == Pass::kOutput          ? &ConvolutionArrays::output
                        : pass == Pass::kInputGradient ? &ConvolutionArrays::input
                                                       : &ConvolutionArrays::filter;
    ConvolutionArrays a = given_;
    a.*member = (a.*member).Clone();
    if (!convolve({a.input.dtype(), pass, s_.window, groups_, a.input.dim(-1) / groups_,
                   a.output.dim(-1) / groups_, a.input.raw(), a.filter.raw(), a.output.raw()})) {
      return std::nullopt;
    }
    return Difference(a.*member, want_.*member) <= tolerance_;
  }

  // Returns how many of the three passes the way took.
  int CheckWay(bool (*convolve)(const cpu::Convolution&)) const {
    int taken = 0;
    for (const Pass pass : {Pass::kOutput, Pass::kInputGradient, Pass::kFilterGradient}) {
      INFO(fmt::format("pass {} of {} by {} to {}", static_cast<int>(pass), given_.input,
                       given_.filter, given_.output));
      const std::optional<bool> is_right = IsRight(convolve, pass);
      CHECK(is_right != false);
      taken += is_right ? 1 : 0;
    }
    return taken;
  }

 private:
  Sliding s_;
  int64_t groups_;
  ConvolutionArrays given_;
  ConvolutionArrays want_;
  double tolerance_;
};

TEST_CASE("convolutions of any layout, dilation and grouping match their definition", "[nn]") {
  Dice dice(1);
  for (int i = 0; i < 60; ++i) {
    const DType dtype = i % 10 == 9 ? DType::kInt32 : dice.Flip() ? kFloat : kDouble;
    const int64_t groups = dice.Pick({1, 1, 2, 3});
    const int64_t inputs = dice.Pick({1, 2, 3, 5, 17});
    const int64_t outputs = dice.Pick({1, 4, 9, 19});
    const Problem problem(dice, DrawSliding(dice, i % 3 == 0 ? 3 : 2, true), dtype, groups, inputs,
                          outputs);
    ForEachTarget([&] { problem.CheckOps(); });
  }
}

TEST_CASE("convolutions of few pixels by a large filter match their definition", "[nn]") {
  Dice dice(11);
  const Problem problem(dice, Same3x3(3, 2, 3), kFloat, 1, 176, 171);
  ForEachTarget([&] { problem.CheckOps(); });
}

TEST_CASE("depthwise convolutions match their definition", "[nn]") {
  Dice dice(2);
  for (int i = 0; i < 30; ++i) {
    const int64_t channels = dice.Pick({1, 3, 16, 21});
    const int64_t copies = dice.Pick({1, 1, 2, 3});
    const Problem problem(dice, i < 2 ? Same3x3(3, 20, 19) : DrawSliding(dice, 2, true),
                          i % 2 == 0 ? kFloat : kDouble, channels, 1, copies);
    ForEachTarget([&] { problem.CheckOps(true); });
  }
}

TEST_CASE("convolutions too large for one chunk or one thread match their definition", "[nn]") {
  Dice dice(3);
  const Problem problems[] = {{dice, Same3x3(12, 28, 28), kFloat, 1, 1, 32},
                              {dice, Same3x3(5, 23, 21), kDouble, 2, 3, 7},
                              {dice, Same3x3(3, 13, 12), kFloat, 1, 32, 40}};
  for (const Problem& problem : problems) ForEachTarget([&] { problem.CheckOps(); });
}

TEST_CASE("the filter gradient is right under wide padding with a stride", "[nn]") {
  Dice dice(8);
  const Sliding s = {.window = {40, {{{}, {}, {71, 36, 7, 2, 5, 15}}}}};
  const Problem problem(dice, s, kFloat, 1, 16, 16);
  problem.CheckOps();
}

TEST_CASE("Winograd's convolutions match their definition", "[nn]") {
  Dice dice(5);
  for (int i = 0; i < 12; ++i) {
    Sliding s = i == 0 ? Same3x3(4, 13, 15) : Same3x3(1 + i % 2, 3 + i % 5, 3 + i % 3);
    for (const int axis : {1, 2}) {
      cpu::WindowAxis& a = s.window.axes[axis];
      a.before = dice.Between(0, 3);
      a.output = a.input + a.before + dice.Between(0, 3) - 2;
    }
    const int64_t inputs = dice.Pick({16, 17, 35});
    const int64_t outputs = dice.Pick({16, 23, 32});
    const Problem problem(dice, s, i % 2 == 0 ? kFloat : kDouble, 1, inputs, outputs);
    ForEachTarget([&] {
      CHECK(problem.CheckWay([](const auto& c) { return cpu::ConvolveByWinograd(c, 2); }) == 3);
      if (i % 2 != 0) return;
      CHECK(problem.CheckWay([](const auto& c) { return cpu::ConvolveByWinograd(c, 4); }) == 3);
    });
  }
}

TEST_CASE("an infinity stays one in a convolution large enough for Winograd's method", "[nn]") {
  const Sliding s = Same3x3(2, 16, 16);
  const Tensor x = Random(s.Input(32), 1);
  x.data<float>()[(5 * 16 + 5) * 32] = INFINITY;
  const Numbers y = Values(s.Run("Conv2D", {x, Random(s.Filter(32, 32), 2, kFloat, 0.5, 1)}));
  CHECK(std::ranges::count(y, INFINITY) == 9 * 32);
  CHECK(std::ranges::none_of(y, [](double v) { return std::isnan(v); }));
}

TEST_CASE("host threads convolve at once", "[nn]") {
  Dice dice(6);
  const UsingThreads threads(1);
  const Problem problem(dice, Same3x3(2, 6, 6), kFloat, 1, 16, 16);
  const auto convolve = [](const cpu::Convolution& c) {
    cpu::Convolve(c);
    return true;
  };
  std::atomic<int> wrong = 0;
  {
    std::vector<std::jthread> hosts(4);
    for (std::jthread& host : hosts) {
      host = std::jthread([&] {
        for (int i = 0; i < 15; ++i) {
          if (problem.IsRight(convolve, static_cast<Pass>(i % 3)) == false) ++wrong;
        }
      });
    }
  }
  CHECK(wrong == 0);
}

TEST_CASE("pooling of any layout matches its definition, with ties and NaNs", "[nn]") {
  Dice dice(7);
  for (int i = 0; i < 40; ++i) {
    Sliding s = DrawSliding(dice, i % 3 == 0 ? 3 : 2, false);
    if (i == 1) s = Same3x3(3, 17, 18);
    if (i == 2) s = {.window = {5, {{{}, {22, 11, 2, 2}, {24, 12, 2, 2}}}}};
    const DType dtype = dice.Flip() ? kFloat : kDouble;
    const int64_t channels = i < 3 ? 35 : dice.Pick({1, 3, 16, 21});
    const Tensor integers = dice.Values(s.Input(channels), DType::kInt32);
    const Tensor wide = Converted(integers, kDouble);
    for (const int64_t at : {0, 1}) wide.data<double>()[wide.size() / (2 + at)] = NAN;
    const Tensor pooled = dice.Values(s.Output(channels), dtype);
    const Tensor unpooled = dice.Values(s.Input(channels), dtype);
    const PoolingArrays want = ReferencePooling(s.window, wide, pooled, unpooled);

    const Tensor x = s.Laid(Converted(wide, dtype));
    const Tensor dy = s.Laid(pooled);
    INFO(fmt::format("{} to {}, {}", x, dy, s.padding));
    const std::string pool = s.rank == 2 ? "Pool" : "Pool3D";
    const auto error = [&](const std::string& op, const Tensors& inputs, const Tensor& right) {
      return Difference(s.Run(op, inputs), s.Laid(right));
    };
    const double tolerance = ToleranceFor(dtype, 27);
    ForEachTarget([&] {
      const Tensor y = s.Run("Max" + pool, {x});
      CHECK(Difference(y, s.Laid(want.max)) == 0);
      CHECK(error("Max" + pool + "Grad", {x, y, dy}, want.max_scatter) <= tolerance);
      CHECK(error("Max" + pool + "GradGrad", {x, y, s.Laid(unpooled)}, want.max_gather) == 0);
      CHECK(error("Avg" + pool, {x}, want.average) <= tolerance);
      CHECK(error("Avg" + pool + "Grad", {ShapeOf(x), dy}, want.average_scatter) <= tolerance);
    });
    CHECK(error("Max" + pool, {s.Laid(integers)},
                ReferencePooling(s.window, integers, pooled, unpooled).max) == 0);
    if (s.rank == 2 && !s.first) {
      CHECK(Difference(s.Run("MaxPoolWithArgmax", {x}, 1), want.argmax) == 0);
    }
  }
}

TEST_CASE("a window far larger than its input costs no more than the input", "[nn]") {
  const Attrs attrs = {{"ksize", Dims{1, INT32_MAX, INT32_MAX, 1}},
                       {"strides", Dims{1, 1, INT32_MAX, 1}},
                       {"padding", "SAME"}};
  const Tensor x = Make({1, 2, 2, 1}, {1, 5, 3, 3});
  CHECK(Values(Call<"MaxPool">({x}, attrs)) == Numbers{5, 5});
  CHECK(Values(Call<"AvgPool">({x}, attrs)) == Numbers{3, 3});
}

TEST_CASE("windows that make no sense are refused", "[nn]") {
  const Tensor x = Random({1, 4, 4, 4}, 1);
  const Tensor w = Random({2, 2, 4, 3}, 2);
  const auto run = [](const char* op, const Tensors& inputs, Attrs attrs) {
    attrs.insert(attrs.end(), {{"strides", Dims{1, 1, 1, 1}}, {"padding", "VALID"}});
    return CallFirst(GetOp(op), inputs, attrs);
  };
  CHECK_THROWS_WITH(run("Conv2D", {x, w}, {{"strides", Dims{1, 0, 1, 1}}}),
                    ContainsSubstring("strides must be positive"));
  CHECK_THROWS_WITH(run("Conv2D", {x, w}, {{"dilations", Dims{1, INT32_MAX, 1, 1}}}),
                    ContainsSubstring("does not fit axis 1"));
  CHECK_THROWS_WITH(run("Conv2D", {x, Random({2, 2, 2, 3}, 3)}, {}),
                    ContainsSubstring("do not divide into 2 groups"));
  CHECK_THROWS_WITH(
      run("Conv2DBackpropInput", {Ints({1, 5, 4, 4}), w, Random({1, 3, 3, 3}, 3)}, {}),
      ContainsSubstring("out_backprop must have shape [1,4,3,3]"));
  CHECK_THROWS_WITH(run("MaxPool", {x},
                        {{"ksize", Dims{1, 2, 2, 1}},
                         {"padding", "EXPLICIT"},
                         {"explicit_paddings", Dims{0, 0, 2, 0, 0, 0, 0, 0}}}),
                    ContainsSubstring("only padding"));
}

TEST_CASE("an empty batch gives a filter gradient of zeros", "[nn]") {
  const Sliding s = Same3x3(0, 4, 4);
  const Tensor x = Tensor::Zeros(kFloat, s.Input(1));
  CHECK(Values(s.Run("Conv2DBackpropFilter", {x, Ints({3, 3, 1, 1}), x})) == Numbers(9, 0));
}

}  // namespace
}  // namespace capstan::testing
