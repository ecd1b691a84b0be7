#include "model/onnx/translator.h"

namespace capstan::onnx {
namespace {

template <OpName kName>
Value Broadcasting(const NodeCall& n) {
  const Aligned x({n.value(0), n.value(1)});
  return x.Result(Call<kName>(x.tensors));
}

}  // namespace

CAPSTAN_ONNX_FAMILY(Arithmetic) {
  ops.Add("Add(A, B)", Broadcasting<"AddV2">);
  ops.Add("Sub(A, B)", Broadcasting<"Sub">);
  ops.Add("Mul(A, B)", Broadcasting<"Mul">);
}

}  // namespace capstan::onnx
