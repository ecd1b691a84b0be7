#pragma once

#include <algorithm>
#include <numeric>

#include "nn/datasets/files.h"
#include "nn/datasets/host_code.h"
#include "runtime/call.h"
#include "support/catch.h"
#include "support/files.h"
#include "support/tensors.h"

namespace capstan::testing {

using nn::Dataset;

inline std::vector<Tensors> ElementsOf(nn::Pass&& pass) {
  std::vector<Tensors> elements;
  for (Tensors element; pass.Next(EmptyFrame(), element);) elements.push_back(element);
  return elements;
}

inline std::vector<Tensors> ElementsOf(const Dataset& dataset) {
  return ElementsOf(nn::Pass(dataset));
}

// The values of one component of every element, end to end.
inline Numbers Joined(const std::vector<Tensors>& elements, size_t component = 0) {
  Numbers all;
  for (const Tensors& element : elements) {
    for (const double value : Values(element[component])) all.push_back(value);
  }
  return all;
}

inline Numbers Read(const Dataset& dataset, size_t component = 0) {
  return Joined(ElementsOf(dataset), component);
}

inline Numbers Sorted(Numbers numbers) {
  std::ranges::sort(numbers);
  return numbers;
}

inline Numbers Below(int count) {
  Numbers numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

}  // namespace capstan::testing
