#include "runtime/fused_call.h"

#include "runtime/frame.h"

namespace capstan {

Tensors CallFused(const OpDef& def, TensorSpan inputs, Attrs attrs) {
  const Frame& frame = CurrentFrame();
  const bool has_workspace = def.IndexOf("for_gradient") >= 0;
  // A trace may be differentiated later. If it is not, the compiler takes this back.
  if (has_workspace) attrs.push_back({"for_gradient", frame.trace || frame.Records(inputs)});
  const Ref<const Op> op = Prepare(def, attrs);
  Tensors outputs =
      inputs[0].dtype() == DType::kFloat32 ? CallAll(*op, inputs) : def.body(*op, inputs);
  if (has_workspace) outputs.pop_back();
  return outputs;
}

}  // namespace capstan
