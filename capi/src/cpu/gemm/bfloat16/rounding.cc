#include "cpu/gemm/bfloat16/rounding.h"

#include <utility>

#include "cpu/gemm/bfloat16/pair_kernels.h"

namespace capstan::cpu {
namespace {

thread_local bool may_round_factors = false;

}  // namespace

bool HasBfloat16Products() { return FindPairKernels() != nullptr; }

bool MayRoundFactors() { return may_round_factors; }

FactorRounding::FactorRounding(bool is_allowed)
    : was_allowed_(std::exchange(may_round_factors, is_allowed && HasBfloat16Products())) {}

FactorRounding::~FactorRounding() { may_round_factors = was_allowed_; }

}  // namespace capstan::cpu
