#include "runtime/asset.h"

namespace capstan {

const Asset* Asset::Of(const Tensor& tensor) {
  if (!tensor.has_data() || tensor.dtype() != DType::kString || tensor.rank() != 0) return nullptr;
  TensorHeader* const header = Tensor(tensor).Detach();
  const Tensor held = Tensor::Adopt(header);
  const TensorHeader* const owner = header->base != nullptr ? header->base : header;
  return dynamic_cast<const Asset*>(owner->keeper.get());
}

}  // namespace capstan
