#pragma once

#include <algorithm>
#include <functional>

#include "model/onnx/export/axes.h"
#include "nn/catalog/catalog.h"
#include "runtime/table/op.h"

namespace capstan::onnx::exporter {

// One call of a stock op. A variable among its inputs stands for its value.
struct OpCall {
  const Operand& operator[](size_t i) const { return inputs[i]; }
  // The elements of an integer input. Refuses the op unless they are constant.
  Dims Ints(size_t i) const;
  int64_t Int(size_t i) const;
  template <typename T = int64_t>
  const T& attr(AttrName name) const {
    return op.attr<T>(name);
  }
  // For a rule that serves several versions of an op.
  template <typename T>
  T attr_or(std::string_view name, const T& otherwise) const {
    const bool is_declared = std::ranges::count(op.def().attrs, name, &AttrDef::name) > 0;
    return is_declared ? op.attr<T>(AttrName(name)) : otherwise;
  }

  const Op& op;
  Operands inputs;
  std::vector<TensorType> results;
  bool is_only_reader = false;  // Of the first input.
};

// What a stock op is in ONNX. Its results are cast to the op's dtypes and get the op's shapes. It
// may leave out the last ones, and the op is refused if they are used.
struct Rule {
  static constexpr char kKind[] = "rule for ONNX";

  Rule(std::string_view op, std::string_view /*doc*/) : name(op) {}

  std::string name;
  std::function<Operands(const OpCall&)> write;
};

using Rules = nn::Catalog<Rule>;

// What a family adds its rules to.
class RuleTable {
 public:
  explicit RuleTable(Rules& all) : all_(all) {}

  // `ops` are names with spaces between them.
  void AddAll(std::string_view ops, const std::function<Operands(const OpCall&)>& write) const;
  void Add(std::string_view ops, const std::function<Operand(const OpCall&)>& write) const;

 private:
  Rules& all_;
};

// Follow it with a body that calls rules.Add.
#define CAPSTAN_EXPORT_RULES(name)                                            \
  static void Fill##name##Rules(RuleTable rules);                             \
  CAPSTAN_CATALOG_FAMILY(::capstan::onnx::exporter::Rule, all, name##Rules) { \
    Fill##name##Rules(RuleTable(all));                                        \
  }                                                                           \
  static void Fill##name##Rules(RuleTable rules)

}  // namespace capstan::onnx::exporter
