#include <algorithm>
#include <numeric>

#include "compiler/compile.h"
#include "compiler/matching/match.h"
#include "compiler/outline.h"
#include "compiler/wiring.h"
#include "graph/plan.h"
#include "runtime/adapter.h"
#include "runtime/fused_call.h"

namespace capstan {
namespace {

using matching::Any;
using matching::AnyConstant;
using matching::Match;
using matching::Maybe;
using matching::OneOf;
using matching::Pattern;

// What tf.nn.moments and tf.nn.batch_normalization make. Keras reshapes the vectors if its axis is
// not given as -1.
struct MomentsChain {
  Pattern Spread(const Pattern& vector) const { return Maybe("Reshape", {vector, spread}); }
  Pattern Average(const Pattern& of) const {
    return matching::Is("Mean", {of, axes}).With("keep_dims", true);
  }

  Pattern x = matching::AnyOf(DType::kFloat32);
  Pattern scale = Any();
  Pattern offset = Any();
  Pattern axes = AnyConstant();
  Pattern spread = AnyConstant();
  Pattern epsilon = matching::AnyNumber();
  Pattern kept_mean = Average(x);
  Pattern stopped_mean = matching::Is("StopGradient", {kept_mean});
  Pattern mean = matching::Is("Squeeze", {kept_mean});
  Pattern variance = matching::Is(
      "Squeeze",
      {Average(matching::Is("SquaredDifference", {x, OneOf({stopped_mean, kept_mean})}))});
  Pattern inverse = matching::Is("Rsqrt", {Spread(variance) + epsilon});
  Pattern gain = OneOf({inverse * Spread(scale), inverse});
  Pattern y = x * gain + OneOf({Spread(offset) - Spread(mean) * gain, -Spread(mean) * gain});
};

// Its inputs are x and such parameters as there are, and its outputs y, the mean and the variance.
class ChainAsBatchNorm final : public Program::Compound {
 public:
  struct Form {
    int rank;
    int64_t channels;
    bool has_scale;
    bool has_offset;
    Attrs attrs;
  };

  ChainAsBatchNorm(Form form, Program chain) : form_(std::move(form)), chain_(std::move(chain)) {}

  Tensors Run(const Frame& frame, Context& context, Tensors inputs) const override {
    const Shape vector = {form_.channels};
    const auto is_vector = [&](const Tensor& x) { return x.shape() == vector; };
    if (inputs[0].rank() != form_.rank || inputs[0].dim(-1) != form_.channels ||
        !std::all_of(inputs.begin() + 1, inputs.end(), is_vector)) {
      return chain_.Run(frame, context, std::move(inputs));
    }
    const FrameScope scope(frame);
    const WithoutAdapters as_instructions_are;
    const auto filled = [&](double value) {
      return Call<"Fill">({Ints(vector.dims()), Scalar(value, DType::kFloat32)});
    };
    return CallFused<"_BatchNorm">({inputs[0], form_.has_scale ? inputs[1] : filled(1),
                                    form_.has_offset ? inputs.back() : filled(0)},
                                   form_.attrs);
  }

 private:
  Form form_;
  Plan chain_;
};

bool ReducesLeadingAxes(const MomentsChain& p, const Match& m) {
  const Shape& x = m.hint(p.x);
  if (x.rank() < 2 || x[-1] <= 0) return false;
  Dims leading(x.rank() - 1);
  std::iota(leading.begin(), leading.end(), 0);
  Dims spread(x.rank(), 1);
  spread.back() = x[-1];
  const Program& program = m.matcher().program();
  return ConstantInts(program, m[p.axes], 1) == leading &&
         m.op(p.mean).attr<Dims>("squeeze_dims") == leading &&
         m.op(p.variance).attr<Dims>("squeeze_dims") == leading &&
         (!m.has(p.spread) || ConstantInts(program, m[p.spread], 1) == spread);
}

struct ChainReplacement {
  std::vector<int> members;  // Those that go.
  int place;
  Program::Instruction call;
};

// The last member that comes before every use of `results` by others, or -1 if there is none or
// others use anything else.
int PlaceFor(const Program& program, const Wiring& wiring, const std::vector<int>& members,
             std::span<const int> results) {
  int first_use = members.back() + 1;
  for (const int s : members) {
    const int value = program.instructions[s].outputs[0];
    const bool may_escape = std::ranges::count(results, value) > 0;
    if (program.instructions[s].required || (wiring.IsResult(value) && !may_escape)) return -1;
    for (const int reader : wiring.ReadersOf(value)) {
      if (std::ranges::binary_search(members, reader)) continue;
      if (!may_escape) return -1;
      first_use = std::min(first_use, reader);
    }
  }
  return *std::prev(std::ranges::lower_bound(members, first_use));
}

std::optional<ChainReplacement> ReplacementFor(Program& program, const Wiring& wiring,
                                               const MomentsChain& p, const Match& m) {
  ChainReplacement found{m.Instructions(), -1, {}};
  Program::Instruction& call = found.call;
  for (const Pattern* const leaf : {&p.x, &p.scale, &p.offset}) {
    if (m.has(*leaf)) call.inputs.push_back(m[*leaf]);
  }
  call.outputs = {m[p.y], m[p.mean], m[p.variance]};
  found.place = PlaceFor(program, wiring, found.members, call.outputs);
  const auto is_made_inside = [&](int input) {
    return std::ranges::binary_search(found.members, wiring.ProducerOf(input));
  };
  if (found.place < 0 || std::ranges::any_of(call.inputs, is_made_inside)) return {};
  std::vector<Program::Instruction> chain;
  chain.reserve(found.members.size());
  for (const int s : found.members) chain.push_back(program.instructions[s]);
  const int rank = m.hint(p.x).rank();
  call.compound = New<ChainAsBatchNorm>(
      ChainAsBatchNorm::Form{rank,
                             m.hint(p.x)[-1],
                             m.has(p.scale),
                             m.has(p.offset),
                             {{"rank", rank},
                              {"epsilon", static_cast<float>(m.number(p.epsilon))},
                              {"stops_mean", m.has(p.stopped_mean)}}},
      Excerpt(program, std::move(chain), call.inputs, call.outputs));
  const auto is_late = [&](int input) { return wiring.ProducerOf(input) >= found.place; };
  if (std::ranges::any_of(call.inputs, is_late)) {
    // The moving statistics are written before a parameter is read, so they keep their own moments.
    found.place = found.members.back();
    found.members = {found.place};
    for (int& moment : std::span(call.outputs).subspan(1)) {
      program.values.push_back(Program::Value(program.values[moment]));
      moment = static_cast<int>(program.values.size()) - 1;
    }
  }
  return found;
}

}  // namespace

bool FindBatchNorms(Program& program) {
  const auto squares = [](const Program::Instruction& s) { return Is(s, "SquaredDifference"); };
  if (std::ranges::none_of(program.instructions, squares)) return false;
  const MomentsChain chain;
  const matching::Matcher matcher(program);
  const Wiring wiring(program);

  std::vector<ChainReplacement> replacements;
  for (const Program::Instruction& instruction : program.instructions) {
    if (!IsAddition(instruction)) continue;
    const std::optional<Match> match =
        matcher.Find({{chain.y, instruction.outputs[0]}},
                     [&](const Match& m) { return ReducesLeadingAxes(chain, m); });
    if (!match) continue;
    if (auto found = ReplacementFor(program, wiring, chain, *match)) {
      replacements.push_back(std::move(*found));
    }
  }
  // Two chains may have their moments in common.
  std::vector<bool> is_taken(program.instructions.size());
  for (ChainReplacement& found : replacements) {
    if (std::ranges::any_of(found.members, [&](int s) { return is_taken[s]; })) continue;
    for (const int s : found.members) {
      is_taken[s] = true;
      program.instructions[s] = {};
    }
    program.instructions[found.place] = std::move(found.call);
  }
  EraseEmptied(program);
  Prune(program);
  return !replacements.empty();
}

}  // namespace capstan
