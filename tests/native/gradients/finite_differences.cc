#include "gradients/finite_differences.h"

#include <algorithm>
#include <cmath>

#include "autodiff/tape.h"
#include "runtime/table/op_context.h"

namespace capstan::testing {
namespace {

// Of a larger input, about this many evenly spaced numbers are varied.
constexpr size_t kMostProbes = 60;

Tensors ValuesOf(const GradientCase& test) {
  Tensors values;
  for (const Input& input : test.inputs) values.push_back(input.value);
  return values;
}

Tensors InexactOnly(const Tensors& tensors) {
  Tensors kept;
  for (const Tensor& tensor : tensors) {
    if (kInexact.Contains(tensor.dtype())) kept.push_back(tensor);
  }
  return kept;
}

// A copy in float64 or complex128.
Tensor Wide(const Tensor& tensor) {
  const bool is_complex = kComplex.Contains(tensor.dtype());
  return Converted(tensor, is_complex ? DType::kComplex128 : DType::kFloat64).Clone();
}

// A complex element counts as two numbers.
std::span<double> Parts(const Tensor& wide) {
  return {wide.data<double>(), wide.bytes() / sizeof(double)};
}

// The case that maps `test`'s inputs, and then a weight for each output, to the gradients of the
// weighted sum. The weights vary too, so that its own derivatives test all of a rule.
GradientCase Differentiated(const GradientCase& test) {
  GradientCase next = test;
  for (const Tensor& output : InexactOnly(test.program(ValuesOf(test)))) {
    next.inputs.push_back(At(Random(output.shape(), next.inputs.size(), output.dtype())));
  }
  Check(next.inputs.size() > test.inputs.size(), "there is no output to differentiate");
  next.program = [test](const Tensors& in) {
    const Tensors operands(in.begin(), in.begin() + test.inputs.size());
    const Tensors weights(in.begin() + test.inputs.size(), in.end());
    const auto tape = New<Tape>();
    const Frame frame = tape->Start(CurrentFrame());
    Tensors sources;
    for (size_t i = 0; i < operands.size(); ++i) {
      if (test.inputs[i].varies) tape->Watch(sources.emplace_back(operands[i]));
    }
    Tensors targets;
    {
      const FrameScope scope(frame);
      targets = InexactOnly(test.program(operands));
    }
    tape->Stop();
    Tensors dense;
    for (const Gradient& gradient : tape->Differentiate({targets, sources, weights})) {
      dense.push_back(gradient ? gradient.ToDense() : ZerosFor(sources[dense.size()]));
    }
    return dense;
  };
  return next;
}

// The weighted sum of the outputs, with one number of one input moved by `shift`.
double WeightedSum(const GradientCase& test, TensorSpan weights, size_t input, size_t part,
                   double shift) {
  Tensors values = ValuesOf(test);
  const Tensor moved = Wide(values[input]);
  Parts(moved)[part] += shift;
  values[input] = Converted(moved, values[input].dtype());
  const Tensors outputs = InexactOnly(test.program(values));
  double sum = 0;
  for (size_t k = 0; k < outputs.size(); ++k) {
    const Tensor output = Wide(outputs[k]);
    const Tensor weight = Wide(weights[k]);
    for (size_t i = 0; i < Parts(output).size(); ++i) sum += Parts(output)[i] * Parts(weight)[i];
  }
  return sum;
}

void CompareWithDifferences(const GradientCase& test, const GradientCase& differentiated) {
  const Tensors values = ValuesOf(differentiated);
  const TensorSpan weights = TensorSpan(values).subspan(test.inputs.size());
  const Tensors gradients = differentiated.program(values);
  Check(!gradients.empty(), "no input varies");
  for (size_t input = 0, source = 0; input < test.inputs.size(); ++input) {
    if (!test.inputs[input].varies) continue;
    const Tensor& gradient = gradients[source++];
    Check(gradient.dtype() == values[input].dtype() && gradient.shape() == values[input].shape(),
          "input {} is {}, and its gradient {}", input, values[input], gradient);
    const Tensor wide = Wide(gradient);
    const std::span<double> got = Parts(wide);
    // An odd stride reaches both real and imaginary parts.
    for (size_t part = 0; part < got.size(); part += got.size() / kMostProbes | 1) {
      const double want = (WeightedSum(test, weights, input, part, test.step) -
                           WeightedSum(test, weights, input, part, -test.step)) /
                          (2 * test.step);
      Check(std::abs(got[part] - want) <= test.tolerance * std::max(1.0, std::abs(want)),
            "number {} of input {} has the gradient {}, but differences give {}", part, input,
            got[part], want);
    }
  }
}

struct Ignorance {
  const char* name;
  Shape (*blur)(const Shape&);
  bool hides_constants;
};

constexpr Ignorance kIgnorances[] = {
    {"known shapes", [](const Shape& shape) { return shape; }, false},
    {"unknown dimensions", [](const Shape& shape) { return Shape::OfRank(shape.rank()); }, false},
    {"unknown ranks", [](const Shape&) { return Shape::Unknown(); }, false},
    {"unknown constants", [](const Shape& shape) { return shape; }, true},
    {"unknown ranks and constants", [](const Shape&) { return Shape::Unknown(); }, true},
};

void CompareWithTrace(const GradientCase& test, const Ignorance& ignorance) {
  const auto is_argument = [&](const Input& in) { return in.varies || ignorance.hides_constants; };
  Tensors arguments;
  std::vector<TensorType> signature;
  for (const Input& input : test.inputs) {
    if (!is_argument(input)) continue;
    arguments.push_back(input.value);
    signature.push_back({input.value.dtype(), ignorance.blur(input.value.shape())});
  }
  const Program with_constants = [&](const Tensors& symbols) {
    Tensors operands;
    const Tensor* symbol = symbols.begin();
    for (const Input& input : test.inputs) {
      operands.push_back(is_argument(input) ? *symbol++ : Literal(input.value.Alias()));
    }
    return test.program(operands);
  };
  const Tensors got = Traced(with_constants, signature)(arguments);
  const Tensors want = test.program(ValuesOf(test));
  for (size_t k = 0; k < want.size(); ++k) {
    const double difference = Difference(got[k], want[k]);
    Check(difference <= test.tolerance, "gradient {}, {}, differs from the eager {} by {}", k,
          got[k], want[k], difference);
  }
}

// Notes the ops that a tape finds worth recording.
class Witness final : public Recorder {
 public:
  Witness(Tape& tape, std::set<std::string>& seen) : tape_(tape), seen_(seen) {}

  void Record(const Op& op, TensorSpan inputs, TensorSpan /*outputs*/) override {
    if (tape_.Wants(inputs)) seen_.insert(op.name());
  }
  bool Wants(TensorSpan /*inputs*/) override { return false; }
  bool closed() const override { return false; }

 private:
  Tape& tape_;
  std::set<std::string>& seen_;
};

}  // namespace

std::string FindGradientFault(const GradientCase& test) {
  std::string stage;
  try {
    GradientCase lower = test;
    for (int order = 1; order <= test.order; ++order) {
      stage = fmt::format("order {}", order);
      const GradientCase higher = Differentiated(lower);
      CompareWithDifferences(lower, higher);
      for (const Ignorance& ignorance : kIgnorances) {
        stage = fmt::format("order {}, traced with {}", order, ignorance.name);
        if (test.traces) CompareWithTrace(higher, ignorance);
      }
      lower = higher;
    }
  } catch (const Error& error) {
    return fmt::format("{}: {}: {}", test.name, stage, error.what());
  }
  return {};
}

std::set<std::string> OpsCoveredBy(const GradientCase& test) {
  std::set<std::string> seen(test.covered.begin(), test.covered.end());
  const auto tape = New<Tape>();
  const Frame frame = tape->Start(CurrentFrame()).WithTape(New<Witness>(*tape, seen));
  for (const Input& input : test.inputs) {
    if (input.varies) tape->Watch(input.value);
  }
  const FrameScope scope(frame);
  test.program(ValuesOf(test));
  return seen;
}

}  // namespace capstan::testing
