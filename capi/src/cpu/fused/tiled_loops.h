#pragma once

#include <optional>
#include <span>
#include <vector>

#include "core/tensor.h"
#include "cpu/elementwise/loop_table.h"

namespace capstan::cpu {

// Element i of the whole is element i / run % count of the input.
struct Spread {
  int64_t run = 1;
  int64_t count = 1;
};

// Empty unless the dimensions that `part` really has are adjacent in `whole`.
std::optional<Spread> SpreadOf(const Tensor& part, const Shape& whole);

// Elementwise loops that run together over tiles which stay in the cache, so that the values
// between them are never written out.
class TiledLoops {
 public:
  struct Stage {
    Loop loop;                     // Without a `run`, it copies its one operand.
    SmallVector<int, 3> operands;  // The inputs come first, and then each stage's output.
    DType dtype = DType::kInvalid;
    int result = -1;  // Which of the outputs it is.
    int buffer = -1;  // Or else which tile holds it. The constructor sets this.
  };

  TiledLoops(int num_inputs, std::vector<Stage> stages);

  const std::vector<Stage>& stages() const { return stages_; }
  // Every output has the shape `whole`, which is not empty. A unique input may be overwritten.
  Tensors Run(TensorSpan inputs, std::span<const Spread> spreads, const Shape& whole) const;

 private:
  class Pass;

  void AssignBuffers();

  int num_inputs_;
  std::vector<Stage> stages_;
  std::vector<int> last_use_;  // The last stage that reads each operand.
  int num_results_ = 0;
  int num_buffers_ = 0;
  int64_t cost_of_block_ = 0;
};

}  // namespace capstan::cpu
