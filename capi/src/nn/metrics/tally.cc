#include "nn/metrics/tally.h"

#include <algorithm>
#include <cmath>

#include "runtime/call.h"

namespace capstan::nn {

Tensor MetricBatch::WeightsFor(const Shape& examples) const {
  Tensor all = Tensor::Allocate(DType::kFloat64, examples);
  const std::span<double> each = all.elements<double>();
  std::ranges::fill(each, 1.0);
  if (weights) {
    const Tensor given = SpreadOver(all, weights, DType::kFloat64, "weights");
    std::ranges::copy(given.elements<double>(), each.begin());
  }
  const Tensor kept = mask ? SpreadOver(all, mask, DType::kBool, "the mask") : Tensor();
  for (size_t i = 0; i < each.size(); ++i) {
    if (kept && !kept.data<bool>()[i]) each[i] = 0;
    Check(each[i] >= 0 && std::isfinite(each[i]),
          "weights must be finite and 0 or more, but that of example {} is {}", i, each[i]);
  }
  return all;
}

size_t StateReader::Count(size_t most) {
  const double count = rest_.empty() ? -1 : rest_[0];
  if (!(count >= 0 && count <= static_cast<double>(most) && count == std::floor(count))) {
    Fail(Code::kDataLoss, "the state is damaged, or is that of another metric");
  }
  rest_ = rest_.subspan(1);
  return static_cast<size_t>(count);
}

std::span<const double> StateReader::List(size_t width) {
  const size_t length = width * Count((std::max<size_t>(rest_.size(), 1) - 1) / width);
  const std::span<const double> list = rest_.first(length);
  rest_ = rest_.subspan(length);
  return list;
}

void Sums::Save(std::vector<double>& state) const {
  state.push_back(static_cast<double>(sums_.size()));
  state.insert(state.end(), sums_.begin(), sums_.end());
}

void Sums::Merge(StateReader& state) {
  const std::span<const double> others = state.List();
  for (size_t i = 0; i < others.size(); ++i) Add(i, others[i]);
}

Tensor VectorOf(std::span<const double> numbers) {
  Tensor vector = Tensor::Allocate(DType::kFloat64, {std::ssize(numbers)});
  std::ranges::copy(numbers, vector.data<double>());
  return vector;
}

}  // namespace capstan::nn
