#include "model/onnx/export/length_names.h"

#include "compiler/compile.h"
#include "compiler/matching/composites.h"
#include "graph/trace.h"

namespace capstan::onnx::exporter {
namespace {

// ONNX Runtime relies on lengths of one name being equal. The first of these shows a broadcast, the
// second a rounding, and the third a cut.
constexpr int64_t kTriedLengths[] = {1, 2, 1000003};

struct AxisOfValue {
  bool operator==(const AxisOfValue&) const = default;

  size_t value;
  int axis;
};

std::vector<AxisOfValue> UnknownAxesOf(std::span<const ValueInfo> values) {
  std::vector<AxisOfValue> found;
  for (size_t i = 0; i < values.size(); ++i) {
    for (int axis = 0; axis < values[i].shape.rank(); ++axis) {
      if (values[i].shape[axis] < 0) found.push_back({i, axis});
    }
  }
  return found;
}

// The symbolic results if that axis has that length, or none if it cannot.
Tensors ResultsWithLength(const Function& function, const Plan& plan, AxisOfValue input,
                          int64_t length) try {
  const auto trace = New<Trace>(EmptyFrame());
  Tensors arguments;
  for (int i = 0; i < function.num_arguments(); ++i) {
    TensorType type = function.value(i).type();
    if (arguments.size() == input.value) {
      Dims dims = type.shape.dims();
      dims[input.axis] = length;
      type.shape = dims;
    }
    arguments.push_back(trace->AddArgument(type));
  }
  return plan.Run(trace->FrameInside(EmptyFrame()), Context::Default(), std::move(arguments));
} catch (const Error&) {
  return {};
}

}  // namespace

void ShareLengthNames(const Function& function, std::span<const ValueInfo> inputs,
                      std::span<ValueInfo> outputs) {
  std::vector<AxisOfValue> unnamed = UnknownAxesOf(outputs);
  if (unnamed.empty()) return;
  // A call or a loop gives the shapes that it was traced with.
  Program program = function.ToProgram();
  Simplify(program);
  Prune(program);
  FindComposites(program, Function::Audience::kRecorders);
  const Plan plan(std::move(program));

  for (const AxisOfValue input : UnknownAxesOf(inputs)) {
    std::vector<AxisOfValue> following = unnamed;
    for (const int64_t length : kTriedLengths) {
      if (following.empty()) break;
      const Tensors results = ResultsWithLength(function, plan, input, length);
      std::erase_if(following, [&](AxisOfValue output) {
        return results.empty() || results[output.value].rank() <= output.axis ||
               results[output.value].dim(output.axis) != length;
      });
    }
    for (const AxisOfValue output : following) {
      outputs[output.value].dim_names[output.axis] = inputs[input.value].dim_names[input.axis];
      std::erase(unnamed, output);
    }
  }
}

}  // namespace capstan::onnx::exporter
