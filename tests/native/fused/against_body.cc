#include "fused/against_body.h"

#include "runtime/fused_call.h"
#include "support/catch.h"
#include "support/tensors.h"

namespace capstan::testing {
namespace {

std::vector<int> SourcesOf(const FusedCall& call) {
  if (!call.sources.empty()) return call.sources;
  std::vector<int> sources;
  for (int i = 0; i < std::ssize(call.inputs); ++i) {
    if (call.inputs[i].dtype() == DType::kFloat32) sources.push_back(i);
  }
  return sources;
}

Tensors SourceValues(const FusedCall& call) {
  Tensors values;
  for (const int i : SourcesOf(call)) values.push_back(call.inputs[i]);
  return values;
}

Program OfSources(const FusedCall& call, Tensors (FusedCall::*run)(const Tensors&) const) {
  return [&call, run](const Tensors& values) {
    Tensors operands = call.inputs;
    size_t next = 0;
    for (const int i : SourcesOf(call)) operands[i] = values[next++];
    return (call.*run)(operands);
  };
}

// The gradients of a weighted sum of the results, since a plain sum hides many mistakes.
Program Differentiated(const Program& program) {
  return [program](const Tensors& values) {
    const auto weighted = [&](const Tensors& watched) {
      Tensors results = program(watched);
      uint64_t seed = 100;
      for (Tensor& result : results) result = result * Literal(Random(result.shape(), ++seed));
      return results;
    };
    Tensors gradients = GradientsOf(weighted, values);
    for (size_t i = 0; i < values.size(); ++i) {
      if (!gradients[i]) gradients[i] = ZerosFor(values[i]);
    }
    return gradients;
  };
}

void CheckNear(const Tensors& got, const Tensors& wanted, double tolerance) {
  REQUIRE(got.size() == wanted.size());
  for (size_t result = 0; result < wanted.size(); ++result) {
    CAPTURE(result);
    CHECK(Difference(got[result], wanted[result]) <= tolerance);
  }
}

}  // namespace

Tensors FusedCall::Fused(const Tensors& operands) const {
  return CallFused(GetFusedOp(op), operands, attrs);
}

Tensors FusedCall::Body(const Tensors& operands) const {
  const OpDef& def = GetFusedOp(op);
  Tensors results = def.body(*Prepare(def, attrs), operands);
  if (def.IndexOf("for_gradient") >= 0) results.pop_back();
  return results;
}

void FusedCall::CheckValues() const { CheckNear(Fused(inputs), Body(inputs), tolerance); }

void FusedCall::CheckGradients() const {
  CheckValues();
  INFO("gradients");
  const Tensors values = SourceValues(*this);
  CheckNear(Differentiated(OfSources(*this, &FusedCall::Fused))(values),
            Differentiated(OfSources(*this, &FusedCall::Body))(values), tolerance);
}

void FusedCall::CheckEveryUse() const {
  const Tensors values = SourceValues(*this);
  Program body = OfSources(*this, &FusedCall::Body);
  Program eager = OfSources(*this, &FusedCall::Fused);
  Program through_trace = Traced(eager);
  for (int order = 0; order <= 2; ++order) {
    CAPTURE(order);
    const Tensors wanted = body(values);
    CheckNear(eager(values), wanted, tolerance);
    CheckNear(Traced(eager)(values), wanted, tolerance);
    CheckNear(through_trace(values), wanted, tolerance);
    for (Program* program : {&body, &eager, &through_trace}) *program = Differentiated(*program);
  }
}

}  // namespace capstan::testing
