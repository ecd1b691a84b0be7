#pragma once

#include <optional>

#include "core/allocator.h"
#include "core/tensor.h"
#include "cpu/elementwise/loop_table.h"

namespace capstan::cpu {

// Composes operations on the columns of a matrix x into x * scale + bias. An operand has one
// element, or one for each column, and outlives this.
class ColumnAffine {
 public:
  // `dtype` is float32 or float64.
  ColumnAffine(DType dtype, int64_t columns) : dtype_(dtype), columns_(columns) {}

  void Add(const Tensor& term);
  void Subtract(const Tensor& term);
  void Multiply(const Tensor& factor);
  void Divide(const Tensor& divisor);
  // Divides by the root of variance + epsilon.
  void Standardize(const Tensor& variance, float epsilon);

  // Whether it gives infinity and NaN where the operations would, one by one.
  bool IsFaithful() const;
  // Null where they would do nothing.
  const void* scale() const { return scale_; }
  const void* bias() const { return bias_; }

 private:
  enum class Place : uint8_t { kScale, kBias, kSpare };
  struct Operand {
    const void* data;
    bool is_repeated;
  };

  Operand OperandOf(const Tensor& tensor) const { return {tensor.raw(), tensor.size() < columns_}; }
  char* Room(Place place);
  // loop(current, operand), where a null `current` stands for `neutral`.
  const void* Combine(const Loops& loops, const void* current, double neutral, Operand operand,
                      Place place);
  void Scale(const Loops& loops, Operand operand);

  DType dtype_;
  int64_t columns_;
  const void* scale_ = nullptr;
  const void* bias_ = nullptr;
  std::optional<Scratch<char>> room_;
};

// For float32 and float64.
bool AreFinite(DType dtype, const void* elements, int64_t count);

}  // namespace capstan::cpu
