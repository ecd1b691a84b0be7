#include "compiler/loops/cells.h"

#include <algorithm>

#include "compiler/loops/gate_sums.h"

namespace capstan::loops {
namespace {

using matching::Any;
using matching::Is;
using matching::Match;
using matching::Pattern;

// Completes a cell whose states are set, if these are its gates, named by `letters`.
std::optional<Cell> WithGates(const CountedLoop& loop, Cell cell,
                              const std::vector<std::optional<GateSum>>& gates,
                              std::string_view letters) {
  cell.gate_order.assign(gates.size(), ' ');
  for (size_t i = 0; i < gates.size(); ++i) {
    const std::optional<GateSum>& gate = gates[i];
    if (!gate || gate->factor != cell.states[0] || !gate->HasKernelOf(*gates[0]) ||
        gate->addends != gates[0]->addends || gate->place >= std::ssize(gates) ||
        std::exchange(cell.gate_order[gate->place], letters[i]) != ' ') {
      return {};
    }
  }
  if (!cell.resets_after_product) cell.addends = gates[0]->addends;
  if (std::ranges::any_of(gates, [](const auto& gate) { return !gate->own_addends.empty(); })) {
    cell.own_addends.resize(gates.size());
    for (const std::optional<GateSum>& gate : gates)
      cell.own_addends[gate->place] = gate->own_addends;
  }
  cell.kernel = gates[0]->kernel;
  cell.transposes_kernel = gates[0]->transposes_kernel;
  const auto is_state = [&](int value) {
    const Shape& hint = loop.hint(value);
    return loop.IsVariable(value) && hint.rank() == 2 && hint[1] == gates[0]->units;
  };
  const auto has_stepped = [&](const std::vector<int>& values) {
    return std::ranges::any_of(values, [&](int value) {
      return loop.variation(value) == CountedLoop::Variation::kStepped;
    });
  };
  const bool has_input = cell.own_addends.empty()
                             ? has_stepped(cell.addends)
                             : std::ranges::all_of(cell.own_addends, has_stepped);
  if (!has_input || !std::ranges::all_of(cell.states, is_state)) return {};
  return cell;
}

std::optional<Cell> LstmEndingAt(const CountedLoop& loop, int next_hidden) {
  const std::vector<Pattern> sums = {Any(), Any(), Any(), Any()};
  const Pattern state = Any();
  const Pattern next =
      Is("Sigmoid", {sums[1]}) * state + Is("Sigmoid", {sums[0]}) * Is("Tanh", {sums[2]});
  const auto match =
      loop.matcher().Find({{Is("Sigmoid", {sums[3]}) * Is("Tanh", {next}), next_hidden}});
  if (!match) return {};
  const Match& m = *match;
  std::vector<std::optional<GateSum>> gates(sums.size());
  std::ranges::transform(sums, gates.begin(),
                         [&](const Pattern& sum) { return GateSum::Of(loop, m[sum], 4); });
  if (!gates[0] || gates[0]->factor < 0 || gates[0]->factor == m[state]) return {};
  return WithGates(loop, {{gates[0]->factor, m[state]}, {next_hidden, m[next]}, {}}, gates, "ifco");
}

// The candidate's sum is given + reset * recalled.
std::optional<Cell> GruResettingAfter(const CountedLoop& loop, Cell cell, int update_sum,
                                      int candidate_sum) {
  const Pattern given = Any();
  const Pattern reset = Any();
  const Pattern recalled = Any();
  const auto m = loop.matcher().Find({{given + Is("Sigmoid", {reset}) * recalled, candidate_sum}});
  if (!m) return {};
  const std::optional<GateSum> outside = GateSum::Of(loop, (*m)[given], 3);
  std::optional<GateSum> candidate = GateSum::Of(loop, (*m)[recalled], 3);
  if (!outside || !candidate || outside->factor >= 0 || outside->units != candidate->units ||
      (outside->place >= 0 && outside->place != candidate->place)) {
    return {};
  }
  std::vector<int> biases = std::exchange(candidate->own_addends, outside->own_addends);
  biases.insert(biases.end(), candidate->addends.begin(), candidate->addends.end());
  for (const int bias : biases) {
    if (std::exchange(cell.bias, bias) >= 0 || loop.hint(bias).rank() != 1) return {};
  }
  cell.resets_after_product = true;
  cell.addends = outside->addends;
  candidate->addends.insert(candidate->addends.end(), cell.addends.begin(), cell.addends.end());
  std::ranges::sort(candidate->addends);
  return WithGates(loop, std::move(cell),
                   {GateSum::Of(loop, update_sum, 3), GateSum::Of(loop, (*m)[reset], 3), candidate},
                   "urc");
}

// The candidate's product is of reset * hidden.
std::optional<Cell> GruResettingBefore(const CountedLoop& loop, Cell cell, int update_sum,
                                       int candidate_sum) {
  std::optional<GateSum> candidate = GateSum::Of(loop, candidate_sum, 3);
  if (!candidate || candidate->factor < 0) return {};
  const Pattern reset = Any();
  const Pattern hidden = Any();
  const auto m = loop.matcher().Find({{Is("Sigmoid", {reset}) * hidden, candidate->factor}});
  if (!m) return {};
  candidate->factor = (*m)[hidden];
  return WithGates(loop, std::move(cell),
                   {GateSum::Of(loop, update_sum, 3), GateSum::Of(loop, (*m)[reset], 3), candidate},
                   "urc");
}

std::optional<Cell> GruEndingAt(const CountedLoop& loop, int next_hidden) {
  const Pattern hidden = Any();
  const Pattern update_sum = Any();
  const Pattern candidate_sum = Any();
  const Pattern update = Is("Sigmoid", {update_sum});
  const auto match = loop.matcher().Find(
      {{update * hidden + (1.0 - update) * Is("Tanh", {candidate_sum}), next_hidden}});
  if (!match) return {};
  const Match& m = *match;
  const Cell cell = {{m[hidden]}, {next_hidden}, {}};
  const std::optional<Cell> found = GruResettingAfter(loop, cell, m[update_sum], m[candidate_sum]);
  return found ? found : GruResettingBefore(loop, cell, m[update_sum], m[candidate_sum]);
}

}  // namespace

std::optional<Cell> Cell::In(const CountedLoop& loop) {
  for (const Program::Instruction& instruction : loop.body().instructions) {
    for (const int value : instruction.outputs) {
      if (loop.body().values[value].dtype != DType::kFloat32) continue;
      if (std::optional<Cell> lstm = LstmEndingAt(loop, value)) return lstm;
      if (std::optional<Cell> gru = GruEndingAt(loop, value)) return gru;
    }
  }
  return {};
}

}  // namespace capstan::loops
