#include <cmath>
#include <thread>

#include "nn/layers/built_in.h"
#include "nn/losses.h"
#include "nn/optimizers/optimizer.h"
#include "nn/tree/host_layer.h"
#include "nn/tree/sequential.h"
#include "support/catch.h"
#include "support/programs.h"
#include "support/tensors.h"

namespace capstan::testing {
namespace {

using nn::Layer;
using nn::NewLayer;
using nn::NewSequential;

Ref<Layer> Holder() {
  return nn::NewHostLayer("Holder", CallbackOf([](const Tensors& x) { return Tensors{x[0]}; }),
                          nullptr, nullptr);
}

}  // namespace

TEST_CASE("a layer shared on every level is listed in time linear in the layers") {
  Ref<Layer> model = NewLayer("Dense", "units=1");
  model->Build({{DType::kFloat32, {-1, 1}}});
  for (int level = 0; level < 200; ++level) model = NewSequential({model, model});
  CHECK(model->NamedVariables().size() == 2);
  model->SetTrainable(false);
  CHECK(model->TrainableVariables().empty());
}

TEST_CASE("nesting has a limit, from above and from below") {
  const Ref<Layer> innermost = Holder();
  Ref<Layer> model = innermost;
  for (int level = 1; level < Layer::kMaxDepth; ++level) model = NewSequential({model});
  CHECK(Value(model->Call(Tensors{Make(3)}, false)[0]) == 3);
  CHECK_THROWS_WITH(NewSequential({model}), ContainsSubstring("more than 500 deep"));
  CHECK_THROWS_WITH(innermost->Add({.name = "a", .layer = Holder()}),
                    ContainsSubstring("500 deep"));
  CHECK_THROWS_WITH(innermost->Add({.name = "a", .layer = model}),
                    ContainsSubstring("contain itself"));
}

TEST_CASE("threads may build, list and drop models that share a layer") {
  const Ref<Layer> shared = NewLayer("Dense", "units=2");
  std::atomic<int> wrong = 0;
  std::vector<std::jthread> threads(4);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      for (int i = 0; i < 100; ++i) {
        const Ref<Layer> model = NewSequential({shared, Holder(), NewLayer("Dense", "units=1")});
        model->Call(Tensors{Make({1, 1}, {1})}, true);
        wrong += model->TrainableVariables().size() != 4 ? 1 : 0;
      }
    });
  }
  threads.clear();
  CHECK(wrong == 0);
}

TEST_CASE("a body that freezes and unfreezes as it is traced is traced once") {
  const Ref<Layer> norm = NewLayer("BatchNormalization");
  const auto function = New<TracedFunction>(CallbackOf([&](const Tensors& x) {
                                              norm->SetTrainable(false);
                                              const Tensors frozen = norm->Call(x, true);
                                              norm->SetTrainable(true);
                                              return norm->Call(frozen, true);
                                            }),
                                            "f", false);
  for (int i = 0; i < 3; ++i) function->Call(EmptyFrame(), Tensors{Random({4, 1}, 1)});
  CHECK(function->trace_count() == 1);
}

TEST_CASE("a trace follows a freeze that only another thread or an inner trace saw") {
  const Ref<Layer> norm = NewLayer("BatchNormalization", "momentum=0.5");
  const Tensor x = Make({2, 1}, {2, 6});
  norm->Call(Tensors{x}, false);
  const Program inner = Traced([&](const Tensors& in) { return norm->Call(in, true); });
  inner({x});
  const Program threaded = [&](const Tensors& in) {
    Tensors out;
    std::jthread([&, frame = CurrentFrame()] {
      const FrameScope scope(frame);
      out = norm->Call(in, true);
    }).join();
    return out;
  };
  const Program outer = Traced(GENERATE(false, true) ? threaded : inner);
  CHECK(Values(outer({x})[0])[0] == Approx(-1).epsilon(1e-3));
  norm->SetTrainable(false);
  const double mean = Value(Read(norm->Variables()[2]));
  CHECK(Values(outer({x})[0])[0] != Approx(-1).epsilon(1e-3));
  CHECK(Value(Read(norm->Variables()[2])) == mean);
}

TEST_CASE("a traced step refuses a bad row or length before it updates anything") {
  const auto optimizer = nn::NewOptimizer(GENERATE("Sgd", "Adam"));
  const Tensors variables = {NewVariable(Make({1}, {1})), NewVariable(Make({2}, {1, 1}))};
  const TensorType vector = {DType::kFloat32, {-1}};
  const Program sparse = Traced(
      [&](const Tensors& in) {
        optimizer->Apply(variables, Tensors{Make({1}, {1}), in[0]}, Tensors{Tensor(), in[1]});
        return Tensors();
      },
      {vector, {DType::kInt32, {-1}}});
  const Program dense = Traced(
      [&](const Tensors& in) {
        optimizer->Apply(variables, Tensors{Make({1}, {1}), in[0]});
        return Tensors();
      },
      {vector});
  for (const Dims& rows : {Dims{2}, Dims{-1}, Dims{0, 1}}) {
    CHECK_THROWS_WITH(sparse({Make({1}, {1}), Ints(rows)}), ContainsSubstring("of variable 1"));
  }
  CHECK_THROWS_WITH(dense({Make({3}, {1, 1, 1})}), ContainsSubstring("[3]"));
  CHECK(Value(Read(variables[0])) == 1);
  CHECK(optimizer->iterations() == 0);
}

TEST_CASE("a step that is stopped at any point is whole or has changed nothing") {
  struct Countdown final : Cancellation {
    void Check() const override {
      if (--left < 0) Fail(Code::kCancelled, "stopped");
    }
    mutable int left = 0;
  };
  const auto optimizer = nn::NewOptimizer("AdamW");
  const Tensors variables = {NewVariable(Make(1)), NewVariable(Make(1))};
  Program step = [&](const Tensors& gradients) {
    optimizer->Apply(variables, gradients);
    return Tensors();
  };
  if (GENERATE(false, true)) step = Traced(step);
  const Tensors gradients = {Make(1), Make(1)};
  const auto countdown = New<Countdown>();
  const Frame frame{.cancellation = countdown};
  int stops = 0;
  for (int checks = 0; checks < 50; ++checks) {
    const auto before = std::pair(Value(Read(variables[0])), optimizer->iterations());
    countdown->left = checks;
    try {
      const FrameScope scope(frame);
      step(gradients);
    } catch (const Error&) {
      ++stops;
      CHECK(std::pair(Value(Read(variables[0])), optimizer->iterations()) == before);
    }
    CHECK(Value(Read(variables[0])) == Value(Read(variables[1])));
  }
  CHECK(stops > 0);
  CHECK(optimizer->iterations() == 50 - stops);
}

TEST_CASE("a gradient that is not finite is found in every dtype and place") {
  const DType dtype = GENERATE(DType::kFloat16, DType::kBFloat16, DType::kFloat32, DType::kFloat64,
                               DType::kComplex64);
  const auto sgd = nn::NewOptimizer("Sgd");
  constexpr int kCount = 300007;
  const Tensors variables = {NewVariable(Tensor::Zeros(dtype, {kCount}))};
  for (const auto& [place, bad] :
       {std::pair{0, NAN}, {kCount - 1, -INFINITY}, {kCount / 2, INFINITY}}) {
    Numbers values(kCount, -60000);
    values[place] = bad;
    CHECK_THROWS_WITH(sgd->Apply(variables, Tensors{Make({kCount}, values, dtype)}),
                      ContainsSubstring("gradient of variable 0"));
  }
  sgd->Apply(variables, Tensors{Make({kCount}, Numbers(kCount, -60000), dtype)});
  CHECK(sgd->iterations() == 1);
}

TEST_CASE("clipping by norm works up to the largest numbers") {
  const DType dtype = GENERATE(DType::kFloat32, DType::kFloat64);
  const double unit = dtype == DType::kFloat32 ? 7e37 : 4e307;
  const Program clip = [](const Tensors& gradients) {
    return nn::Clipped(nn::Clipping::kGlobalNorm, Scalar(10, DType::kFloat64), gradients);
  };
  const Tensors clipped = (GENERATE(false, true) ? Traced(clip) : clip)(
      {Make({1}, {3 * unit}, dtype), Make(-4 * unit, dtype)});
  CHECK(Value(clipped[0]) == Approx(6));
  CHECK(Value(clipped[1]) == Approx(-8));
}

TEST_CASE("losses and weights line up by example when a trace knows no rank") {
  const TensorType any = {DType::kFloat32};
  const Program loss = Traced(
      [](const Tensors& in) {
        return Tensors{
            nn::Loss("MeanAbsoluteError", "reduction=none", ZerosFor(in[0]), in[0], in[1])};
      },
      {any, any});
  CHECK(Values(loss({Make({2}, {1, 2}), Make({2}, {10, 100})})[0]) == Numbers{10, 200});
  CHECK(Values(loss({Make({2, 2, 1}, {1, 2, 3, 4}), Make({2}, {1, 10})})[0]) ==
        Numbers{1, 2, 30, 40});
  CHECK(Values(loss({Make(3), Make(2)})[0]) == Numbers{6});
  CHECK_THROWS(loss({Make({1}, {1}), Make({2}, {1, 1})}));
}

}  // namespace capstan::testing
