#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "compiler/matching/pattern.h"  // IWYU pragma: export

namespace capstan::matching {

class Matcher;

// What the parts of a pattern matched. It lasts as long as its matcher.
class Match {
 public:
  struct Binding {
    const Pattern::Node* node;
    int value;
    bool shared;
  };

  // A part of an alternative that was not taken matched nothing, and its value is -1.
  bool has(const Pattern& part) const { return (*this)[part] >= 0; }
  int operator[](const Pattern& part) const { return ValueOf(part.node()); }

  // These are for a part that matched.
  const Tensor& constant(const Pattern& part) const { return value(part).constant; }
  double number(const Pattern& part) const { return NumberOf(constant(part)); }
  DType dtype(const Pattern& part) const { return value(part).dtype; }
  const Shape& hint(const Pattern& part) const { return value(part).shape; }
  // The op that computes it, which must be one that Is matched.
  const Op& op(const Pattern& part) const;

  // The places of the matched ops in the program, in order.
  std::vector<int> Instructions() const;
  const std::vector<Binding>& bindings() const { return bindings_; }
  const Matcher& matcher() const { return *matcher_; }

 private:
  friend class Matcher;

  explicit Match(const Matcher& matcher) : matcher_(&matcher) {}
  int ValueOf(const Pattern::Node& node) const;
  const Program::Value& value(const Pattern& part) const;

  const Matcher* matcher_;
  std::vector<Binding> bindings_;
};

using Condition = std::function<bool(const Match&)>;

// Finds patterns in a simplified program, whose instructions must not change meanwhile.
class Matcher {
 public:
  struct Root {
    Pattern pattern;
    int value;
  };

  explicit Matcher(const Program& program);

  // The first way in which every pattern matches its value and `condition` holds. Parts that the
  // patterns have in common match the same values. Who else uses those is not looked at.
  std::optional<Match> Find(const std::vector<Root>& roots, const Condition& condition = {}) const;

  const Program& program() const { return program_; }
  // The place of the instruction that computes a value, or -1 for an argument or a constant.
  int ProducerOf(int value) const {
    return value < std::ssize(producers_) ? producers_[value] : -1;
  }

 private:
  class Search;

  const Program& program_;
  std::vector<int> producers_;
};

}  // namespace capstan::matching
