#include "nn/weights.h"

#include "runtime/call.h"

namespace capstan::nn {

Tensor NewVariable(std::string name, const Tensor& value, Variable::Role role) {
  const auto variable = New<Variable>(value.dtype(), value.shape(), std::move(name));
  variable->Assign(value);
  variable->set_role(role);
  return variable->NewHandle();
}

Tensor Read(const Tensor& variable) {
  const auto* concrete = variable.As<Variable>();
  const DType dtype = concrete != nullptr ? concrete->dtype() : GradientTypeOf(variable).dtype;
  return Call<"ReadVariableOp">({variable}, {{"dtype", dtype}});
}

}  // namespace capstan::nn
