#pragma once

#include <vector>

#include "model/model.h"
#include "proto/graph.pb.h"

// A signature's inputs and outputs are saved as maps, which have no order. These find the one that
// its author gave them.

namespace capstan {

// For each place in the author's order, the place in the file's.
using Order = std::vector<int>;

// Sorted by number if the names differ in nothing else, as output_2 and output_10. Else as they
// are.
Order NumberedOrder(const Names& names);

// The function that a signature's trace calls, or an empty name unless there is just one. For each
// of its first `count` inputs, which of the trace's own `num_inputs` that is, or -1.
std::string CalleeOf(const proto::FunctionDef& wrapper);
std::vector<int> PlacesInWrapper(const proto::FunctionDef& wrapper, int num_inputs, int count);

// A signature's trace only calls the function that it was made from, and that keeps its order.
// `is_ours` says that Capstan wrote it, so that even numbered names are in the order that was
// meant.
void RestoreOrder(const proto::FunctionDef& wrapper, bool is_ours,
                  ModelFunction::Overload& overload);

// A closure that calls this one, with its inputs and results in those orders and `also` captured.
Trace::Closure Rearranged(const std::string& name, const Trace::Closure& closure,
                          const Order& inputs, const Order& outputs, TensorSpan also = {});

template <typename T>
std::vector<T> InOrder(const std::vector<T>& items, const Order& order) {
  std::vector<T> ordered;
  ordered.reserve(order.size());
  for (const int place : order) ordered.push_back(items[place]);
  return ordered;
}

Order SameOrder(size_t size);

}  // namespace capstan
