#include <cmath>
#include <cstring>

#include "cpu/threads/parallel.h"
#include "fused/against_body.h"
#include "runtime/call.h"
#include "runtime/cancellation.h"
#include "runtime/variable.h"
#include "support/catch.h"
#include "support/files.h"
#include "support/targets.h"
#include "support/tensors.h"

namespace capstan::testing {
namespace {

enum class RecurrentCell : uint8_t { kLstm, kGruResettingAfter, kGruResettingBefore };

RecurrentCell EachRecurrentCell() {
  return GENERATE(RecurrentCell::kLstm, RecurrentCell::kGruResettingAfter,
                  RecurrentCell::kGruResettingBefore);
}

struct RecurrentCase {
  FusedCall Call() const {
    const bool is_lstm = cell == RecurrentCell::kLstm;
    const int64_t width = units * (is_lstm ? 4 : 3);
    const Shape rows = is_batch_major ? Shape{batch, steps} : Shape{steps, batch};
    const double reach = 1.5 / std::sqrt(static_cast<double>(units));
    FusedCall call = {
        is_lstm ? "_Lstm" : "_Gru",
        {Random(rows.Concat({width}), 1),
         Random(is_rearranged ? Shape{width, units} : Shape{units, width}, 2, DType::kFloat32,
                -reach, reach),
         Random({batch, units}, 3), Random(is_lstm ? Shape{batch, units} : Shape{width}, 4)},
        {{"time_axis", is_batch_major ? 1 : 0},
         {"transposes_kernel", is_rearranged},
         {"backwards", backwards},
         {"keeps_outputs", keeps_outputs},
         {"repeats_output", repeats_output}}};
    if (is_rearranged) call.attrs.push_back({"gate_order", is_lstm ? "iofc" : "rcu"});
    if (!is_lstm)
      call.attrs.push_back({"resets_after_product", cell == RecurrentCell::kGruResettingAfter});
    if (is_masked) {
      call.inputs.push_back(capstan::Call<"Greater">({Random(rows, 5), Make(-0.1)}));
    }
    call.tolerance = 5e-5;
    return call;
  }

  RecurrentCell cell;
  int64_t steps = 4;
  int64_t batch = 5;
  int64_t units = 3;
  bool is_batch_major = false;
  bool is_rearranged = false;
  bool backwards = false;
  bool keeps_outputs = true;
  bool is_masked = false;
  bool repeats_output = false;
};

bool HaveSameBits(const Tensors& a, const Tensors& b) {
  return std::ranges::equal(a, b, [](const Tensor& x, const Tensor& y) {
    return x.shape() == y.shape() && std::memcmp(x.raw(), y.raw(), x.bytes()) == 0;
  });
}

TEST_CASE("a recurrent loop follows its body with every option", "[recurrent]") {
  const RecurrentCell cell = EachRecurrentCell();
  for (int options = 0; options < 64; ++options) {
    CAPTURE(cell, options);
    const auto has = [&](int bit) { return (options >> bit & 1) != 0; };
    RecurrentCase{cell, 4, 5, 3, has(0), has(1), has(2), has(3), has(4), has(5)}
        .Call()
        .CheckGradients();
  }
}

TEST_CASE("a recurrent loop follows its body at odd sizes, on every target", "[recurrent]") {
  const RecurrentCell cell = EachRecurrentCell();
  // With the last two, threads share the units of a step.
  const auto [steps, batch, units] = GENERATE(table<int64_t, int64_t, int64_t>(
      {{1, 1, 1}, {1, 7, 16}, {5, 2, 17}, {3, 101, 9}, {3, 13, 67}, {3, 1, 331}, {2, 2, 520}}));
  CAPTURE(cell, steps, batch, units);
  const bool is_odd = batch % 2 != 0;
  const FusedCall call =
      RecurrentCase{cell, steps, batch, units, is_odd, !is_odd, is_odd, true, batch > 1}.Call();
  ForEachTarget([&] { call.CheckGradients(); });
}

TEST_CASE("a recurrent loop has second derivatives, eagerly and in traces", "[recurrent]") {
  const bool is_masked = GENERATE(false, true);
  FusedCall call = RecurrentCase{.cell = EachRecurrentCell(),
                                 .steps = 3,
                                 .backwards = is_masked,
                                 .is_masked = is_masked,
                                 .repeats_output = true}
                       .Call();
  call.attrs.push_back({"most_unrolled", GENERATE(0, 3)});
  call.CheckEveryUse();
}

TEST_CASE("each result of a recurrent loop has its gradient by itself", "[recurrent]") {
  const FusedCall call = RecurrentCase{.cell = EachRecurrentCell(), .is_masked = true}.Call();
  for (size_t result = 0; result < call.Fused(call.inputs).size(); ++result) {
    for (size_t source = 0; source < 4; ++source) {
      const auto gradient = [&](Tensors (FusedCall::*run)(const Tensors&) const) {
        const auto of_source = [&](const Tensors& watched) {
          Tensors operands = call.inputs;
          operands[source] = watched[0];
          return Tensors{(call.*run)(operands)[result]};
        };
        return GradientsOf(of_source, {call.inputs[source]})[0];
      };
      CAPTURE(call.op, result, source);
      CHECK(Difference(gradient(&FusedCall::Fused), gradient(&FusedCall::Body)) < 1e-5);
    }
  }
}

TEST_CASE("NaN and infinity spread through a recurrent loop as through its body", "[recurrent]") {
  const FusedCall call =
      RecurrentCase{.cell = EachRecurrentCell(), .is_masked = GENERATE(false, true)}.Call();
  const float special = GENERATE(NAN, INFINITY, -INFINITY);
  const std::span<float> projected = call.inputs[0].elements<float>();
  for (size_t i = 0; i < projected.size(); i += 7) {
    CAPTURE(call.op, special, i);
    const float before = std::exchange(projected[i], special);
    call.CheckGradients();
    projected[i] = before;
  }
}

TEST_CASE("a recurrent loop may have no steps or no batch", "[recurrent]") {
  const RecurrentCell cell = EachRecurrentCell();
  const FusedCall no_steps = RecurrentCase{.cell = cell, .steps = 0}.Call();
  const Tensors results = no_steps.Fused(no_steps.inputs);
  CHECK(results[0].shape() == Shape{0, 5, 3});
  CHECK(Values(results[1]) == Values(no_steps.inputs[2]));
  RecurrentCase{.cell = cell, .batch = 0}.Call().CheckGradients();
}

TEST_CASE("a recurrent loop gives the same bits on any threads, packed or not", "[recurrent]") {
  const auto [batch, units] = GENERATE(table<int64_t, int64_t>({{1, 400}, {26, 70}}));
  FusedCall call = RecurrentCase{EachRecurrentCell(), 6, batch, units}.Call();
  const Tensors wanted = call.Fused(call.inputs);
  const Tensor kernel = NewVariable(call.inputs[1].Clone());
  for (const int threads : {1, 2, 3, 5}) {
    const UsingThreads using_threads(threads);
    call.inputs[1] = Read(kernel);
    CHECK(HaveSameBits(call.Fused(call.inputs), wanted));
    if (threads == 3) call.CheckGradients();
  }
  call.inputs[1] = {};
  Call<"AssignAddVariableOp">({kernel, Read(kernel) * -0.5});
  call.inputs[1] = Read(kernel);
  call.CheckValues();
}

TEST_CASE("a long recurrent loop heeds cancellation", "[recurrent]") {
  class StopsAtSecondCheck final : public Cancellation {
   public:
    void Check() const override {
      if (++checks_ > 1) Fail(Code::kCancelled, "stopped");
    }

   private:
    mutable int checks_ = 0;
  };
  const UsingThreads one(1);
  const FusedCall call = RecurrentCase{RecurrentCell::kLstm, 400, 1, 768}.Call();
  const Frame frame{.cancellation = New<StopsAtSecondCheck>()};
  const FrameScope scope(frame);
  CHECK(CodeOf([&] { call.Fused(call.inputs); }) == Code::kCancelled);
}

TEST_CASE("a recurrent loop names the operand that does not fit", "[recurrent]") {
  const FusedCall call = RecurrentCase{.cell = RecurrentCell::kLstm, .is_masked = true}.Call();
  const auto with = [&](int input, const Tensor& value) {
    Tensors operands = call.inputs;
    operands[input] = value;
    return call.Fused(operands);
  };
  CHECK_THROWS_WITH(with(0, Random({4, 5, 11}, 1)), ContainsSubstring("projected must be"));
  CHECK_THROWS_WITH(with(1, Random({3, 9}, 1)), ContainsSubstring("kernel must be [3,12]"));
  CHECK_THROWS_WITH(with(2, Random({4, 3}, 1)), ContainsSubstring("hidden must be [5,3]"));
  CHECK_THROWS_WITH(with(3, Random({5}, 1)), ContainsSubstring("cell must be [5,3]"));
  CHECK_THROWS_WITH(with(4, Tensor::Zeros(DType::kBool, {5, 4})),
                    ContainsSubstring("mask must be [4,5]"));
}

}  // namespace
}  // namespace capstan::testing
