#include "matching/rewritten.h"

#include <algorithm>

#include "autodiff/tape.h"
#include "compiler/compile.h"
#include "compiler/run.h"
#include "graph/calls.h"
#include "runtime/call.h"
#include "support/catch.h"
#include "support/tensors.h"

namespace capstan::testing {
namespace {

constexpr double kTolerance = 1e-4;

// The tests are of the optimiser, whatever the environment says.
struct Optimizing {
  Optimizing() { SetCompilation(Compilation::kAlways); }
  ~Optimizing() { SetCompilation(before); }
  const Compilation before = GetCompilation();
};

class Witness final : public Recorder {
 public:
  void Record(const Op& op, TensorSpan /*inputs*/, TensorSpan /*outputs*/) override {
    seen.push_back(op.name());
  }
  bool Wants(TensorSpan /*inputs*/) override { return true; }
  bool closed() const override { return false; }

  std::vector<std::string> seen;
};

std::vector<TensorType> TypesLike(const Tensors& tensors, int num_unknown) {
  std::vector<TensorType> types;
  for (const Tensor& tensor : tensors) {
    Dims dims = tensor.shape().dims();
    // A vector is a weight, and the last axis is the features'.
    std::fill_n(dims.begin(), std::clamp(tensor.rank() - 1, 0, num_unknown), kUnknownDim);
    types.push_back({tensor.dtype(), dims});
  }
  return types;
}

Trace::Closure TraceOf(const Program& body, const std::vector<TensorType>& types) {
  return New<TracedFunction>(CallbackOf(body), "test", false)->ClosureFor(EmptyFrame(), types);
}

Tensors RunAnyShapes(const Trace::Closure& closure, Tensors inputs) {
  inputs.append(closure.captures);
  return CallFunction(CurrentFrame(), Context::Default(), closure.function, inputs);
}

// By the float inputs, of a sum whose gradient differs from one element to the next.
Program Differentiated(const Program& program) {
  return [program](const Tensors& inputs) {
    const auto is_float = [](const Tensor& x) { return x.dtype() == DType::kFloat32; };
    Tensors sources;
    for (const Tensor& input : inputs) {
      if (is_float(input)) sources.push_back(input);
    }
    const auto loss = [&](const Tensors& floats) {
      Tensors all = inputs;
      size_t next = 0;
      for (Tensor& input : all) input = is_float(input) ? floats[next++] : input;
      Tensors results = program(all);
      for (Tensor& result : results) result = capstan::Call<"Sin">({result});
      return results;
    };
    Tensors gradients = GradientsOf(loss, sources);
    // An absent one must not pass for zeros.
    for (Tensor& gradient : gradients) {
      if (!gradient) gradient = Scalar(12345, DType::kFloat32);
    }
    return gradients;
  };
}

void CheckClose(const Tensors& got, const Tensors& wanted, double tolerance = kTolerance) {
  REQUIRE(got.size() == wanted.size());
  for (size_t i = 0; i < wanted.size(); ++i) {
    CAPTURE(i);
    CHECK(Difference(got[i], wanted[i]) <= tolerance);
  }
}

int64_t CountIn(const capstan::Program& program, const std::string& op) {
  return std::ranges::count_if(program.instructions, [&](const auto& instruction) {
    return instruction.op && instruction.op->name() == op;
  });
}

}  // namespace

Rewritten::Rewritten(Program body, const std::vector<TensorType>& types)
    : body_(std::move(body)), types_(types), closure_(TraceOf(body_, types)) {}

Rewritten::Rewritten(Program body, const Tensors& like, int num_unknown)
    : Rewritten(std::move(body), TypesLike(like, num_unknown)) {}

Tensors Rewritten::Call(Tensors inputs) const {
  const Optimizing optimizing;
  return RunAnyShapes(closure_, std::move(inputs));
}

Program Rewritten::Called() const {
  return [this](const Tensors& inputs) { return Call(inputs); };
}

Trace::Closure Rewritten::GradientTrace() const {
  const Optimizing optimizing;
  return TraceOf(Differentiated(Called()), types_);
}

int64_t Rewritten::Recorded(const std::string& op, const Tensors& inputs) const {
  const auto witness = New<Witness>();
  const Frame frame = EmptyFrame().WithTape(witness);
  const FrameScope scope(frame);
  Call(inputs);
  return std::ranges::count(witness->seen, op);
}

int64_t Rewritten::InGradientTrace(const std::string& op) const {
  capstan::Program program = GradientTrace().function->ToProgram();
  Simplify(program);
  return CountIn(program, op);
}

int64_t Rewritten::Compiled(const std::string& op) const {
  return CountIn(Compile(closure_.function->ToProgram()), op);
}

void Rewritten::Check(const Tensors& inputs) const {
  CheckClose(Call(inputs), body_(inputs));
  const Tensors gradients = Differentiated(body_)(inputs);
  CheckClose(Differentiated(Called())(inputs), gradients);
  // A gradient rule may rely on what its trace knows of shapes.
  const auto fits = [](const TensorType& type, const Tensor& x) {
    return type.shape.Covers(x.shape());
  };
  if (std::ranges::equal(types_, inputs, fits))
    CheckClose(RunAnyShapes(GradientTrace(), inputs), gradients);
}

void Rewritten::CheckSecondDerivatives(const Tensors& inputs) const {
  const Tensors wanted = Differentiated(Differentiated(body_))(inputs);
  const Program twice = Differentiated(Differentiated(Called()));
  const Optimizing optimizing;
  CheckClose(twice(inputs), wanted, 10 * kTolerance);
  CheckClose(RunAnyShapes(TraceOf(twice, types_), inputs), wanted, 10 * kTolerance);
}

void Rewritten::CheckFails(const Tensors& inputs) const {
  REQUIRE_THROWS_AS(body_(inputs), Error);
  CHECK_THROWS_AS(Call(inputs), Error);
  CHECK_THROWS_AS(Differentiated(Called())(inputs), Error);
  const Trace::Closure gradients = GradientTrace();
  CHECK_THROWS_AS(RunAnyShapes(gradients, inputs), Error);
}

void Rewritten::CheckBecomes(const std::string& fused_op, const std::string& plain_op,
                             const Tensors& inputs) const {
  Check(inputs);
  CHECK(Compiled(plain_op) == 0);
  CHECK(Recorded(fused_op, inputs) == 1);
  CHECK(Recorded(plain_op, inputs) == 0);
  CHECK(InGradientTrace(fused_op) + InGradientTrace(fused_op + "Grad") >= 1);
}

void Rewritten::CheckStays(const std::string& fused_op, const Tensors& inputs) const {
  Check(inputs);
  CHECK(Recorded(fused_op, inputs) == 0);
}

}  // namespace capstan::testing
