#include "compiler/against_plain.h"
#include "cpu/conv/chain.h"
#include "runtime/variable.h"
#include "support/targets.h"

namespace capstan::testing {
namespace {

struct ChainLayer {
  int64_t size;
  int64_t stride;
  int64_t before;
  int64_t outputs;  // 0 for a depthwise one.
};

// The convolutions have their filters and epilogues, and whole outputs that are computed.
struct ComputedChain {
  ComputedChain(Tensor image, const std::vector<ChainLayer>& layers) {
    for (const ChainLayer& layer : layers) {
      const auto axis = [&](int64_t input) -> cpu::WindowAxis {
        return {input, CeilDivide(input, layer.stride), layer.size, layer.stride, 1, layer.before};
      };
      const bool is_depthwise = layer.outputs == 0;
      cpu::Convolution c = {
          .dtype = image.dtype(),
          .pass = cpu::ConvolutionPass::kOutput,
          .window = {image.dim(0), {{{}, axis(image.dim(1)), axis(image.dim(2))}}},
          .groups = is_depthwise ? image.dim(3) : 1,
          .group_inputs = is_depthwise ? 1 : image.dim(3),
          .group_outputs = is_depthwise ? 1 : layer.outputs,
          .input = image.raw()};
      const Shape shape = {image.dim(0), c.window.axes[1].output, c.window.axes[2].output,
                           c.OutputChannels()};
      const Tensor filter = Random({c.FilterSize()}, arrays.size(), c.dtype, -0.3, 0.3);
      const Tensor residual = Call<"BroadcastTo">(
          {Random({shape[0], shape[1], 1, shape[3]}, 1, c.dtype), Ints(shape.dims())});
      arrays.append(Tensors{image, filter, residual});
      image = Tensor::Allocate(c.dtype, shape);
      c.filter = filter.raw();
      c.epilogue = {.dtype = c.dtype,
                    .residual_offset = reinterpret_cast<intptr_t>(residual.raw()),
                    .low = -1};
      convolutions.push_back(c);
      c.output = image.raw();
      c.epilogue.residual_offset -= reinterpret_cast<intptr_t>(c.output);
      cpu::Convolve(c);
    }
    result = image;
  }

  Tensors arrays;
  std::vector<cpu::Convolution> convolutions;
  Tensor result;
};

}  // namespace

TEST_CASE("convolutions in bands give what they give one after the other") {
  const std::vector<std::vector<ChainLayer>> chains = {
      {{1, 1, 0, 101}, {3, 1, 1, 0}, {1, 1, 0, 3}},
      {{3, 2, 0, 83}, {3, 1, 1, 0}, {1, 1, 0, 99}, {5, 2, 1, 0}, {2, 2, 0, 2}},
      {{1, 1, 0, 77}, {7, 1, 6, 0}, {3, 3, 2, 1}}};
  const int64_t batch = GENERATE(1, 5);
  const DType dtype = batch == 1 ? DType::kFloat32 : DType::kFloat64;
  for (const std::vector<ChainLayer>& layers : chains) {
    CAPTURE(&layers - chains.data(), batch);
    const Tensor image = Random({batch, batch == 1 ? 37 : 7, 251, 3}, 1, dtype);
    const ComputedChain chain(dtype == DType::kFloat32 ? WithElement(image, 9000, NAN) : image,
                              layers);
    for (const int count : {1, 3, 16}) {
      const UsingThreads threads(count);
      const Tensor got = Tensor::Zeros(dtype, chain.result.shape());
      cpu::ConvolveChain(chain.convolutions, got.raw());
      CHECK(Difference(got, chain.result) < 1e-5);
    }
  }
}

TEST_CASE("a widening block goes in bands, unless its threads would mostly repeat each other") {
  const ComputedChain block(Random({1, 56, 56, 4}, 1), {{1, 1, 0, 144}, {3, 1, 1, 0}});
  const std::span<const cpu::Convolution> both = block.convolutions;
  for (const int count : {2, 32}) {
    const UsingThreads threads(count);
    CHECK(cpu::OutgrowsCache(both[0]) == (count == 2));
    CHECK(cpu::JoinsChain(both.first(1), both[1]) == (count == 2));
  }
}

TEST_CASE("a single row goes in bands only if it leaves no thread idle") {
  const UsingThreads threads(2);
  for (const int64_t batch : {1, 2}) {
    const ComputedChain row(Random({batch, 1, 500, 4}, 1), {{1, 1, 0, 8}, {1, 1, 0, 4}});
    CHECK(cpu::JoinsChain({row.convolutions.data(), 1}, row.convolutions[1]) == (batch == 2));
  }
}

TEST_CASE("the two parts of a separable convolution form a chain") {
  const Tensors inputs = {Random({2, 40, 41, 99}, 1), Random({3, 3, 99, 2}, 2),
                          Random({1, 1, 198, 3}, 3)};
  const AgainstPlain plan(
      [](const Tensors& in) {
        const Tensor mixed = Call<"DepthwiseConv2dNative">({in[0], in[1]}, Sliding("SAME"));
        return Tensors{Call<"Relu">({Call<"Conv2D">({mixed, in[2]}, Sliding("VALID"))})};
      },
      inputs);
  CHECK(plan.Length() == 1);
  plan.Check(inputs);
}

TEST_CASE("convolutions that feed only each other are one instruction, whatever their inputs") {
  const UsingThreads threads(2);
  const Tensor widening = NewVariable(Random({1, 1, 3, 145}, 1));
  const Tensors inputs = {Random({1, 57, 55, 3}, 2), Random({145, 1, 3, 3}, 3), Random({145}, 4),
                          Random({1, 1, 145, 3}, 5) * 0.05, Random({1, 57, 55, 3}, 6)};
  const AgainstPlain plan(
      [&](const Tensors& in) {
        const auto convolve = [](const Tensor& x, const Tensor& filter) {
          return Call<"Conv2D">({x, filter}, Sliding("SAME"));
        };
        const Tensor wide = Call<"Relu6">({convolve(in[0], Read(widening)) + in[2]});
        const Tensor mixed = convolve(wide, Permuted(in[1], {2, 3, 1, 0})) * in[2];
        return Tensors{convolve(mixed * Call<"Sigmoid">({mixed}), in[3]) + in[4]};
      },
      inputs);
  CHECK(plan.Length() == 1);
  plan.Check(inputs);
  Call<"AssignAddVariableOp">({widening, Random({1, 1, 3, 145}, 7)});
  plan.Check({WithElement(inputs[0], 999, NAN), inputs[1], inputs[2], inputs[3], inputs[4]});
  plan.Check({inputs[0], inputs[1], inputs[2], inputs[3], Random({55, 1}, 8)});
  plan.Check({inputs[0], inputs[1], Random({57, 1, 1}, 9), inputs[3], inputs[4]});
  for (const int64_t batch : {0, 2}) {
    const Tensor small = Random({batch, 3, 4, 3}, 10);
    plan.Check({small, inputs[1], inputs[2], inputs[3], small});
  }
  CHECK_THROWS_WITH(
      plan.Run({inputs[0], inputs[1], inputs[2], Random({1, 1, 7, 3}, 11), inputs[4]}),
      ContainsSubstring("channels"));
}

}  // namespace capstan::testing
