#include "model/onnx/weights.h"

#include <algorithm>
#include <optional>

#include "model/onnx/weights/hints.h"
#include "model/onnx/weights/merged.h"
#include "model/onnx/weights/uses.h"
#include "nn/weights.h"

namespace capstan::onnx {
namespace {

// No role means that it stays a constant.
using Verdict = std::optional<Variable::Role>;

constexpr Verdict kConstant = std::nullopt;
constexpr Verdict kTrained = Variable::Role::kWeight;
constexpr Verdict kDoubtful = Variable::Role::kFixed;
constexpr Verdict kStatistic = Variable::Role::kState;

// The most channels that an image has.
constexpr int64_t kMostColors = 4;

struct Candidate {
  Candidate(StoredTensor& tensor, const std::string& own_name, Uses all_uses, bool in_node)
      : stored(&tensor),
        name(&own_name),
        uses(all_uses),
        is_in_node(in_node),
        naming(NamingOf(own_name)),
        pattern(tensor.value) {}

  bool IsUsed(Uses any) const { return (uses & any) != 0; }
  int64_t size() const { return stored->value.size(); }
  // Several of its axes are longer than 1.
  bool IsMatrix() const {
    return std::ranges::count_if(stored->dims, [](int64_t length) { return length > 1; }) > 1;
  }
  bool IsNameless() const { return naming == Naming::kFolded || naming == Naming::kGenerated; }

  StoredTensor* stored;
  const std::string* name;
  Uses uses;
  bool is_in_node;
  Naming naming;
  Pattern pattern;
};

// It is where an op takes a weight.
Verdict JudgeWeight(const Candidate& c) {
  if (c.naming == Naming::kParameter) return kTrained;
  // The frequencies of a rotary or sinusoidal embedding.
  if (c.IsUsed(kAsAngle) && !c.IsMatrix()) return kConstant;
  // The ones and zeros of a norm that has no weights, and matrices that select or sum.
  if (c.naming == Naming::kGenerated && c.pattern.is_round) return kConstant;
  const bool is_module_buffer = c.naming == Naming::kBuffer && c.name->find('.') != c.name->npos;
  return is_module_buffer ? kDoubtful : kTrained;
}

Verdict JudgeScalar(const Candidate& c) {
  if (c.naming == Naming::kMember) return kTrained;
  const bool is_bias = c.IsUsed(kAsBias) && !c.stored->dims.empty() && !c.pattern.is_round;
  return is_bias ? kTrained : kConstant;
}

// It meets activations element by element, or is joined to them, and its name says nothing.
Verdict JudgeOperand(const Candidate& c) {
  if (c.IsUsed(kAsAngle) && !c.IsMatrix()) return kConstant;
  if (c.size() == 1) return JudgeScalar(c);
  // A frozen batch norm, as detectors have, with its statistics folded in.
  if (c.IsUsed(kAsFoldedNorm) && c.IsNameless()) return kDoubtful;
  const bool is_bias = c.IsUsed(kAsBias) && !c.IsMatrix();
  const bool may_normalize = !is_bias && !c.IsUsed(kAsTable) && c.size() <= kMostColors;
  if (may_normalize && (c.IsUsed(kOnInput) || c.IsNameless())) return kConstant;
  if (c.IsUsed(kAsReference) && !c.IsUsed(kAsShift | kAsScale)) {
    return c.IsNameless() ? kConstant : kDoubtful;
  }
  if (c.pattern.is_uniform) {
    // A weight that was never trained, or else a filler.
    if (c.naming == Naming::kMember) return kTrained;
    if (c.IsMatrix() || c.IsUsed(kAsStart) || !c.IsUsed(kAsShift | kAsScale)) return kConstant;
    return c.IsUsed(kAsScore) && c.naming == Naming::kGenerated ? kConstant : kTrained;
  }
  if (!c.IsNameless()) return kTrained;
  if (c.pattern.is_round || (c.IsMatrix() && c.pattern.is_wave)) return kConstant;
  // Learned scales have one value to a channel, and a table after the last layer is of anchors.
  const bool only_scales = c.IsUsed(kAsScale) && !c.IsUsed(kAsShift | kAsOther);
  return c.IsMatrix() && (only_scales || c.IsUsed(kAfterLayers)) ? kDoubtful : kTrained;
}

Verdict Judge(const Candidate& c) {
  if (c.uses == 0 || c.size() == 0) return kConstant;
  if (c.IsUsed(kAsStatistic)) return kStatistic;
  if (c.IsUsed(kAsWeight)) return JudgeWeight(c);
  if (c.IsUsed(kAsSetting | kAsRotation)) return kConstant;
  if (c.naming == Naming::kStatistic) return kStatistic;
  // GPT-2 calls its causal mask "bias".
  const bool is_mask = c.IsMatrix() && c.pattern.is_mask && !c.pattern.is_uniform;
  if (is_mask && !(c.IsUsed(kAsTable) && c.naming == Naming::kParameter)) return kConstant;
  if (c.naming == Naming::kParameter) return kTrained;
  if (c.naming == Naming::kBuffer) return kConstant;
  return JudgeOperand(c);
}

// Those of the main graph come first, so that they keep their names.
std::vector<Candidate> CandidatesIn(Document& document) {
  const auto uses = FindUses(document);
  std::vector<Candidate> candidates;
  const auto add = [&](StoredTensor& stored, const std::string& name, bool is_in_node) {
    if (!kFloating.Contains(stored.value.dtype())) return;
    candidates.emplace_back(stored, name, uses.at(&stored), is_in_node);
  };
  const auto add_all = [&](Graph& graph) {
    for (StoredTensor& stored : graph.initializers) add(stored, stored.name, false);
    for (Node& node : graph.nodes) {
      if (HoldsTensor(node)) add(node.attributes[0].tensors[0], node.outputs[0], true);
    }
  };
  ForEachGraph(document.graph, add_all);
  for (LocalFunction& function : document.functions) ForEachGraph(function.body, add_all);
  return candidates;
}

}  // namespace

void MakeVariables(Document& document) {
  SeparateAliases(document.graph);
  SeparateStatistics(document.graph);
  const std::vector<Candidate> candidates = CandidatesIn(document);
  // An exporter that writes weights as initializers keeps Constant nodes for what is none.
  const bool has_weight_initializers = std::ranges::any_of(candidates, [](const Candidate& c) {
    return !c.is_in_node && c.IsUsed(kAsWeight | kAsTable);
  });
  UniqueNames names;
  for (const Candidate& c : candidates) {
    const bool is_literal =
        c.IsNameless() ? has_weight_initializers || c.pattern.is_round : c.stored->dims.empty();
    if (c.is_in_node && is_literal && !c.IsUsed(kAsStatistic)) continue;
    if (const Verdict role = Judge(c)) {
      c.stored->value = nn::NewVariable(names.Take(*c.name), c.stored->value, *role);
    }
  }
}

}  // namespace capstan::onnx
