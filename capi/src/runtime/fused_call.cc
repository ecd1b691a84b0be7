#include "runtime/fused_call.h"

#include "runtime/frame.h"

namespace capstan {

Tensors CallFused(const OpDef& def, TensorSpan inputs, Attrs attrs) {
  const Frame& frame = CurrentFrame();
  // A trace may be differentiated later. If it is not, the compiler takes this back.
  attrs.push_back({"for_gradient", frame.trace || frame.Records(inputs)});
  const Ref<const Op> op = Prepare(def, attrs);
  Tensors outputs =
      inputs[0].dtype() == DType::kFloat32 ? CallAll(*op, inputs) : def.body(*op, inputs);
  outputs.pop_back();  // The workspace.
  return outputs;
}

}  // namespace capstan
