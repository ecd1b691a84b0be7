#pragma once

#include <exception>

#include "abi/boundary.h"
#include "formats/tensorflow/functions/function_library.h"
#include "runtime/context.h"
#include "runtime/table/op.h"

struct TFE_Context : capstan::Context {
  const std::shared_ptr<capstan::FunctionLibrary> library =
      std::make_shared<capstan::FunctionLibrary>();
};

// A call being put together. It remembers the op that it last prepared, so a reuse with the same
// name and attrs checks and allocates nothing.
struct TFE_Op {
 public:
  // From a per-thread pool, and back to it.
  static TFE_Op* New(TFE_Context* context, const char* name);
  static void Delete(TFE_Op* op) noexcept;

  // Drops the inputs and attrs. `name` is an op's, or a function's in the context.
  void Reset(const char* name);

  TFE_Context& context() const { return *context_; }
  const capstan::OpDef& def() const { return *def_; }
  bool is_function() const { return !function_name_.empty(); }
  const std::string& name() const { return is_function() ? function_name_ : def_->name; }
  const capstan::Tensors& inputs() const { return inputs_; }

  void AddInput(const capstan::Tensor& input);
  void AddInputList(capstan::TensorSpan inputs);
  void ClearInputs();

  // Does nothing if the attr has a value, or an input has implied one.
  void SetAttr(std::string_view name, capstan::AttrValue value);
  // For setters that have no status: makes Prepared() throw the exception being handled.
  void DeferCurrentException() noexcept;
  // How many tensors the argument of that name has.
  int LengthOf(const std::vector<capstan::ArgDef>& args, std::string_view name) const;

  const capstan::Op& Prepared();

 private:
  void Clear() noexcept;
  void DropStaleAttrs();
  const capstan::AttrValue* FindAttr(std::string_view name) const;
  const capstan::ArgDef* NextArg();

  capstan::Ref<TFE_Context> context_;
  const capstan::OpDef* def_ = nullptr;
  std::string function_name_;

  capstan::Tensors inputs_;
  size_t next_arg_ = 0;   // Past the end once a list has come one tensor at a time.
  uint32_t implied_ = 0;  // Bit i: an input has settled type attr i.

  // The first num_attrs_ are set. Any others are left from the last use, in case they repeat.
  capstan::Attrs attrs_;
  size_t num_attrs_ = 0;
  bool attrs_hold_objects_ = false;
  std::exception_ptr deferred_;
  capstan::Ref<const capstan::Op> prepared_;  // For def_ and all of attrs_, or null.
};

namespace capstan::abi {

// The number of tensors that a call gives.
int CountOutputs(const Op& op, size_t num_inputs);

}  // namespace capstan::abi
