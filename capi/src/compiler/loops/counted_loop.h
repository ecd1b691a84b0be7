#pragma once

#include <memory>
#include <vector>

#include "compiler/matching/match.h"
#include "compiler/wiring.h"
#include "graph/function.h"

namespace capstan::loops {

using Instructions = std::vector<Program::Instruction>;

// The instruction that computes a value, if it is one of these ops and has their own gradient.
const Program::Instruction* ProducerAmong(const matching::Matcher& matcher, int value,
                                          std::initializer_list<std::string_view> ops);

bool IsAllZeros(const Tensor& constant);

// Whether it is a While that may read the rows of a sequence.
bool MayStepThroughSequence(const Program& program, const Program::Instruction& instruction);

// The program that a loop is in.
struct Surroundings {
  explicit Surroundings(const Program& program) : matcher(program), wiring(program) {}

  // Whether every element of a value is known to be 0.
  bool IsZero(int value) const;

  matching::Matcher matcher;
  Wiring wiring;
};

// A While that changes no state, and counts from 0 up to limits that are known before it starts.
// Unless they say otherwise, values are those of its simplified body.
class CountedLoop {
 public:
  enum class Variation : uint8_t {
    kFixed,    // It is the same at every step, and can be computed before the first.
    kStepped,  // A matrix from the step's rows of sequences, so all steps can be computed at once.
    kCarried,
  };

  // Null for any other loop.
  static std::unique_ptr<const CountedLoop> Of(const Surroundings& outer,
                                               const Program::Instruction& call);

  CountedLoop(const Surroundings& outer, const Program::Instruction& call, Program body);
  CountedLoop(const CountedLoop&) = delete;
  CountedLoop& operator=(const CountedLoop&) = delete;

  const Surroundings& outer() const { return outer_; }
  const Program::Instruction& call() const { return call_; }
  const Program& body() const { return body_; }
  const matching::Matcher& matcher() const { return matcher_; }

  Variation variation(int value) const { return variations_[value]; }
  const Shape& hint(int value) const { return body_.values[value].shape; }
  const Program::Instruction& producer(int value) const {
    return body_.instructions[matcher_.ProducerOf(value)];
  }
  bool IsVariable(int value) const { return value < body_.num_arguments; }
  // Whether it is a loop variable that holds the number of the step.
  bool IsCounter(int value) const { return IsVariable(value) && IsStep(value); }
  bool IsStep(int value) const { return leads_[value] == 0; }
  // The outer value whose rows a list holds, or -1 if `list` is no such loop variable.
  int SequenceIn(int list) const;

  struct Limit {
    int value = -1;  // A fixed one, or else there is a constant.
    Tensor constant = {};
    // ONNX's loops test at the end of a step, into a variable that says whether to go on. What
    // they compare with the limit is the step's number plus `lead`.
    int verdict = -1;
    int64_t lead = 0;
  };
  const std::vector<Limit>& limits() const { return limits_; }

 private:
  bool CountsSteps(int variable) const;
  int LeadOf(const Program::Instruction& instruction) const;
  bool ReadCondition(const matching::Matcher& condition);
  bool ReadVerdict(int variable);
  Variation VariationOf(const Program::Instruction& instruction) const;

  const Surroundings& outer_;
  const Program::Instruction& call_;
  const Program body_;
  const matching::Matcher matcher_;
  std::vector<Variation> variations_;
  std::vector<int> leads_;  // By how much each value exceeds the step's number, or -1.
  std::vector<Limit> limits_;
};

}  // namespace capstan::loops
