#pragma once

#include <cstdint>
#include <functional>
#include <string_view>
#include <vector>

#include "runtime/table/signature.h"

namespace capstan {

class Backward;
class Gradients;
class KernelContext;
class Op;
class ShapeContext;

using ShapeRule = std::function<void(ShapeContext&)>;
using KernelFn = std::function<void(KernelContext&)>;
// Calls ops (runtime/call.h), and like a gradient rule cannot tell whether they run or are traced.
using CompositeBody = std::function<Tensors(const Op& op, TensorSpan inputs)>;
using GradientRule = std::function<Gradients(const Backward&)>;

// The floating-point values that a gradient rule reads. Every operand's dtype and shape are always
// kept, and so are integer, bool, string and handle operands. Combine with |.
class Saves {
 public:
  static constexpr Saves Shapes() { return {}; }
  static constexpr Saves Input(auto... indices) { return {(Bit(indices) | ...), 0}; }
  static constexpr Saves Output(auto... indices) { return {0, (Bit(indices) | ...)}; }
  static constexpr Saves AllInputs() { return {UINT32_MAX, 0}; }
  static constexpr Saves AllOutputs() { return {0, UINT32_MAX}; }
  // For a product: each of inputs 0 and 1 is kept only if the other one needs a gradient.
  static constexpr Saves OtherFactor() { return {0, 0, true}; }

  constexpr Saves operator|(Saves other) const {
    return {inputs_ | other.inputs_, outputs_ | other.outputs_, factors_ || other.factors_};
  }
  bool KeepsInput(int i, bool other_factor_is_tracked) const {
    return (inputs_ & Bit(i)) != 0 || (factors_ && i < 2 && other_factor_is_tracked);
  }
  bool KeepsOutput(int i) const { return (outputs_ & Bit(i)) != 0; }

 private:
  constexpr Saves(uint32_t inputs = 0, uint32_t outputs = 0, bool factors = false)
      : inputs_(inputs), outputs_(outputs), factors_(factors) {}
  // The last bit stands for every later operand.
  static constexpr uint32_t Bit(int i) { return uint32_t{1} << (i < 31 ? i : 31); }

  uint32_t inputs_;
  uint32_t outputs_;
  bool factors_;
};

enum class GradientState : uint8_t {
  kUndeclared,
  kRule,
  kNotDifferentiable,  // The gradient stops here, by design.
  kMissing,            // An error, if a gradient really reaches the op.
};

// A row of the op table.
struct OpDef : Signature {
  ShapeRule shape_rule;
  KernelFn kernel;
  GradientRule gradient_rule;
  CompositeBody body;  // Only a fused op has one.
  Saves saves = Saves::Shapes();
  GradientState gradient_state = GradientState::kUndeclared;
  int constant_inputs = 0;
  bool stateful = false;
  bool accepts_sparse_gradient = false;
  bool records_itself = false;
  bool internal = false;
  const Op* without_attrs = nullptr;  // Prepared once. Null if the op has a required attr.
};

class OpBuilder {
 public:
  explicit OpBuilder(OpDef& def) : def_(def) {}

  // Checks the inputs and sets the outputs' shapes. It runs before every kernel, and alone in
  // graphs, so it must allow for unknown dimensions, ranks and values.
  OpBuilder& Shape(ShapeRule rule);
  OpBuilder& Kernel(KernelFn kernel);
  // It has side effects or reads state: never folded, merged or reordered.
  OpBuilder& Stateful();

  // Every op with an output that could carry a gradient declares one of these three.
  OpBuilder& Gradient(Saves saves, GradientRule rule);
  OpBuilder& NotDifferentiable();
  OpBuilder& LacksGradient();
  // The gradient stops at the first `count` inputs by design, so a tape can say so.
  OpBuilder& ConstantInputs(int count);
  // The rule takes sparse rows as they are, through Backward::raw_grad.
  OpBuilder& AcceptsSparseGradient();

  // Run eagerly, the kernel passes the ops that it runs to the tapes, and is not itself recorded.
  OpBuilder& RecordsItself();
  // Plumbing of graphs and files: the bindings get no typed method for it.
  OpBuilder& Internal();
  // Makes it a fused op, which FindOp and AllOps do not show. See ops/fused/fused_op.h.
  OpBuilder& Body(CompositeBody body);

 private:
  OpDef& def_;
};

class OpTable {
 public:
  // See ParseSignature for the notation.
  OpBuilder Add(std::string_view signature);

  const std::vector<OpDef*>& defs() const { return defs_; }

 private:
  std::vector<OpDef*> defs_;
};

// Null if there is no such op.
const OpDef* FindOp(std::string_view name);
// Fails with kNotFound instead.
const OpDef& GetOp(std::string_view name);
// Sorted by name.
const std::vector<const OpDef*>& AllOps();
const OpDef& GetFusedOp(std::string_view name);

// A file's ops. They enter the table when it is first used, not when the library loads.
struct OpFamily {
  explicit OpFamily(void (*add_ops)(OpTable&)) noexcept;

  void (*add)(OpTable&);
  const OpFamily* next;
};

// Follow it with a body that calls ops.Add.
#define CAPSTAN_OP_FAMILY(name)                                  \
  static void Add##name##Ops(::capstan::OpTable& ops);           \
  static const ::capstan::OpFamily k##name##Ops(Add##name##Ops); \
  static void Add##name##Ops(::capstan::OpTable& ops)

}  // namespace capstan
