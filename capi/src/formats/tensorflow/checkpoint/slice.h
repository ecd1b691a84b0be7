#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "core/tensor.h"
#include "proto/checkpoint.pb.h"

namespace capstan {

// A box within a tensor, which a checkpoint may store or be asked for apart from the rest.
class TensorSlice {
 public:
  // All of it.
  explicit TensorSlice(const Shape& whole);
  // These fail unless the box lies within the tensor.
  TensorSlice(const Shape& whole, const proto::TensorSliceProto& extents);
  // TensorFlow's notation: "4 5 0,2:-" is the first two rows of a 4 by 5 matrix.
  static TensorSlice Parse(std::string_view text);

  const Shape& whole() const { return whole_; }
  Shape shape() const;
  void ToProto(proto::TensorSliceProto* out) const;
  // Where the index lists this slice of the tensor `name`.
  std::string Key(std::string_view name) const;

  // Nothing if they share no element.
  std::optional<TensorSlice> Intersect(const TensorSlice& other) const;
  // Copies this box from a tensor that holds the box `source` to one that holds the box `target`.
  void Copy(const TensorSlice& source, const Tensor& from, const TensorSlice& target,
            const Tensor& to) const;

 private:
  static constexpr int64_t kWholeLength = -1;

  void SetExtent(int axis, int64_t start, int64_t length);

  Shape whole_;
  Dims starts_;
  Dims lengths_;
};

}  // namespace capstan
