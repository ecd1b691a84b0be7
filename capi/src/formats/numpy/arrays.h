#pragma once

#include <span>
#include <string>
#include <vector>

#include "core/tensor.h"
#include "formats/numpy/header.h"

// NumPy's .npy and .npz files.

namespace capstan::numpy {

// An array that stays in its file. Any threads may read it at once.
class Array {
 public:
  // One in Fortran's order is rewritten by rows, to a Spool.
  explicit Array(const File& file);

  const std::string& path() const { return file_.path(); }
  const Shape& shape() const { return header_.shape; }

  Tensor ReadAll() const;
  // Those along the first axis, each of which it must have.
  Tensor ReadRows(std::span<const int64_t> rows) const;

 private:
  // `fill` gets room for the stored bytes.
  Tensor Decoded(const Shape& shape, const std::function<void(char*)>& fill) const;

  File file_;
  Header header_;
};

struct NamedArray {
  std::string name;
  Array array;
};

// Those of `names` in a .npz file. With no names it is all of them, in the file's order.
std::vector<NamedArray> OpenArchive(const File& file, const std::vector<std::string>& names);

}  // namespace capstan::numpy
