#pragma once

#include <vector>

#include "compiler/matching/rule.h"  // IWYU pragma: export

namespace capstan::matching {

std::vector<Rule> AttentionRules();
// Layer norm and RMS norm.
std::vector<Rule> NormRules();
std::vector<Rule> GeluRules();
// Swish and hard swish.
std::vector<Rule> SwishRules();
// A dense layer on more than two axes, without the ops that work out its shapes.
std::vector<Rule> TensordotRules();

}  // namespace capstan::matching
