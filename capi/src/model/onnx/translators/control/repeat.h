#pragma once

#include <functional>
#include <span>

#include "model/onnx/value.h"

namespace capstan::onnx {

struct Trip {
  Tensor goes_on;  // A bool scalar.
  Values carried;
  Values scanned;
};

// A loop that carries values from trip to trip, and stacks others.
struct Repetition {
  // The last carried values, and then the stacked ones. In a trace this is one While op, unless it
  // carries a sequence.
  Values Run(Values carried) const;

  Tensor most_trips;  // An int64 scalar.
  Tensor starts;      // A bool scalar.
  // `index` is an int64 scalar. It must give as many values as are carried and `declared`.
  std::function<Trip(const Tensor& index, const Values& carried)> body;
  // What the file says of the scanned values: it matters if the loop makes no trip.
  std::span<const ValueInfo> declared;
};

// The only element of a condition or a count.
Tensor OnlyElementOf(const Value& x, DType dtype, std::string_view name);
// For a value that leaves a traced subgraph. Fails as FailUntilRun does unless it is a tensor.
Tensor TensorLeaving(const Value& x);

}  // namespace capstan::onnx
