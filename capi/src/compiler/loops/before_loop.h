#pragma once

#include <functional>
#include <unordered_map>

#include "compiler/loops/counted_loop.h"

namespace capstan::loops {

// The instructions that take a loop's place. What its functions give are values of the program
// around the loop.
class BeforeLoop {
 public:
  // Calls ops (runtime/call.h). In a trace the inputs are symbolic.
  using Calls = std::function<Tensors(const Tensors& inputs)>;

  BeforeLoop(Program& program, const CountedLoop& loop) : program_(program), loop_(loop) {}

  // For a value of the body: itself if it is fixed, and all its steps if it is stepped.
  int Hoisted(int value);
  // The number of steps, an int32 scalar.
  int Steps();
  // What the hoisted products take for each step and member of the batch.
  double row_bytes() const { return row_bytes_; }

  int Constant(Tensor value);
  int NewValue(DType dtype, Shape hint);
  // The only output of a new instruction, which is of the same type as `like`.
  int Emit(std::string_view op, SmallVector<int, 4> inputs, int like);
  void Emit(Ref<const Op> op, SmallVector<int, 4> inputs, SmallVector<int, 2> outputs);
  // For what depends on shapes, which are only hints until the program runs.
  void Emit(Calls calls, SmallVector<int, 4> inputs, SmallVector<int, 2> outputs);

  Instructions instructions;
  std::vector<int> absorbed;  // The places of later instructions whose outputs these compute.

 private:
  void HoistProducer(int value);

  Program& program_;
  const CountedLoop& loop_;
  std::unordered_map<int, int> hoisted_;
  int steps_ = -1;
  double row_bytes_ = 0;
};

}  // namespace capstan::loops
