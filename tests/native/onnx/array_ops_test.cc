// What the corpus cannot see: slopes at kinks, the form of a gradient, and the ops of a trace.

#include <algorithm>

#include "autodiff/tape.h"
#include "onnx/cases.h"
#include "runtime/call.h"
#include "support/catch.h"
#include "support/programs.h"
#include "support/tensors.h"

namespace capstan::testing {
namespace {

onnx::Attribute ListAttribute(std::string name, Dims values) {
  return {std::move(name), onnx::Attribute::Kind::kInts, std::move(values)};
}

onnx::Node ListNode(std::string output, Dims values) {
  return {"Constant", {}, {std::move(output)}, {ListAttribute("value_ints", std::move(values))}};
}

onnx::Node NumberNode(std::string output, float value) {
  return {"Constant",
          {},
          {std::move(output)},
          {{"value_float", onnx::Attribute::Kind::kFloat, {}, {value}}}};
}

Numbers SlopesOfNodes(std::vector<onnx::Node> nodes, const Numbers& at) {
  return Values(GradientsOf(ProgramOfNodes(std::move(nodes)), {Vector(at, DType::kFloat32)})[0]);
}

Ref<const Function> TraceOfNodes(std::vector<onnx::Node> nodes, const Shape& shape) {
  const auto traced =
      New<TracedFunction>(CallbackOf(ProgramOfNodes(std::move(nodes))), "nodes", false);
  return traced->ClosureFor(CurrentFrame(), {{DType::kFloat32, shape}}).function;
}

TEST_CASE("ONNX ops have PyTorch's slopes at kinks and ties") {
  const onnx::Node zero = NumberNode("zero", 0);
  const onnx::Node half = NumberNode("half", 0.5f);
  CHECK(SlopesOfNodes({zero, {"Max", {"x", "zero"}, {"y"}}}, {-1, 0, 1}) == Numbers{0, 0.5, 1});
  CHECK(SlopesOfNodes({zero, half, {"Clip", {"x", "zero", "half"}, {"y"}}}, {-1, 0, 0.5, 1}) ==
        Numbers{0, 1, 1, 0});
  CHECK(SlopesOfNodes({half, {"PRelu", {"x", "half"}, {"y"}}}, {0}) == Numbers{0.5});
  CHECK(SlopesOfNodes({{"HardSwish", {"x"}, {"y"}}}, {-3, 3}) == Numbers{0, 1});
  CHECK(SlopesOfNodes({{"ReduceL2", {"x"}, {"y"}}}, {0, 0}) == Numbers{0, 0});
  CHECK(SlopesOfNodes({zero, {"Pow", {"x", "zero"}, {"y"}}}, {0, 2}) == Numbers{0, 0});
}

TEST_CASE("an ONNX Gather of rows has a sparse gradient") {
  const Program lookup = ProgramOfNodes({ListNode("at", {-1, 2}), {"Gather", {"x", "at"}, {"y"}}});
  const Tensors table = {Random({5, 3}, 1)};
  const auto tape = New<Tape>();
  const Frame frame = tape->Start(CurrentFrame());
  tape->Watch(table[0]);
  Tensors rows;
  {
    const FrameScope scope(frame);
    rows = lookup(table);
  }
  tape->Stop();
  const Gradient gradient = tape->Differentiate({rows, table})[0];
  REQUIRE(gradient.is_sparse());
  CHECK(gradient.indices().ToInts() == Dims{4, 2});
}

TEST_CASE("ONNX array ops leave a channels-last value as it is stored") {
  const onnx::Attribute channels = {"axis", onnx::Attribute::Kind::kInt, {1}};
  const Ref<const Function> trace =
      TraceOfNodes({{"Transpose", {"x"}, {"image"}, {ListAttribute("perm", {0, 3, 1, 2})}},
                    ListNode("space", {2, 3}),
                    ListNode("pads", {0, 0, 1, 0, 0, 0, 0, 0}),
                    ListNode("shape", {0, 0, -1}),
                    {"ReduceMean", {"image", "space"}, {"means"}},
                    {"Softmax", {"means"}, {"gates"}, {channels}},
                    {"Mul", {"image", "gates"}, {"gated"}},
                    {"Concat", {"image", "gated"}, {"both"}, {channels}},
                    {"Pad", {"both", "pads"}, {"padded"}},
                    {"Reshape", {"padded", "shape"}, {"flat"}},
                    {"Transpose", {"flat"}, {"y"}, {ListAttribute("perm", {0, 2, 1})}}},
                   {1, 2, 3, 4});
  CHECK(trace->result(0).shape() == Shape{1, 9, 8});
  CHECK(std::ranges::none_of(trace->instructions(), [](const Function::Instruction& each) {
    return each.op->name() == "Transpose";
  }));
}

TEST_CASE("a shape that an ONNX graph computes keeps its known lengths in a trace") {
  const Ref<const Function> trace = TraceOfNodes(
      {ListNode("first", {0}),
       ListNode("heads", {2, 3}),
       {"Shape", {"x"}, {"shape"}},
       {"Gather", {"shape", "first"}, {"batch"}},
       {"Concat", {"batch", "heads"}, {"split"}, {{"axis", onnx::Attribute::Kind::kInt, {0}}}},
       {"Reshape", {"x", "split"}, {"y"}}},
      {kUnknownDim, 6});
  CHECK(trace->result(0).shape() == Shape{kUnknownDim, 2, 3});
}

}  // namespace
}  // namespace capstan::testing
