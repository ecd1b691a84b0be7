#pragma once

#include <string>
#include <vector>

// A sparse or ragged value is passed as several tensors, its parts. Their names say what they are:
// x.indices, x.values and x.dense_shape; or x.values, x.row_splits_0, x.row_splits_1 and so on.

namespace capstan {

using Names = std::vector<std::string>;

// A value's layout is one of these, or else its number of ragged dimensions.
inline constexpr int kDenseLayout = 0;
inline constexpr int kSparseLayout = -1;

// Fails if there is no such layout.
int CountOfParts(int layout);
// In the order in which functions take them. A dense value is its only part.
Names PartNames(const std::string& name, int layout);

struct NamedValue {
  std::string name;
  int layout;
};
// What tensors with these names make up. They may be in any order.
std::vector<NamedValue> ValuesNamedBy(const Names& tensors);

// The same names, with parts called as TensorFlow's signatures call them: x, x_1, x_2.
Names KeywordsFor(const Names& tensors);

}  // namespace capstan
