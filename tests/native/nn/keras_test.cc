// Layers, optimizers and losses against the answers that tests/keras/generate.py took from Keras.

#include <map>

#include "nn/activations.h"
#include "nn/catalog/choice.h"
#include "nn/layers/built_in.h"
#include "nn/losses.h"
#include "nn/optimizers/optimizer.h"
#include "runtime/call.h"
#include "runtime/table/op_context.h"
#include "runtime/variable.h"
#include "support/answers.h"
#include "support/catch.h"
#include "support/programs.h"
#include "support/tensors.h"

namespace capstan::testing {
namespace {

using nn::Clipping;

constexpr double kTolerance = 3e-5;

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

std::map<std::string, Ref<nn::Layer>> LayerCases(DType dtype) {
  using nn::NewLayer;
  return {
      {"dense", NewLayer("Dense", "units=3, activation=tanh")},
      {"dense_without_bias", NewLayer("Dense", "units=2, use_bias=false")},
      {"convolution",
       NewLayer("Conv2D", "filters=2, activation=relu, size=[3,2], strides=[2,1], padding=same")},
      {"max_pool", NewLayer("MaxPool2D", "size=2, strides=[2,1]")},
      {"average_pool", NewLayer("AveragePool2D", "size=[3,2], strides=2, padding=same")},
      {"global_pool", NewLayer("GlobalAveragePool")},
      {"flatten", NewLayer("Flatten")},
      {"batch_norm", NewLayer("BatchNormalization", "momentum=0.9")},
      {"batch_norm_image", NewLayer("BatchNormalization", "momentum=0.9")},
      {"batch_norm_inference", NewLayer("BatchNormalization")},
      {"layer_norm", NewLayer("LayerNormalization")},
      {"embedding",
       NewLayer("Embedding", "vocabulary_size=4, width=2, data_type=" + ToString(dtype))},
      {"lstm", NewLayer("Lstm", "units=2")},
      {"lstm_with_state", NewLayer("Lstm", "units=3, return_sequences=true")},
      {"causal_attention",
       NewLayer("MultiHeadAttention", "head_count=2, head_size=3, causal=true")},
      {"masked_attention", NewLayer("MultiHeadAttention", "head_count=2, head_size=2")}};
}

// The outputs, and then the gradients of the first one's sum of squares.
Tensors OutputsAndGradients(nn::Layer& layer, const Tensors& inputs, bool is_training) {
  Tensors sources;
  for (const Tensor& input : inputs) {
    if (kFloating.Contains(input.dtype())) sources.push_back(input);
  }
  sources.append(layer.TrainableVariables());
  Tensors results;
  const auto squares = [&](const Tensors&) {
    results = layer.Call(inputs, is_training);
    return Tensors{results[0] * results[0]};
  };
  const Tensors gradients = GradientsOf(squares, sources);
  results.append(gradients);
  return results;
}

struct OptimizerCase {
  std::string name;
  std::string kind = "Sgd";
  std::string arguments = "";
  Clipping clipping = Clipping::kNone;
  double limit = 0;
  std::pair<std::string, std::string> schedule = {"Constant", ""};
};

std::vector<OptimizerCase> OptimizerCases() {
  return {{"sgd"},
          {"momentum", "Sgd", "momentum=0.9"},
          {"nesterov", "Sgd", "momentum=0.9, nesterov=true"},
          {"adam", "Adam", "beta1=0.8, beta2=0.9, epsilon=1e-3"},
          {"adamw", "AdamW", "weight_decay=0.3"},
          {"rmsprop", "RmsProp"},
          {"adagrad", "Adagrad", "initial_accumulator=0.2, epsilon=1e-2"},
          {"centered_rmsprop", "RmsProp", "rho=0.8, momentum=0.5, epsilon=1e-3, centered=true"},
          {.name = "clip_value", .clipping = Clipping::kValue, .limit = 0.5},
          {.name = "clip_norm", .clipping = Clipping::kNorm, .limit = 1},
          {.name = "clip_global_norm", .clipping = Clipping::kGlobalNorm, .limit = 1.5},
          {.name = "exponential", .schedule = {"Exponential", "decay_steps=2, decay_rate=0.5"}},
          {.name = "staircase",
           .schedule = {"Exponential", "decay_steps=2, decay_rate=0.5, staircase=true"}},
          {.name = "piecewise", .schedule = {"Piecewise", "boundaries=[1,3], factors=[1,0.5,0.1]"}},
          {.name = "cosine",
           .schedule = {"Cosine", "decay_steps=2, warmup_steps=2, final_factor=0.25"}}};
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

    nn::Layer& layer = *item.second;
    in_mode([&](const Tensors& in) { return layer.Call(in, false); })(inputs);
    const Tensors weights = InDType(Answers(name, "weight"), dtype);
    REQUIRE(layer.Variables().size() == weights.size());
    for (size_t i = 0; i < weights.size(); ++i) {
      Variable& variable = Variable::Of(layer.Variables()[i]);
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
    for (const Tensor& variable : layer.Variables()) {
      if (!Variable::Of(variable).trainable()) untrained.push_back(Read(variable));
    }
    CheckAll(untrained, Answers(name, "after"));
  }
}

TEST_CASE("activations give Keras's values") {
  Tensors outputs;
  for (const nn::Choice::Option& option : nn::Catalog<nn::Choice>::Find("Activation").options) {
    outputs.push_back(nn::Activate(option.name, Answers("activations", "input")[0]));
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
    const Ref<nn::Optimizer> optimizer = nn::NewOptimizer(test.kind, test.arguments);
    optimizer->set_learning_rate(0.1);
    optimizer->SetClipping(test.clipping, test.limit);
    optimizer->SetSchedule(test.schedule.first, test.schedule.second);
    const Tensors variables = {NewVariable(initial[0]), NewVariable(initial[1])};
    const Program step = [&](const Tensors& dense) {
      // The sparse form has every row twice, each time with half of its gradient.
      const Tensor rows = Ints({2, 0, 1, 1, 2, 0});
      const Tensor halves = Call<"GatherV2">({dense[0], rows, Int(0)}) * 0.5;
      optimizer->Apply(variables, Tensors{sparse ? halves : dense[0], dense[1]},
                       Tensors{sparse ? rows : Tensor(), Tensor()});
      return Tensors();
    };
    const Program run = traced ? Traced(step) : step;
    for (size_t i = 0; i < gradients.size(); i += 2) run({gradients[i], gradients[i + 1]});
    CheckAll({Read(variables[0]), Read(variables[1])}, Answers(test.name, "after"));
    CHECK(optimizer->iterations() == std::ssize(gradients) / 2);
  }
}

TEST_CASE("losses give Keras's values under each reduction") {
  const std::map<std::string, std::pair<std::string, std::string>> losses = {
      {"squared_error", {"MeanSquaredError", ""}},
      {"absolute_error", {"MeanAbsoluteError", ""}},
      {"huber", {"Huber", "delta=1.5, "}},
      {"binary", {"BinaryCrossEntropy", ""}},
      {"categorical", {"CategoricalCrossEntropy", ""}},
      {"smooth_binary", {"BinaryCrossEntropy", "label_smoothing=0.2, "}},
      {"sparse", {"SparseCategoricalCrossEntropy", ""}}};
  for (const auto& item : losses) {
    CAPTURE(item.first);
    Tensors inputs = Answers(item.first, "input");
    if (item.first == "sparse") inputs[0] = Converted(inputs[0], DType::kUInt8);
    const Program reduced = [&](const Tensors& in) {
      Tensors results;
      for (const char* reduction : {"reduction=mean", "reduction=sum", "reduction=none"}) {
        results.push_back(
            nn::Loss(item.second.first, item.second.second + reduction, in[0], in[1]));
      }
      return results;
    };
    CheckAll(reduced(inputs), Answers(item.first, "output"));
    CheckAll(Traced(reduced, {{inputs[0].dtype()}, {inputs[1].dtype()}})(inputs),
             Answers(item.first, "output"));
  }
}

}  // namespace capstan::testing
