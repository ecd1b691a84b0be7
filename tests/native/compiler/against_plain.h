#pragma once

#include <algorithm>
#include <cmath>

#include "graph/compiled.h"
#include "runtime/call.h"
#include "support/tensors.h"

namespace capstan::testing {

// A body's compiled plan, held to what its ops give one by one.
class AgainstPlain {
 public:
  AgainstPlain(Program body, const std::vector<TensorType>& types)
      : body_(std::move(body)), compiled_(body_, types), plan_(compiled_.program) {}
  AgainstPlain(Program body, const Tensors& like) : AgainstPlain(std::move(body), TypesOf(like)) {}

  Tensors Run(Tensors inputs) const {
    inputs.append(compiled_.closure.captures);
    return plan_.Run(EmptyFrame(), Context::Default(), std::move(inputs));
  }

  // Three runs are enough for weights to be noted, prepared and found. The last owns its inputs.
  void Check(const Tensors& inputs, double tolerance = 2e-5) const {
    const Tensors wanted = body_(inputs);
    const Tensors first = Run(inputs);
    REQUIRE(first.size() == wanted.size());
    for (size_t i = 0; i < wanted.size(); ++i) {
      CAPTURE(i);
      CHECK(Difference(first[i], wanted[i]) <= tolerance);
    }
    CheckSameBits(Run(inputs), first);
    Tensors copies;
    for (const Tensor& input : inputs) copies.push_back(input.Clone());
    CheckSameBits(Run(std::move(copies)), first);
  }

  int64_t Count(std::string_view op) const {
    return std::ranges::count_if(compiled_.program.instructions,
                                 [&](const auto& s) { return s.op && s.op->name() == op; });
  }
  // The instructions, other than reads of variables.
  int64_t Length() const {
    return std::ssize(compiled_.program.instructions) - Count("ReadVariableOp");
  }

 private:
  Program body_;
  Compiled compiled_;
  Plan plan_;
};

inline Tensor WithElement(const Tensor& floats, int64_t index, float value) {
  Tensor copy = floats.Clone();
  copy.data<float>()[index] = value;
  return copy;
}

inline Tensor Positive(const Shape& shape, uint64_t seed, DType dtype = DType::kFloat32) {
  return Random(shape, seed, dtype, 0.5, 2);
}

inline Attrs Sliding(const char* padding, int64_t stride = 1) {
  return {{"strides", Dims{1, stride, stride, 1}}, {"padding", padding}};
}

inline Tensor Permuted(const Tensor& x, const Dims& order) {
  return Call<"Transpose">({x, Ints(order)});
}

}  // namespace capstan::testing
