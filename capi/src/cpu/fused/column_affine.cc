#include "cpu/fused/column_affine.h"

#include <algorithm>
#include <cstring>

namespace capstan::cpu {
namespace {

struct AffineLoops {
  const Loops& add = *FindLoops("AddV2");
  const Loops& subtract = *FindLoops("Sub");
  const Loops& multiply = *FindLoops("Mul");
  const Loops& divide = *FindLoops("RealDiv");
  const Loops& inverse_root = *FindLoops("Rsqrt");
  const Loops& is_finite = *FindLoops("IsFinite");
};

const AffineLoops& GetAffineLoops() {
  static const AffineLoops loops;
  return loops;
}

void FillWith(DType dtype, double value, void* elements, int64_t count) {
  if (dtype == DType::kFloat32) {
    std::fill_n(static_cast<float*>(elements), count, static_cast<float>(value));
  } else {
    std::fill_n(static_cast<double*>(elements), count, value);
  }
}

}  // namespace

char* ColumnAffine::Room(Place place) {
  const size_t bytes = columns_ * SizeOf(dtype_);
  if (!room_) room_.emplace(3 * bytes);
  return room_->data() + static_cast<size_t>(place) * bytes;
}

const void* ColumnAffine::Combine(const Loops& loops, const void* current, double neutral,
                                  Operand operand, Place place) {
  void* const out = Room(place);
  if (current == nullptr) FillWith(dtype_, neutral, out, columns_);
  const void* const in[] = {current != nullptr ? current : out, operand.data};
  loops[dtype_].run(in, operand.is_repeated ? 2 : 0, out, columns_);
  return out;
}

void ColumnAffine::Scale(const Loops& loops, Operand operand) {
  scale_ = Combine(loops, scale_, 1, operand, Place::kScale);
  if (bias_ != nullptr) bias_ = Combine(loops, bias_, 0, operand, Place::kBias);
}

void ColumnAffine::Add(const Tensor& term) {
  const bool serves_as_it_is = bias_ == nullptr && term.size() == columns_;
  bias_ = serves_as_it_is ? term.raw()
                          : Combine(GetAffineLoops().add, bias_, 0, OperandOf(term), Place::kBias);
}

void ColumnAffine::Subtract(const Tensor& term) {
  bias_ = Combine(GetAffineLoops().subtract, bias_, 0, OperandOf(term), Place::kBias);
}

void ColumnAffine::Multiply(const Tensor& factor) {
  if (scale_ == nullptr && bias_ == nullptr && factor.size() == columns_) {
    scale_ = factor.raw();
  } else {
    Scale(GetAffineLoops().multiply, OperandOf(factor));
  }
}

void ColumnAffine::Divide(const Tensor& divisor) {
  Scale(GetAffineLoops().divide, OperandOf(divisor));
}

void ColumnAffine::Standardize(const Tensor& variance, float epsilon) {
  const AffineLoops& loops = GetAffineLoops();
  const void* const sum = Combine(loops.add, nullptr, epsilon, OperandOf(variance), Place::kSpare);
  loops.inverse_root[dtype_].run(&sum, 0, Room(Place::kSpare), columns_);
  Scale(loops.multiply, {sum, false});
}

bool ColumnAffine::IsFaithful() const {
  if (!room_) return true;  // Nothing was reordered.
  return (scale_ == nullptr || AreFinite(dtype_, scale_, columns_)) &&
         (bias_ == nullptr || AreFinite(dtype_, bias_, columns_));
}

bool AreFinite(DType dtype, const void* elements, int64_t count) {
  constexpr int64_t kChunk = 4096;
  const LoopFn test = GetAffineLoops().is_finite[dtype].run;
  bool are_finite[kChunk];
  for (int64_t first = 0; first < count; first += kChunk) {
    const int64_t length = std::min(kChunk, count - first);
    const void* const chunk = static_cast<const char*>(elements) + first * SizeOf(dtype);
    test(&chunk, 0, are_finite, length);
    if (std::memchr(are_finite, 0, length) != nullptr) return false;
  }
  return true;
}

}  // namespace capstan::cpu
