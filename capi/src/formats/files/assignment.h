#pragma once

#include "core/tensor.h"

namespace capstan {

inline constexpr int64_t kStagingBytes = 64 << 20;

// Numbered values in files.
class ValueSource {
 public:
  virtual ~ValueSource() = default;

  virtual TensorType TypeOf(size_t i) const = 0;
  // `target` has that type.
  virtual void ReadInto(size_t i, const Tensor& target) const = 0;
  virtual Tensor Read(size_t i) const;
  // Fails if the value is damaged, as far as the format can tell.
  virtual void Verify(size_t /*i*/) const {}
};

// Gives variable i value i, whose type fits it. If anything fails, all keep the values that they
// had. Up to `staging_bytes` in all, the new values are read into memory first. Above that they are
// read straight into the variables, while a temporary file holds the old ones.
void AssignAllOrNone(const ValueSource& source, TensorSpan variables,
                     int64_t staging_bytes = kStagingBytes);

}  // namespace capstan
