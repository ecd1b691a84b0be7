#include "gradients/cases.h"

#include <algorithm>
#include <random>

#include "runtime/table/op_context.h"

namespace capstan::testing {
namespace {

const GradientArea* first_area = nullptr;
uint64_t next_seed = 0;

// One number from the middle half of each of as many equal intervals, in a random order.
Input Spread(DType dtype, const Shape& shape, double low, double high) {
  std::mt19937_64 engine(next_seed++);
  std::uniform_real_distribution<double> place(0.25, 0.75);
  const Tensor tensor = Tensor::Allocate(dtype, shape);
  const std::span parts(tensor.data<double>(), tensor.bytes() / sizeof(double));
  const double width = (high - low) / static_cast<double>(parts.size());
  for (size_t i = 0; i < parts.size(); ++i) {
    parts[i] = low + width * (static_cast<double>(i) + place(engine));
  }
  std::shuffle(parts.begin(), parts.end(), engine);
  return At(tensor);
}

}  // namespace

Input X(const Shape& shape, double low, double high) {
  return Spread(DType::kFloat64, shape, low, high);
}

Input Z(const Shape& shape, double low, double high) {
  return Spread(DType::kComplex128, shape, low, high);
}

Input At(Tensor value) {
  Input input(std::move(value));
  input.varies = true;
  return input;
}

GradientCase& GradientCase::Float32() {
  for (Input& input : inputs) {
    const DType dtype = input.value.dtype();
    if (dtype == DType::kFloat64) input.value = Converted(input.value, DType::kFloat32);
    if (dtype == DType::kComplex128) input.value = Converted(input.value, DType::kComplex64);
  }
  step = 1.0 / 512;
  tolerance = 5e-3;
  return *this;
}

GradientCase& GradientCase::Order(int highest) {
  order = highest;
  return *this;
}

GradientCase& GradientCase::EagerOnly() {
  traces = false;
  return *this;
}

GradientCase& GradientCase::Covers(std::string op) {
  covered.push_back(std::move(op));
  return *this;
}

GradientCase& GradientCases::Op(const std::string& op, std::vector<Input> inputs,
                                const Attrs& attrs) {
  std::string name = op;
  for (const Input& input : inputs) name += " " + ToString(input.value);
  return Chain(name, std::move(inputs),
               [op, attrs](const Tensors& in) { return CallAll(*Prepare(op, attrs), in); });
}

GradientCase& GradientCases::Chain(std::string name, std::vector<Input> inputs, Program program) {
  cases_.push_back({std::move(name), std::move(inputs), std::move(program)});
  return cases_.back();
}

GradientArea::GradientArea(const char* area_name, void (*add_cases)(GradientCases&)) noexcept
    : name(area_name), add(add_cases), next(std::exchange(first_area, this)) {}

const GradientArea* GradientArea::First() { return first_area; }

GradientCases GradientArea::Cases() const {
  next_seed = 0;
  GradientCases cases;
  add(cases);
  return cases;
}

}  // namespace capstan::testing
