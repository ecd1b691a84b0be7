#include "nn/composites/attention.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "runtime/fused_call.h"

namespace capstan::nn {
namespace {

std::string LayoutOf(const HeadsOfSequence& heads) { return heads.time_first ? "BTHF" : "BHTF"; }

Tensor FreshSeed() {
  const Tensor limit = Int(std::numeric_limits<int64_t>::max(), DType::kInt64);
  return Call<"RandomUniformInt">({Ints({2}), Int(0, DType::kInt64), limit});
}

}  // namespace

Tensor Attend(const Attention& a) {
  Tensors inputs = {a.query.tensor, a.key.tensor, a.value.tensor, a.scale};
  for (const Tensor* option : {&a.bias, &a.mask, &a.first_position}) {
    if (*option) inputs.push_back(*option);
  }
  if (a.dropout > 0) inputs.push_back(FreshSeed());
  const float dropout = std::min(static_cast<float>(a.dropout), std::nextafter(1.0F, 0.0F));
  return CallFused<"_Attention">(inputs, {{"query_layout", LayoutOf(a.query)},
                                          {"key_layout", LayoutOf(a.key)},
                                          {"value_layout", LayoutOf(a.value)},
                                          {"output_layout", "BTHF"},
                                          {"hidden", a.hidden},
                                          {"zeroes_hidden", a.zeroes_hidden},
                                          {"dropout", dropout}})[0];
}

}  // namespace capstan::nn
