#include "compiler/compile.h"
#include "compiler/matching/rule.h"
#include "runtime/call.h"
#include "support/catch.h"
#include "support/programs.h"
#include "support/tensors.h"

namespace capstan::testing {
namespace {

using matching::Any;
using matching::Is;
using matching::Pattern;
using matching::Rewrite;
using matching::Rule;

// The ops of a body of two vectors after a rule has been applied, which must not change its result.
std::string OpsAfter(const Rule& rule, const Program& body) {
  const Tensors inputs = {Random({3}, 1), Random({3}, 2)};
  capstan::Program program = New<TracedFunction>(CallbackOf(body), "test", false)
                                 ->ClosureFor(EmptyFrame(), {inputs[0].type(), inputs[1].type()})
                                 .function->ToProgram();
  Simplify(program);
  Prune(program);
  matching::ApplyRules(program, {&rule, 1});
  const Tensors got = Plan(program).Run(EmptyFrame(), Context::Default(), inputs);
  CHECK(Difference(got[0], body(inputs)[0]) < 1e-6);
  std::string ops;
  for (const auto& instruction : program.instructions) ops += instruction.op->name() + " ";
  return ops;
}

Rule Subtraction(bool shares) {
  const Pattern x = Any(), y = Any();
  return {x + (shares ? (-y).Shared() : -y), nullptr,
          [=](Rewrite& r) { return r.Emit("Sub", {r[x], r[y]}); }};
}

TEST_CASE("a rule matches operands that commute in either order") {
  CHECK(OpsAfter(Subtraction(false), [](const Tensors& in) { return Tensors{-in[0] + in[1]}; }) ==
        "Sub ");
}

TEST_CASE("an inner value that is used elsewhere stops a rule, unless it is shared") {
  const Program body = [](const Tensors& in) { return Tensors{in[0] + -in[1], -in[1]}; };
  CHECK(OpsAfter(Subtraction(false), body) == "Neg AddV2 ");
  CHECK(OpsAfter(Subtraction(true), body) == "Neg Sub ");
}

TEST_CASE("a pattern that is used twice matches one value") {
  const Pattern x = Any();
  const Rule square = {x * x, nullptr, [=](Rewrite& r) { return r.Emit("Square", {r[x]}); }};
  CHECK(OpsAfter(square, [](const Tensors& in) { return Tensors{in[0] * in[0] * in[1]}; }) ==
        "Square Mul ");
}

TEST_CASE("replacements by earlier values follow one another") {
  const Pattern x = Any();
  const Rule cancel = {-(-x), nullptr, [=](Rewrite& r) { return r[x]; }};
  CHECK(OpsAfter(cancel, [](const Tensors& in) { return Tensors{-(-(-(-(-in[0]))))}; }) == "Neg ");
}

TEST_CASE("a false condition sends the search back to the next alternative") {
  const Pattern x = Any(), y = Any();
  const Rule rule = {Is("Maximum", {x, y}), [=](const matching::Match& m) { return m[x] > m[y]; },
                     [=](Rewrite& r) {
                       return r.Emit("SelectV2", {r.Emit("Greater", {r[x], r[y]}), r[x], r[y]});
                     }};
  CHECK(OpsAfter(rule, [](const Tensors& in) { return Tensors{Call<"Maximum">(in)}; }) ==
        "Greater SelectV2 ");
}

}  // namespace
}  // namespace capstan::testing
