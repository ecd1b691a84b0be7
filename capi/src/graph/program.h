#pragma once

#include <string>
#include <vector>

#include "runtime/context.h"
#include "runtime/debug/origin.h"
#include "runtime/frame.h"

namespace capstan {

// A function's instructions, in a form that passes may rewrite. Values are numbered, the arguments
// first.
struct Program {
  // A run of instructions that is carried out as one.
  class Compound : public Object {
   public:
    // An input that is unique may be overwritten.
    virtual Tensors Run(const Frame& frame, Context& context, Tensors inputs) const = 0;
  };

  struct Instruction {
    // Whether it may change a variable or anything else, and so has to keep its place.
    bool MayWrite() const;

    std::string name;
    Ref<const Op> op;
    SmallVector<int, 4> inputs;
    SmallVector<int, 2> outputs;
    bool required = false;                   // It runs even if nothing uses its outputs.
    Ref<const Compound> compound = nullptr;  // In place of `op`.
    Ref<const OpOrigin> origin = nullptr;    // If null, that of its outputs.
  };

  struct Value {
    // Only a hint: a session may feed any shape anywhere, so no result may depend on it.
    Shape shape;
    DType dtype = DType::kInvalid;
    Tensor constant = {};
    Ref<const OpOrigin> origin = nullptr;  // Of the instruction that made it before any rewrite.
  };

  int AddValue(const Tensor& like);

  int num_arguments = 0;
  std::vector<Value> values;
  std::vector<Instruction> instructions;
  std::vector<int> results;
};

}  // namespace capstan
