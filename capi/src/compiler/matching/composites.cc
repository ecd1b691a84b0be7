#include "compiler/matching/composites.h"

#include <algorithm>

#include "compiler/compile.h"
#include "compiler/loops/recurrences.h"
#include "compiler/matching/rules/rules.h"

namespace capstan {
namespace {

// Rules that cannot fire in a program that has none of the telling ops.
struct RuleFamily {
  bool MayFireIn(const Program& program) const {
    return std::ranges::any_of(program.instructions, [&](const Program::Instruction& instruction) {
      return instruction.op && std::ranges::count(telling_ops, instruction.op->name()) > 0;
    });
  }

  std::vector<std::string_view> telling_ops;
  std::vector<matching::Rule> rules;
};

const std::vector<RuleFamily>& RuleFamilies() {
  static const auto* const families = new std::vector<RuleFamily>{
      {{"Softmax"}, matching::AttentionRules()},
      {{"Rsqrt", "Sqrt", "Pow", "FusedBatchNormV3"}, matching::NormRules()},
      {{"Erf", "Erfc", "Tanh"}, matching::GeluRules()},
      {{"Sigmoid", "Relu6"}, matching::SwishRules()},
      {{"Prod"}, matching::TensordotRules()},
  };
  return *families;
}

}  // namespace

bool FindComposites(Program& program, Function::Audience audience) {
  bool found = FindBatchNorms(program);
  found |= FindRecurrences(program, audience);
  for (const RuleFamily& family : RuleFamilies()) {
    if (family.MayFireIn(program)) found |= matching::ApplyRules(program, family.rules);
  }
  return found;
}

bool MayHaveComposites(const Program& program) {
  return MayHaveRecurrences(program) ||
         std::ranges::any_of(RuleFamilies(),
                             [&](const RuleFamily& family) { return family.MayFireIn(program); });
}

}  // namespace capstan
