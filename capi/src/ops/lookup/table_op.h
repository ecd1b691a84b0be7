#pragma once

#include "ops/op_family.h"  // IWYU pragma: export
#include "ops/tf1/graph_only.h"

namespace capstan {

// Adds NameV2, whose first input is a table's handle, and Name, which takes a TensorFlow 1
// reference, and which a session runs as NameV2. `rest` is the signature after that input.
inline void AddTableOp(OpTable& ops, std::string_view name, std::string_view rest,
                       const ShapeRule& rule, KernelFn kernel) {
  ops.Add(fmt::format("{}V2(table_handle: resource{}", name, rest))
      .Shape(rule)
      .Kernel(std::move(kernel))
      .Stateful()
      .NotDifferentiable();
  AddGraphOnly(ops, fmt::format("{}(table_handle: ref string{}", name, rest), rule)
      .NotDifferentiable();
}

}  // namespace capstan
