// The functions of capstan/function.h.

#include "abi/boundary.h"
#include "abi/capstan/callback_handle.h"
#include "abi/capstan/traced_function_handle.h"
#include "abi/capstan/type_lists.h"
#include "abi/frames.h"
#include "capstan/function.h"
#include "graph/control_flow.h"

using namespace capstan;
using namespace capstan::abi;

namespace {

Ref<const Callback> Hold(Capstan_Callback* callback, const char* name) {
  return Require(callback, name).callback;
}

}  // namespace

Capstan_Function* Capstan_NewFunction(Capstan_Callback* body, const char* name,
                                      unsigned char jit_compile, TF_Status* status) {
  return Guard(status, [&] {
    return new Capstan_Function{New<TracedFunction>(
        Hold(body, "body"), name != nullptr ? name : "function", jit_compile != 0)};
  });
}

void Capstan_FunctionSetSignature(Capstan_Function* function, const int* dtypes, const int* ranks,
                                  int num_inputs, const int64_t* dims, int num_dims,
                                  TF_Status* status) {
  Guard(status, [&] {
    Require(function, "function")
        .function->SetSignature(RequireTypes(dtypes, ranks, num_inputs, dims, num_dims));
  });
}

Capstan_TensorList* Capstan_FunctionCall(Capstan_Frame* frame, Capstan_Function* function,
                                         TFE_TensorHandle** inputs, int num_inputs,
                                         TF_Status* status) {
  return Guard(status, [&] {
    const Ref<TracedFunction> held = Require(function, "function").function;
    return new Capstan_TensorList{
        held->Call(HeldFrame(frame), Held(RequireTensors(inputs, num_inputs, "inputs")))};
  });
}

int Capstan_FunctionTraceCount(Capstan_Function* function) {
  return function != nullptr ? function->function->trace_count() : 0;
}

void Capstan_DeleteFunction(Capstan_Function* function) { delete function; }

Capstan_TensorList* Capstan_Cond(Capstan_Frame* frame, TFE_TensorHandle* condition,
                                 Capstan_Callback* if_true, Capstan_Callback* if_false,
                                 TF_Status* status) {
  return Guard(status, [&] {
    CheckCondition(RequireTensor(condition, "condition"), "If");
    return new Capstan_TensorList{Branch(HeldFrame(frame), CallKind::kIf, Tensor(Borrow(condition)),
                                         {Hold(if_true, "if_true"), Hold(if_false, "if_false")})};
  });
}

Capstan_TensorList* Capstan_Switch(Capstan_Frame* frame, TFE_TensorHandle* index,
                                   Capstan_Callback** branches, int num_branches,
                                   TF_Status* status) {
  return Guard(status, [&] {
    const Tensor selector = RequireTensor(index, "index");
    Check(selector.dtype() == DType::kInt32 && selector.rank() <= 0,
          "Case: the index must be an int32 scalar, got {}", selector);
    std::vector<Ref<const Callback>> held;
    for (Capstan_Callback* branch : RequireArray(branches, num_branches, "branches")) {
      held.push_back(Hold(branch, "a branch"));
    }
    return new Capstan_TensorList{Branch(HeldFrame(frame), CallKind::kCase, selector, held)};
  });
}

Capstan_TensorList* Capstan_While(Capstan_Frame* frame, Capstan_Callback* condition,
                                  Capstan_Callback* body, TFE_TensorHandle** initial_values,
                                  int num_values, TF_Status* status) {
  return Guard(status, [&] {
    return new Capstan_TensorList{
        Loop(HeldFrame(frame), *Hold(condition, "condition"), *Hold(body, "body"),
             Held(RequireTensors(initial_values, num_values, "initial_values")))};
  });
}
