#pragma once

#include "core/dtype.h"
#include "core/shape.h"
#include "formats/files/file.h"

namespace capstan::numpy {

// What a .npy file says of its array.
struct Header {
  // Fails unless the file holds just that array, of a dtype that tensors have.
  static Header Of(const File& file);

  DType dtype = DType::kInvalid;
  Shape shape;
  int64_t item_bytes = 0;
  int64_t swapped_bytes = 1;  // The length of the runs whose bytes are in the other order.
  bool is_utf32 = false;      // Of strings.
  bool is_fortran = false;    // Whether the first index changes fastest.
  int64_t offset = 0;         // Of the elements.
};

}  // namespace capstan::numpy
