#include <algorithm>
#include <numeric>

#include "onnx/cases.h"
#include "runtime/call.h"
#include "support/catch.h"
#include "support/programs.h"
#include "support/tensors.h"

namespace capstan::testing {
namespace {

bool Runs(const OnnxCase& c) { return !c.Has("error"); }
bool Traces(const OnnxCase& c) { return Runs(c) && !c.Has("untraceable"); }

Program OpByOp(const Ref<onnx::OnnxModel>& model) {
  return [model](const Tensors& inputs) {
    return model->runnable().Call(CurrentFrame(), inputs, "the model");
  };
}

// Each input comes channels-last, or reversed if it is a matrix, and a Transpose turns it back.
void TurnInputs(onnx::Graph& graph, Tensors& inputs) {
  size_t next = 0;
  for (onnx::ValueInfo& info : graph.inputs) {
    if (std::ranges::count(graph.initializers, info.name, &onnx::StoredTensor::name) > 0) continue;
    Tensor& input = inputs[next++];
    if (input.rank() < 2) continue;
    const int moved = input.rank() > 2 ? 1 : 0;
    Dims there(input.rank());
    std::iota(there.begin(), there.end(), 0);
    Dims back = there;
    std::rotate(there.begin() + moved, there.begin() + moved + 1, there.end());
    std::rotate(back.begin() + moved, back.end() - 1, back.end());
    input = Call<"Transpose">({input, Ints(there)});
    const onnx::Attribute perm = {"perm", onnx::Attribute::Kind::kInts, back};
    graph.nodes.push_back({"Transpose", {info.name + " turned"}, {info.name}, {perm}});
    info = {info.name + " turned", info.type};
  }
}

// A seeded mixture of the float32 outputs, so that no gradient cancels.
Tensors Mixed(const Tensors& outputs) {
  Tensors mixed;
  for (const Tensor& y : outputs) {
    if (y.dtype() == DType::kFloat32) mixed.push_back(y * Random(y.shape(), 7 + mixed.size()));
  }
  return mixed;
}

// Along one direction for each input, against central differences.
void RequireGradients(const OnnxCase& c, const Program& model) {
  constexpr double kStep = 2e-3;
  for (size_t i = 0; i < c.inputs.size(); ++i) {
    const Tensor& x = c.inputs[i];
    if (x.dtype() != DType::kFloat32 || x.size() == 0) continue;
    const Program f = [&](const Tensors& only) {
      Tensors inputs = c.inputs;
      inputs[i] = only[0];
      return Mixed(model(inputs));
    };
    const Tensor direction = Random(x.shape(), 3 + i);
    const Tensors above = f({x + direction * kStep});
    const Tensors below = f({x - direction * kStep});
    double slope = 0;
    double noise = 0;
    for (size_t k = 0; k < above.size(); ++k) {
      const Tensor rise = above[k] - below[k];
      slope += Value(SumAll(rise)) / (2 * kStep);
      noise += std::sqrt(Value(SumAll(rise * rise))) / (2 * kStep) * 2e-2 +
               std::sqrt(Value(SumAll(above[k] * above[k]))) * 3e-4;
    }
    const Tensor gradient = above.empty() ? Tensor() : GradientsOf(f, {x})[0];
    const double got = gradient ? Value(SumAll(gradient * direction)) : 0;
    Check(std::abs(got - slope) <= noise + 1e-5,
          "the slope along input {} is {}, and differences give {}", i, got, slope);
  }
}

TEST_CASE("each ONNX case gives its oracle's outputs op by op") {
  ForEachOnnxCase(Runs, [](const OnnxCase& c) { RequireOutputs(c, OpByOp(c.Load())(c.inputs)); });
}

TEST_CASE("each ONNX case gives them from its signature, before and after it is optimised") {
  ForEachOnnxCase(Runs, [](const OnnxCase& c) {
    const Ref<Model> model = c.Load();
    for (int call = 0; call < 3; ++call) RequireOutputs(c, Serve(*model, c.inputs));
  });
}

TEST_CASE("each ONNX case can be traced, unless it says why not") {
  ForEachOnnxCase(Traces,
                  [](const OnnxCase& c) { RequireOutputs(c, Traced(OpByOp(c.Load()))(c.inputs)); });
}

TEST_CASE("an ONNX case that needs its inputs' lengths or values never guesses them") {
  ForEachOnnxCase(Runs, [](const OnnxCase& c) {
    std::vector<TensorType> types;
    for (const Tensor& x : c.inputs) types.push_back({x.dtype(), Shape::OfRank(x.rank())});
    Tensors outputs;
    try {
      outputs = Traced(OpByOp(c.Load()), types)(c.inputs);
    } catch (const Error&) {
      if (Traces(c) && !c.Has("needs_shapes")) throw;
      return;
    }
    RequireOutputs(c, outputs);
  });
}

TEST_CASE("each ONNX case gives them when its inputs' axes are stored in another order") {
  ForEachOnnxCase(Runs, [](const OnnxCase& c) {
    onnx::Document document = c.Read();
    Tensors inputs = c.inputs;
    TurnInputs(document.graph, inputs);
    RequireOutputs(c, Serve(*onnx::OnnxModel::From(std::move(document)), inputs));
  });
}

TEST_CASE("each ONNX case's gradients agree with finite differences") {
  ForEachOnnxCase([](const OnnxCase& c) { return Runs(c) && !c.Has("no_gradient"); },
                  [](const OnnxCase& c) {
                    const Ref<Model> model = c.Load();
                    RequireGradients(c, [&](const Tensors& in) { return Serve(*model, in); });
                  });
}

TEST_CASE("each bad ONNX case is refused with its cause") {
  ForEachOnnxCase(std::not_fn(Runs), [](const OnnxCase& c) {
    INFO(c.name);
    CHECK_THROWS_WITH(Serve(*c.Load(), c.inputs), ContainsSubstring(c.traits.at("error")));
  });
}

}  // namespace
}  // namespace capstan::testing
