#pragma once

#include <vector>

#include "core/tensor.h"
#include "cpu/elementwise/loop_table.h"

namespace capstan::cpu {

// A row-wise program as stages over raw memory. Most cuts and joins have no stage: their parts are
// read, or computed, where they lie in the whole.
struct BandLayout {
  // Where a value's rows are. All figures are in bytes.
  struct Place {
    int holder = 0;  // The arguments come first, then the results, and then the buffers.
    int64_t offset = 0;
    int64_t stride = 0;  // 0 if every row is given the same data.
  };

  struct Stage {
    enum class Kind : uint8_t { kLoop, kProduct, kCopy };

    Kind kind = Kind::kCopy;
    SmallVector<Place, 3> inputs;
    Place output;
    DType dtype = DType::kInvalid;
    int64_t width = 0;  // The elements in a row of the output.
    LoopFn loop = nullptr;
    uint32_t repeated = 0;
    bool is_flat = false;  // One call of the loop can do many rows.
    int factor = -1;
  };

  // The second factor of some products.
  struct Factor {
    int argument = 0;
    bool is_transposed = false;
    int uses = 0;
  };

  std::vector<Stage> stages;
  std::vector<Factor> factors;
  std::vector<bool> has_rows;  // For each argument.
  // A band of n rows has n * scratch_bytes to itself, and buffer i begins at n * buffers[i].
  std::vector<int64_t> buffers;
  int64_t scratch_bytes = 0;
  double cycles_per_row = 0;
};

// A thread takes a band of rows through all the stages, so it never waits for another, and its
// values stay in its own cache. `tensors` are the arguments, and then the results to fill.
void RunBands(const BandLayout& layout, TensorSpan tensors, int64_t rows);

}  // namespace capstan::cpu
