// Tapes, traced functions and training steps through Capstan's C API.

#include "library.h"
#include "measure.h"
#include "server.h"

namespace bench {
namespace {

using Model = std::function<Handle(const Handle&)>;

Model Dense(Library& lib, int units, const std::string& activation = "none") {
  return lib.Layer("Dense", "units=" + std::to_string(units) + ", activation=" + activation);
}

Model Sequence(const std::vector<Model>& layers) {
  return [layers](Handle x) {
    for (const Model& layer : layers) x = layer(x);
    return x;
  };
}

Model Transformer(Library& lib) {
  const auto residual = [&](const Model& inner) -> Model {
    return [&lib, inner, norm = lib.Layer("LayerNormalization", "epsilon=1e-5")](const Handle& x) {
      return norm(lib.Op("AddV2", {x, inner(x)}));
    };
  };
  const auto block = [&] {
    return Sequence({residual(lib.Layer("MultiHeadAttention", "head_count=4, head_size=32")),
                     residual(Sequence({Dense(lib, 512, "relu"), Dense(lib, 128)}))});
  };
  return Sequence({block(), block(), lib.Layer("GlobalAveragePool"), Dense(lib, 10)});
}

Step Training(Library& lib, const Model& model, const Dims& input, bool traced) {
  const auto adam = lib.Optimizer("Adam");
  Program step = [&lib, model, adam](const Handles& batch) {
    return Handles{
        lib.Minimize(adam.get(), [&] { return Library::CrossEntropy(batch[1], model(batch[0])); })};
  };
  if (traced) step = lib.Traced(step, true);
  return [step, batch = Handles{lib.Floats(input), lib.Indices({input[0]}, 10)}] { step(batch); };
}

Step PerceptronStep(Library& lib, const Dims& input, int first, int second,
                    const char* activation) {
  const Model model =
      Sequence({Dense(lib, first, activation), Dense(lib, second, activation), Dense(lib, 10)});
  return Training(lib, model, input, false);
}

Step MlpStep(Library& lib) { return PerceptronStep(lib, {128, 784}, 256, 128, "relu"); }

Handle Constant(Library& lib, float value) {
  return lib.Generate<float>(TF_FLOAT, {}, [=] { return value; });
}

Step TapeChain(Library& lib, int length) {
  return [&lib, length, x = lib.Floats({}), a = Constant(lib, 1), b = lib.Floats({})] {
    lib.Gradient(x, [&] {
      TFE_TensorHandle* y = TFE_TensorHandleCopySharingTensor(x.get(), lib.status);
      const auto apply = [&](const char* op, const Handle& operand) {
        TFE_TensorHandle* inputs[] = {y, operand.get()};
        y = TFE_FastPathExecute(lib.context, nullptr, op, nullptr, inputs, 2, nullptr, lib.status);
        TFE_DeleteTensorHandle(inputs[0]);
      };
      for (int i = 0; i < length; ++i) {
        apply("Mul", a);
        apply("AddV2", b);
      }
      return Own(y);
    });
  };
}

Step ElementwiseChain(Library& lib, bool compiled) {
  Program chain = [&lib](const Handles& in) {
    const auto op = [&](const char* name, const Handles& inputs) { return lib.Op(name, inputs); };
    const Handle a = op("Tanh", {op("AddV2", {op("Mul", {in[0], in[1]}), in[0]})});
    const Handle b = op("Abs", {op("Sub", {op("Square", {a}), in[1]})});
    return Handles{op("Neg", {op("Maximum", {op("Mul", {op("Sigmoid", {b}), in[0]}), a})})};
  };
  if (compiled) chain = lib.Traced(chain, true);
  return [chain, inputs = Handles{lib.Floats({1 << 22}), lib.Floats({1 << 22})}] { chain(inputs); };
}

Step SparseStep(Library& lib, const char* kind, int64_t table_rows) {
  const auto optimizer = lib.Optimizer(kind, "learning_rate=0.1");
  const Handle zeros =
      lib.Op("Fill", {lib.Ints({2}, {static_cast<int>(table_rows), 64}), Constant(lib, 0)});
  return [&lib, optimizer, table = lib.Variable(zeros),
          rows = lib.Indices({256}, static_cast<int>(table_rows))] {
    lib.Minimize(optimizer.get(), [&] {
      const auto as_floats = [](TFE_Op* op) { TFE_OpSetAttrType(op, "dtype", TF_FLOAT); };
      return lib.Op("L2Loss", {lib.Op("ResourceGather", {table, rows}, as_floats)});
    });
  };
}

Step LoopGradient(Library& lib, int trips) {
  const Program gradient = lib.Traced([&lib](const Handles& in) {
    const Handle one = lib.Ints({}, {1});
    const Program test = [&](const Handles& v) { return Handles{lib.Op("Less", {v[0], in[1]})}; };
    const Program trip = [&](const Handles& v) {
      return Handles{lib.Op("AddV2", {v[0], one}), lib.Op("Mul", {v[1], in[0]})};
    };
    return Handles{
        lib.Gradient(in[0], [&] { return lib.While(test, trip, {lib.Ints({}, {0}), in[0]})[1]; })};
  });
  return
      [gradient, inputs = Handles{Constant(lib, 1), lib.Ints({}, {trips})}] { gradient(inputs); };
}

// Traces, plans and runs a new function each time.
Step LargeGraph(Library& lib, int nodes) {
  return [&lib, nodes, x = lib.Floats({})] {
    lib.Traced([&](const Handles& in) {
      Handle y = in[0];
      for (int i = 0; i < nodes; ++i) y = lib.Op("Tanh", {y});
      return Handles{y};
    })({x});
  };
}

std::vector<Row> Rows(Library& lib) {
  const auto lstm = [&] { return Sequence({lib.Layer("Lstm", "units=128"), Dense(lib, 10)}); };
  return {
      {"tape_chain", [&] { return TapeChain(lib, 100); }},
      {"small_step", [&] { return PerceptronStep(lib, {32, 16}, 64, 64, "tanh"); }},
      {"mlp_step", [&] { return MlpStep(lib); }},
      {"cnn_step",
       [&] { return Training(lib, Library::InTraining(lib.Cnn()), {64, 28, 28, 1}, false); }},
      {"lstm_step", [&, lstm] { return Training(lib, lstm(), {32, 50, 128}, true); }},
      {"transformer_step", [&] { return Training(lib, Transformer(lib), {16, 64, 128}, true); }},
      {"chain_eager", [&] { return ElementwiseChain(lib, false); }},
      {"chain_compiled", [&] { return ElementwiseChain(lib, true); }},
      {"sparse_sgd_10000", [&] { return SparseStep(lib, "Sgd", 10000); }},
      {"sparse_sgd_1000000", [&] { return SparseStep(lib, "Sgd", 1000000); }},
      {"lazy_adam_1000000", [&] { return SparseStep(lib, "LazyAdam", 1000000); }},
      {"sparse_adagrad_1000000", [&] { return SparseStep(lib, "Adagrad", 1000000); }},
      {"loop_gradient_10000", [&] { return LoopGradient(lib, 10000); }},
      {"loop_gradient_100000", [&] { return LoopGradient(lib, 100000); }},
      {"tape_100000", [&] { return TapeChain(lib, 50000); }},
      {"tape_1000000", [&] { return TapeChain(lib, 500000); }},
      {"graph_10000", [&] { return LargeGraph(lib, 10000); }},
      {"graph_100000", [&] { return LargeGraph(lib, 100000); }},
  };
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) {
  const bench::Options options(argc, argv);
  bench::Library library(options.threads);
  bench::Run(options, bench::Rows(library));
  const auto with_threads = [](int threads) {
    return [threads]() -> bench::Step {
      const auto own = std::make_shared<bench::Library>(threads);
      return [own, step = bench::MlpStep(*own)] { step(); };
    };
  };
  bench::RunServerRows(options, with_threads(options.threads));
  if (options.Wants("server_1_thread")) {
    bench::Report("server_1_thread", bench::NanosecondsAcrossHosts(1, with_threads(1)));
  }
}
