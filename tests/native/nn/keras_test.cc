// Layers, optimizers and losses against the answers that tests/keras/generate.py took from Keras.

#include <fstream>
#include <map>

#include "nn/layer.h"
#include "nn/losses.h"
#include "nn/optimizers/optimizer.h"
#include "runtime/call.h"
#include "runtime/table/op_context.h"
#include "runtime/variable.h"
#include "support/catch.h"
#include "support/programs.h"
#include "support/tensors.h"

namespace capstan::testing {
namespace {

using nn::Activation;
using nn::Clipping;

constexpr double kTolerance = 3e-5;

// As float32.
Tensors Answers(const std::string& name, const std::string& role) {
  std::ifstream file(CAPSTAN_TESTS_DIR "/keras/answers.txt");
  REQUIRE(file.is_open());
  Tensors found;
  std::string line_name;
  std::string line_role;
  for (size_t rank = 0; file >> line_name >> line_role >> rank;) {
    Dims dims(rank);
    for (int64_t& dim : dims) file >> dim;
    Numbers values(Shape(dims).NumElements());
    for (double& value : values) file >> value;
    if (line_name == name && line_role == role) found.push_back(Make(dims, values));
  }
  return found;
}

void CheckAll(const Tensors& got, const Tensors& wanted) {
  REQUIRE(got.size() == wanted.size());
  for (size_t i = 0; i < got.size(); ++i) {
    CAPTURE(i, Values(got[i]), Values(wanted[i]));
    CHECK(Difference(Converted(got[i], DType::kFloat32), wanted[i]) < kTolerance);
  }
}

Tensors InDType(Tensors tensors, DType dtype) {
  for (Tensor& tensor : tensors) tensor = Converted(tensor, dtype);
  return tensors;
}

// The tensors' types, with the first `count` dimensions unknown, though never the last one.
std::vector<TensorType> Loosened(const Tensors& tensors, int count) {
  std::vector<TensorType> types;
  for (const Tensor& tensor : tensors) {
    Dims dims = tensor.shape().dims();
    for (int axis = 0; axis < std::min(count, tensor.rank() - 1); ++axis) dims[axis] = kUnknownDim;
    types.push_back({tensor.dtype(), dims});
  }
  return types;
}

std::map<std::string, nn::LayerKind> LayerCases(DType dtype) {
  using namespace nn;
  return {{"dense", Dense({3, Activation::kTanh})},
          {"dense_without_bias", Dense({2, Activation::kNone, false})},
          {"convolution", Conv2D({2, Activation::kRelu}, {3, 2, 2, 1, true})},
          {"max_pool", MaxPool2D({2, 2, 2, 1})},
          {"average_pool", AveragePool2D({3, 2, 2, 2, true})},
          {"global_pool", GlobalAveragePool()},
          {"flatten", Flatten()},
          {"batch_norm", BatchNormalization(0.9, 1e-3)},
          {"batch_norm_image", BatchNormalization(0.9, 1e-3)},
          {"batch_norm_inference", BatchNormalization(0.99, 1e-3)},
          {"layer_norm", LayerNormalization(1e-3)},
          {"embedding", Embedding(4, 2, dtype, Initializer::kRandomUniform)},
          {"lstm", Lstm(2, false)},
          {"lstm_with_state", Lstm(3, true)},
          {"causal_attention", MultiHeadAttention(2, 3, 0, true)},
          {"masked_attention", MultiHeadAttention(2, 2, 0, false)}};
}

// The outputs, and then the gradients of the first one's sum of squares.
Tensors OutputsAndGradients(nn::Layer& layer, const Tensors& inputs, bool is_training) {
  Tensors sources;
  for (const Tensor& input : inputs) {
    if (kFloating.Contains(input.dtype())) sources.push_back(input);
  }
  for (const Tensor& variable : layer.variables()) {
    if (Variable::Of(variable).trainable()) sources.push_back(variable);
  }
  Tensors results;
  const auto squares = [&](const Tensors&) {
    results = layer(inputs, is_training);
    return Tensors{results[0] * results[0]};
  };
  const Tensors gradients = GradientsOf(squares, sources);
  results.append(gradients);
  return results;
}

struct OptimizerCase {
  std::string name;
  nn::UpdateMethod method;
  Clipping clipping = Clipping::kNone;
  double limit = 0;
  nn::Schedule schedule = nullptr;
};

std::vector<OptimizerCase> OptimizerCases() {
  using namespace nn;
  const UpdateMethod sgd = Sgd(0, false);
  return {
      {"sgd", sgd},
      {"momentum", Sgd(0.9, false)},
      {"nesterov", Sgd(0.9, true)},
      {"adam", Adam(0.8, 0.9, 1e-3)},
      {"adamw", Adam(0.9, 0.999, 1e-7, 0.3)},
      {"rmsprop", RmsProp(0.9, 0, 1e-7, false)},
      {"centered_rmsprop", RmsProp(0.8, 0.5, 1e-3, true)},
      {"clip_value", sgd, Clipping::kValue, 0.5},
      {"clip_norm", sgd, Clipping::kNorm, 1},
      {"clip_global_norm", sgd, Clipping::kGlobalNorm, 1.5},
      {.name = "exponential", .method = sgd, .schedule = ExponentialSchedule(2, 0.5, false)},
      {.name = "staircase", .method = sgd, .schedule = ExponentialSchedule(2, 0.5, true)},
      {.name = "piecewise", .method = sgd, .schedule = PiecewiseSchedule({1, 3}, {1, 0.5, 0.1})},
      {.name = "cosine", .method = sgd, .schedule = CosineSchedule(2, 2, 0.25)}};
}

}  // namespace

TEST_CASE("layers give Keras's outputs, gradients and moving averages") {
  // -1 is an eager call. The others are traces in which that many leading dimensions are unknown.
  const int unknown = GENERATE(-1, 0, 1, 3);
  const DType dtype = GENERATE(DType::kFloat32, DType::kFloat64);
  for (const auto& item : LayerCases(dtype)) {
    const std::string& name = item.first;
    CAPTURE(name, unknown, ToString(dtype));
    Tensors inputs = InDType(Answers(name, "input"), dtype);
    if (name == "embedding") inputs[0] = Converted(inputs[0], DType::kUInt8);
    if (name == "masked_attention") inputs[3] = Converted(inputs[3], DType::kBool);
    const auto in_mode = [&](const Program& program) {
      return unknown < 0 ? program : Traced(program, Loosened(inputs, unknown));
    };

    nn::Layer layer(item.second);
    in_mode([&](const Tensors& in) { return layer(in, false); })(inputs);
    const Tensors weights = InDType(Answers(name, "weight"), dtype);
    REQUIRE(layer.variables().size() == weights.size());
    for (size_t i = 0; i < weights.size(); ++i) {
      Variable& variable = Variable::Of(layer.variables()[i]);
      CHECK(variable.declared_shape() == weights[i].shape());
      variable.Assign(weights[i]);
    }

    const bool is_training = name != "batch_norm_inference";
    Tensors wanted = Answers(name, "output");
    wanted.append(Answers(name, "gradient"));
    CheckAll(in_mode([&](const Tensors& in) {
               return OutputsAndGradients(layer, in, is_training);
             })(inputs),
             wanted);
    Tensors untrained;
    for (const Tensor& variable : layer.variables()) {
      if (!Variable::Of(variable).trainable()) untrained.push_back(Read(variable));
    }
    CheckAll(untrained, Answers(name, "after"));
  }
}

TEST_CASE("activations give Keras's values") {
  Tensors outputs;
  for (int i = 0; i <= static_cast<int>(Activation::kLogSoftmax); ++i) {
    outputs.push_back(Activate(static_cast<Activation>(i), Answers("activations", "input")[0]));
  }
  CheckAll(outputs, Answers("activations", "output"));
}

TEST_CASE("optimizers take Keras's steps") {
  const bool traced = GENERATE(false, true);
  const bool sparse = GENERATE(false, true);
  const Tensors initial = Answers("optimizers", "weight");
  const Tensors gradients = Answers("optimizers", "gradient");
  for (const OptimizerCase& test : OptimizerCases()) {
    CAPTURE(test.name, traced, sparse);
    nn::Optimizer optimizer(test.method, 0.1);
    optimizer.SetClipping(test.clipping, test.limit);
    optimizer.SetSchedule(test.schedule);
    const Tensors variables = {NewVariable(initial[0]), NewVariable(initial[1])};
    const Program step = [&](const Tensors& dense) {
      // The sparse form has every row twice, each time with half of its gradient.
      const Tensor rows = Ints({2, 0, 1, 1, 2, 0});
      const Tensor halves = Call<"GatherV2">({dense[0], rows, Int(0)}) * 0.5;
      optimizer.Apply(variables, Tensors{sparse ? halves : dense[0], dense[1]},
                      Tensors{sparse ? rows : Tensor(), Tensor()});
      return Tensors();
    };
    const Program run = traced ? Traced(step) : step;
    for (size_t i = 0; i < gradients.size(); i += 2) run({gradients[i], gradients[i + 1]});
    CheckAll({Read(variables[0]), Read(variables[1])}, Answers(test.name, "after"));
    CHECK(optimizer.iterations() == std::ssize(gradients) / 2);
  }
}

TEST_CASE("losses give Keras's values under each reduction") {
  using nn::Reduction;
  const std::map<std::string, Tensor (*)(const Tensor&, const Tensor&)> losses = {
      {"squared_error", nn::MeanSquaredError},
      {"absolute_error", nn::MeanAbsoluteError},
      {"huber", [](const Tensor& y, const Tensor& x) { return nn::HuberLoss(y, x, 1.5); }},
      {"binary", nn::BinaryCrossEntropy},
      {"categorical", nn::CategoricalCrossEntropy},
      {"sparse", nn::SparseCategoricalCrossEntropy}};
  for (const auto& item : losses) {
    CAPTURE(item.first);
    Tensors inputs = Answers(item.first, "input");
    if (item.first == "sparse") inputs[0] = Converted(inputs[0], DType::kUInt8);
    const Program reduced = [&](const Tensors& in) {
      const Tensor each = item.second(in[0], in[1]);
      return Tensors{Reduce(each, Reduction::kMean), Reduce(each, Reduction::kSum),
                     Reduce(each, Reduction::kNone)};
    };
    CheckAll(reduced(inputs), Answers(item.first, "output"));
    CheckAll(Traced(reduced, {{inputs[0].dtype()}, {inputs[1].dtype()}})(inputs),
             Answers(item.first, "output"));
  }
}

}  // namespace capstan::testing
