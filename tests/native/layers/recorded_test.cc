// Layers against the answers that tests/keras and tests/pytorch took from those libraries.

#include <cmath>
#include <iterator>
#include <map>
#include <sstream>

#include "layers/models.h"
#include "nn/checkpoint.h"
#include "runtime/call.h"
#include "runtime/variable.h"
#include "support/catch.h"
#include "support/files.h"
#include "support/tensors.h"

namespace capstan::testing {
namespace {

struct RecordedCase {
  Tensors In(const std::string& role, DType dtype = DType::kFloat32) const {
    Tensors converted;
    if (!tensors.contains(role)) return converted;
    const bool has_tokens = role == "input" && layers[0].starts_with("Embedding");
    for (const Tensor& x : tensors.at(role)) {
      converted.push_back(Cast(x, has_tokens ? DType::kInt32 : dtype));
    }
    return converted;
  }

  // Built, with the weights that it starts with.
  Ref<nn::Layer> FreshLayer(DType dtype, int unknown = 0) const {
    std::vector<std::string> calls = layers;
    if (calls[0].starts_with("Embedding")) {
      calls[0].insert(calls[0].size() - 1, ", data_type=" + ToString(dtype));
    }
    Ref<nn::Layer> layer = LayerOf(calls);
    layer->Build(WithUnknownLengths(In("input", dtype), unknown));
    return layer;
  }

  Ref<nn::Layer> RecordedLayer(DType dtype, int unknown = 0) const {
    Ref<nn::Layer> layer = FreshLayer(dtype, unknown);
    const Tensors variables = layer->Variables();
    const Tensors weights = In("weight", dtype);
    REQUIRE(variables.size() == weights.size());
    for (size_t i = 0; i < weights.size(); ++i) {
      REQUIRE(Variable::Of(variables[i]).declared_shape() == weights[i].shape());
      Variable::Of(variables[i]).Assign(weights[i]);
    }
    return layer;
  }

  std::vector<std::string> layers;
  std::map<std::string, Tensors> tensors;  // By role.
};

std::map<std::string, RecordedCase> RecordedCases() {
  std::map<std::string, RecordedCase> cases;
  std::istringstream text(Contents(TestFile("keras/layer_answers.txt")) +
                          Contents(TestFile("pytorch/layer_answers.txt")));
  for (std::string name, role, rest; text >> name >> role >> std::ws && std::getline(text, rest);) {
    if (role == "layer") {
      cases[name].layers.push_back(rest);
      continue;
    }
    std::istringstream line(rest);
    const Numbers numbers(std::istream_iterator<double>{line}, {});
    const auto elements = numbers.begin() + 1 + static_cast<int>(numbers[0]);
    const Dims dims = Vector({numbers.begin() + 1, elements}, DType::kInt64).ToInts();
    cases[name].tensors[role].push_back(Make(dims, {elements, numbers.end()}));
  }
  REQUIRE(cases.size() > 40);
  return cases;
}

void RequireNear(const Tensors& got, const Tensors& wanted, double tolerance) {
  REQUIRE(got.size() == wanted.size());
  for (size_t i = 0; i < got.size(); ++i) {
    CAPTURE(i, Values(got[i]), Values(wanted[i]));
    CHECK(Difference(Cast(got[i], DType::kFloat32), wanted[i]) <= tolerance);
  }
}

// The outputs in training, the gradients of the first one's sum of squares, and the state after.
Tensors TrainingResults(nn::Layer& layer, const Tensors& inputs) {
  Tensors sources = kFloating.Contains(inputs[0].dtype()) ? inputs : Tensors();
  sources.append(layer.TrainableVariables());
  Tensors all;
  const Tensors gradients = GradientsOf(
      [&](const Tensors&) {
        all = layer.Call(inputs, true);
        if (const Tensor penalty = layer.RegularizationLoss()) all[0] = all[0] + penalty;
        return Tensors{Call<"Square">({all[0]})};
      },
      sources);
  all.append(gradients);
  for (const Tensor& variable : layer.Variables()) {
    if (!Variable::Of(variable).trainable()) all.push_back(Read(variable));
  }
  return all;
}

}  // namespace

TEST_CASE("layers give the outputs and gradients of Keras and PyTorch") {
  // -1 is an eager call. The others are traces in which that many leading dimensions are unknown.
  const int unknown = GENERATE(-1, 0, 4);
  const DType dtype = GENERATE(DType::kFloat32, DType::kFloat64);
  for (const auto& item : RecordedCases()) {
    const RecordedCase& recorded = item.second;
    CAPTURE(item.first, unknown, ToString(dtype));
    const Ref<nn::Layer> layer = recorded.RecordedLayer(dtype, std::max(unknown, 0));
    const Tensors inputs = recorded.In("input", dtype);
    Program program = [&](const Tensors& x) { return TrainingResults(*layer, x); };
    if (unknown >= 0) program = Traced(program, WithUnknownLengths(inputs, unknown));
    Tensors wanted;
    for (const char* role : {"output", "gradient", "after"}) wanted.append(recorded.In(role));
    RequireNear(program(inputs), wanted, 1e-4);
  }
}

TEST_CASE("layers give the same answers from a SavedModel and from an ONNX file") {
  const std::string file = GENERATE("saved", "model.onnx");
  const int unknown = GENERATE(1, 4);
  for (const auto& item : RecordedCases()) {
    CAPTURE(item.first, file, unknown);
    const Ref<nn::Layer> layer = item.second.RecordedLayer(DType::kFloat32);
    const Tensors inputs = item.second.In("input");
    const Program program = [&](const Tensors& x) { return layer->Call(x, false); };
    CHECK_NOTHROW(
        RequireNear(Reloaded(program, WithUnknownLengths(inputs, unknown), *layer, file)(inputs),
                    program(inputs), 2e-5));
  }
}

TEST_CASE("a checkpoint gives a new layer the answers of the old one") {
  const TemporaryDirectory folder;
  for (const auto& item : RecordedCases()) {
    CAPTURE(item.first);
    if (item.second.In("weight").empty()) continue;
    const Ref<nn::Layer> old = item.second.RecordedLayer(DType::kFloat32);
    const Ref<nn::Layer> fresh = item.second.FreshLayer(DType::kFloat32);
    nn::Checkpoint saved;
    nn::Checkpoint restored;
    saved.Add("model", *old);
    restored.Add("model", *fresh);
    saved.Save(folder / "checkpoint");
    restored.Restore(folder / "checkpoint");
    const Tensors inputs = item.second.In("input");
    RequireNear(fresh->Call(inputs, false), old->Call(inputs, false), 0);
  }
}

TEST_CASE("layers take 16-bit floats and empty batches") {
  for (const auto& item : RecordedCases()) {
    CAPTURE(item.first);
    const Tensor wanted = item.second.In("output")[0];
    Tensors inputs = item.second.In("input", DType::kFloat16);
    const Ref<nn::Layer> layer = item.second.FreshLayer(DType::kFloat16);
    const Tensor narrow = layer->Call(inputs, true)[0];
    CHECK(narrow.type() == TensorType{DType::kFloat16, wanted.shape()});
    CHECK(std::isfinite(Value(SumAll(Cast(narrow, DType::kFloat32)))));
    for (Tensor& x : inputs) x = Tensor::Zeros(x.dtype(), Shape{0}.Concat(x.shape().Slice(1)));
    CHECK(layer->Call(inputs, true)[0].shape() == Shape{0}.Concat(wanted.shape().Slice(1)));
  }
}

}  // namespace capstan::testing
