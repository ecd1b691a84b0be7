#include "ops/random/sources.h"

#include "runtime/variable.h"

namespace capstan {
namespace {

using cpu::Philox;

constexpr int64_t kAutomaticAlgorithm = 3;

void CheckNoInput(ShapeContext& /*c*/, int /*first*/) {}

void CheckSeeds(ShapeContext& c, int i) {
  Check(c.shape(i).IsCompatibleWith({2}), "seed must have shape [2], got {}", c.input(i));
}

// TensorFlow's CPU kernels have no ThreeFry either.
void CheckAlgorithm(ShapeContext& c, int i) {
  const int64_t algorithm = c.KnownInt(i).value_or(kPhiloxAlgorithm);
  if (algorithm != kPhiloxAlgorithm && algorithm != kAutomaticAlgorithm) {
    Fail(Code::kUnimplemented, "{} must be 1 (Philox) or 3 (automatic), got {}", c.input_name(i),
         algorithm);
  }
  c.WithRank(i, 0);
}

void CheckKeyAndCounter(ShapeContext& c, int i) {
  CheckAlgorithm(c, i + 2);
  Check(c.shape(i).IsCompatibleWith({1}), "key must have shape [1], got {}", c.input(i));
  const int64_t words = c.WithRank(i + 1, 1)[0];
  Check(words < 0 || words >= 2, "counter must hold 2 elements, got {}", c.input(i + 1));
}

Philox StreamOfSeeds(const KernelContext& c, int i, uint64_t /*blocks*/) {
  const Dims pair = c.input(i).ToInts();
  return cpu::ScrambleSeeds(pair[0], pair[1]);
}

Philox StreamOfKeyAndCounter(const KernelContext& c, int i, uint64_t /*blocks*/) {
  const auto* counter = c.input(i + 1).data<uint64_t>();
  return {*c.input(i).data<uint64_t>(), counter[0], counter[1]};
}

Philox AdvanceGenerator(const KernelContext& c, int /*first*/, uint64_t blocks) {
  VariableUpdate update(c.inputs().first(1));
  const Tensor& value = update.Peek(0);
  Check(value.dtype() == DType::kInt64 && value.rank() == 1 && value.size() >= 3,
        "the generator's state must be a vector of at least 3 int64s, got {}", value);
  auto* const state = update.Writable(0).data<uint64_t>();
  const Philox stream = {state[2], state[0], state[1]};
  const Philox after = stream.Skipped(blocks);
  state[0] = after.low;
  state[1] = after.high;
  return stream;
}

}  // namespace

constinit const Source kSeedAttrs = {
    CheckNoInput,
    [](const KernelContext& c, int, uint64_t blocks) { return ReserveRandomBlocks(c, blocks); }};
constinit const Source kSeedInput = {CheckSeeds, StreamOfSeeds};
constinit const Source kKeyAndCounter = {CheckKeyAndCounter, StreamOfKeyAndCounter};
constinit const Source kGenerator = {CheckAlgorithm, AdvanceGenerator, 2};
constinit const Source kEntropy = {
    CheckNoInput, [](const KernelContext&, int, uint64_t) { return UnpredictableStream(); }};

}  // namespace capstan
