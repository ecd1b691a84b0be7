#include "compiler/matching/pattern.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "runtime/table/attr_equality.h"

namespace capstan::matching {
namespace {

// A few units in the last place of a float32.
constexpr double kRelativeTolerance = 5e-7;

bool Commutes(std::string_view op) {
  constexpr std::string_view kNames[] = {
      "Add",   "AddV2",    "Mul",        "Maximum",   "Minimum",
      "Equal", "NotEqual", "LogicalAnd", "LogicalOr", "SquaredDifference"};
  return std::ranges::count(kNames, op) > 0;
}

bool IsNumber(const Program::Value& value) {
  return value.constant && value.constant.rank() == 0 && !std::isnan(NumberOf(value.constant));
}

}  // namespace

Pattern::Pattern(double value)
    : Pattern(AnyNumber().Where([value](const Program::Value& found) {
        const double number = NumberOf(found.constant);
        // Only float32 was rounded on its way here, and only a fraction can have been.
        if (found.dtype != DType::kFloat32 || value == std::floor(value)) return number == value;
        return std::abs(number - value) <= kRelativeTolerance * std::abs(value);
      })) {}

Pattern Pattern::Where(ValueTest test) const {
  Node copy = node();
  copy.value_tests.push_back(std::move(test));
  return Pattern(std::move(copy));
}

Pattern Pattern::WhereOp(OpTest test) const {
  Node copy = node();
  copy.op_tests.push_back(std::move(test));
  return Pattern(std::move(copy));
}

Pattern Pattern::With(AttrName attr, AttrValue value) const {
  return WhereOp([attr, value = std::move(value)](const Op& op) {
    return op.def().IndexOf(attr) >= 0 && SurelyEqual(op.attr(attr), value);
  });
}

Pattern Pattern::Output(int index) const {
  Node copy = node();
  copy.output = index;
  return Pattern(std::move(copy));
}

Pattern Pattern::Shared() const {
  return Pattern({.kind = Node::Kind::kChoice, .parts = {*this}, .shared = true});
}

Pattern Any() { return Pattern(Pattern::Node()); }

Pattern AnyOf(DType dtype) {
  return Any().Where([dtype](const Program::Value& value) { return value.dtype == dtype; });
}

Pattern AnyConstant() {
  return Any().Where([](const Program::Value& value) { return static_cast<bool>(value.constant); });
}

Pattern AnyNumber() { return Any().Where(IsNumber); }

Pattern IntsAre(Dims values) {
  return AnyConstant().Where([values = std::move(values)](const Program::Value& value) {
    return (value.dtype == DType::kInt32 || value.dtype == DType::kInt64) &&
           value.constant.size() == std::ssize(values) && value.constant.ToInts() == values;
  });
}

Pattern Is(std::string_view ops, std::vector<Pattern> operands) {
  Pattern::Node node{.kind = Pattern::Node::Kind::kOp, .parts = std::move(operands)};
  for (size_t begin = 0; begin <= ops.size();) {
    const size_t end = std::min(ops.find('|', begin), ops.size());
    node.ops.emplace_back(ops.substr(begin, end - begin));
    begin = end + 1;
  }
  node.commutes = node.parts.size() == 2 && std::ranges::all_of(node.ops, Commutes);
  return Pattern(std::move(node));
}

Pattern OneOf(std::vector<Pattern> alternatives) {
  return Pattern({.kind = Pattern::Node::Kind::kChoice, .parts = std::move(alternatives)});
}

Pattern Maybe(std::string_view ops, std::vector<Pattern> operands) {
  const Pattern first = operands.front();
  return OneOf({Is(ops, std::move(operands)), first});
}

Pattern operator+(const Pattern& x, const Pattern& y) { return Is("AddV2|Add", {x, y}); }
Pattern operator-(const Pattern& x, const Pattern& y) { return Is("Sub", {x, y}); }
Pattern operator*(const Pattern& x, const Pattern& y) { return Is("Mul", {x, y}); }
Pattern operator/(const Pattern& x, const Pattern& y) { return Is("RealDiv|Div", {x, y}); }
Pattern operator-(const Pattern& x) { return Is("Neg", {x}); }

double NumberOf(const Tensor& constant) {
  if (constant && constant.size() == 1) {
    if (constant.dtype() == DType::kFloat32) return *constant.data<float>();
    if (constant.dtype() == DType::kFloat64) return *constant.data<double>();
  }
  return std::numeric_limits<double>::quiet_NaN();
}

}  // namespace capstan::matching
