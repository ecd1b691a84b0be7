#include "runtime/asset.h"

namespace capstan {

const Asset* Asset::Of(const Tensor& tensor) {
  if (!tensor.has_data() || tensor.dtype() != DType::kString || tensor.rank() != 0) return nullptr;
  TensorHeader* const header = Tensor(tensor).Detach();
  const Tensor held = Tensor::Adopt(header);
  const bool is_view = header->kind == TensorHeader::Kind::kView;
  const auto* const owner = is_view ? static_cast<TensorHeader*>(header->link.load()) : header;
  return dynamic_cast<const Asset*>(owner->keeper.get());
}

}  // namespace capstan
