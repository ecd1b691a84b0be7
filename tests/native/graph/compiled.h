#pragma once

#include <cstring>

#include "compiler/compile.h"
#include "graph/plan.h"
#include "runtime/context.h"
#include "support/catch.h"
#include "support/programs.h"

namespace capstan::testing {

struct Compiled {
  Compiled(const Program& body, const std::vector<TensorType>& types)
      : closure(
            New<TracedFunction>(CallbackOf(body), "test", true)->ClosureFor(EmptyFrame(), types)),
        program(Compile(closure.function->ToProgram())) {}

  Tensors Run(Tensors inputs) const {
    inputs.append(closure.captures);
    return Plan(program).Run(EmptyFrame(), Context::Default(), std::move(inputs));
  }

  Trace::Closure closure;
  capstan::Program program;
};

inline std::vector<TensorType> TypesOf(const Tensors& tensors) {
  std::vector<TensorType> types;
  for (const Tensor& tensor : tensors) types.push_back(tensor.type());
  return types;
}

inline void CheckSameBits(const Tensors& got, const Tensors& wanted) {
  REQUIRE(got.size() == wanted.size());
  for (size_t i = 0; i < wanted.size(); ++i) {
    CAPTURE(i);
    REQUIRE(got[i].shape() == wanted[i].shape());
    CHECK(std::memcmp(got[i].raw(), wanted[i].raw(), got[i].bytes()) == 0);
  }
}

}  // namespace capstan::testing
