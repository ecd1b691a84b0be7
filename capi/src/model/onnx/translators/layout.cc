#include "model/onnx/translator.h"

namespace capstan::onnx {
namespace {

Value Transpose(const NodeCall& n) {
  Dims permutation = n.ints_attr("perm");
  if (!n.has_attr("perm")) {
    for (int axis = n.value(0).rank(); axis-- > 0;) permutation.push_back(axis);
  }
  return n.value(0).Transposed(permutation);
}

}  // namespace

CAPSTAN_ONNX_FAMILY(Layout) { ops.Add("Transpose(data) perm", Transpose); }

}  // namespace capstan::onnx
