#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "graph/program.h"

// A pattern describes a value of a program by the ops that compute it. It is also a name: one that
// is used twice must match the same value both times, and a match says what it matched.

namespace capstan::matching {

class Pattern {
 public:
  using ValueTest = std::function<bool(const Program::Value&)>;
  using OpTest = std::function<bool(const Op&)>;

  struct Node {
    enum class Kind : uint8_t { kLeaf, kOp, kChoice };

    Kind kind = Kind::kLeaf;
    std::vector<std::string> ops = {};
    std::vector<Pattern> parts = {};  // Operands, or alternatives.
    std::vector<ValueTest> value_tests = {};
    std::vector<OpTest> op_tests = {};
    int output = 0;
    bool commutes = false;
    bool shared = false;
  };

  explicit Pattern(Node node) : node_(std::make_shared<const Node>(std::move(node))) {}
  // A constant of rank 0 that is `value`, to within the digits that people write.
  Pattern(double value);

  // Each of these gives a new pattern, which is a name of its own.
  Pattern Where(ValueTest test) const;
  // These three are for a pattern that Is gave.
  Pattern WhereOp(OpTest test) const;
  Pattern With(AttrName attr, AttrValue value) const;
  Pattern Output(int index) const;
  // It, and what it is computed from, may also be used outside the match.
  Pattern Shared() const;

  const Node& node() const { return *node_; }

 private:
  std::shared_ptr<const Node> node_;
};

Pattern Any();
Pattern AnyOf(DType dtype);
Pattern AnyConstant();
// A floating-point constant of rank 0.
Pattern AnyNumber();
// An integer constant, of any rank, with these elements.
Pattern IntsAre(Dims values);

// The first output of one of `ops`, as in "Add|AddV2". The operands of ops that commute match in
// either order. It never matches an op that is stateful or has a gradient of its own.
Pattern Is(std::string_view ops, std::vector<Pattern> operands);
// The first alternative with which the whole match succeeds.
Pattern OneOf(std::vector<Pattern> alternatives);
// `Is(ops, operands)`, or else the first operand alone.
Pattern Maybe(std::string_view ops, std::vector<Pattern> operands);

Pattern operator+(const Pattern& x, const Pattern& y);  // Add or AddV2
Pattern operator-(const Pattern& x, const Pattern& y);
Pattern operator*(const Pattern& x, const Pattern& y);
Pattern operator/(const Pattern& x, const Pattern& y);  // RealDiv or Div
Pattern operator-(const Pattern& x);

// The only element of a float32 or float64 constant, or NaN for anything else.
double NumberOf(const Tensor& constant);

}  // namespace capstan::matching
