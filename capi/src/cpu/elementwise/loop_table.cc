#include "cpu/elementwise/loop_table.h"

#include "cpu/elementwise/convert.h"
#include "cpu/elementwise/special_functions.h"

namespace capstan::cpu {
namespace {

void Fill(LoopTable& table) {
  AddScalarLoops(table);
  AddSpecialLoops(table);
  AddVectorSpecialLoops(table);
  AddArithmeticLoops(table);
  AddComparisonLoops(table);
  AddMathLoops(table);
  AddPowerLoops(table);
  AddTrigonometricLoops(table);
  for (const auto& [alias, op] : {std::pair{"Add", "AddV2"},
                                  {"RealDiv", "Div"},
                                  {"Inv", "Reciprocal"},
                                  {"InvGrad", "ReciprocalGrad"},
                                  {"Mod", "TruncateMod"},
                                  {"Rint", "Round"},
                                  {"Select", "SelectV2"}}) {
    table[alias] = table[op];
  }
}

// Never destroyed, since other threads may still run ops while the process exits.
LoopTable& Table() {
  static LoopTable* const table = [] {
    auto* filled = new LoopTable;
    Fill(*filled);
    return filled;
  }();
  return *table;
}

}  // namespace

void Loops::Set(DType dtype, LoopCost cost, LoopFn run) {
  loops_[static_cast<int>(dtype)] = {run, cost, false};
  for (const DType narrow : {DType::kFloat16, DType::kBFloat16, DType::kInt8, DType::kUInt8,
                             DType::kInt16, DType::kUInt16, DType::kUInt32}) {
    Loop& loop = loops_[static_cast<int>(narrow)];
    if (WideTypeOf(narrow) == dtype && (loop.run == nullptr || loop.widened)) {
      loop = {run, std::max(cost, LoopCost::kVectorMath), true};
    }
  }
}

const Loops* FindLoops(std::string_view op) {
  const auto found = Table().find(op);
  return found == Table().end() ? nullptr : &found->second;
}

void ReloadLoops() {
  for (auto& [op, loops] : Table()) loops = {};
  Fill(Table());
}

}  // namespace capstan::cpu
