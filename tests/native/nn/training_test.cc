#include <cmath>
#include <thread>

#include "capstan/layer.h"
#include "capstan/optimizer.h"
#include "graph/calls.h"
#include "graph/expansion.h"
#include "graph/trace.h"
#include "nn/initializers.h"
#include "nn/layers/built_in.h"
#include "nn/losses.h"
#include "nn/optimizers/optimizer.h"
#include "ops/random/streams.h"
#include "runtime/call.h"
#include "runtime/variable.h"
#include "support/catch.h"
#include "support/programs.h"
#include "support/tensors.h"

namespace capstan::testing {
namespace {

using nn::InitialValue;
using nn::NewLayer;
using nn::NewOptimizer;
using nn::Optimizer;

double StepOnSquare(Optimizer& optimizer, const Tensor& w) {
  optimizer.Apply(Tensors{w}, Tensors{Read(w) * 2});
  return Value(Read(w));
}

double MeanOf(const Tensor& x) { return Value(SumAll(x)) / static_cast<double>(x.size()); }

}  // namespace

TEST_CASE("an optimizer resumes exactly from its counters and slots") {
  const auto first = NewOptimizer("Adam", "learning_rate=0.5");
  const Tensor w = NewVariable(Make(1));
  CHECK(StepOnSquare(*first, w) == Approx(0.5000008));
  CHECK(StepOnSquare(*first, w) == Approx(0.033906).margin(1e-6));

  const auto second = NewOptimizer("Adam");
  const Tensor restored = NewVariable(Read(w));
  Tensors from = first->Counters();
  Tensors to = second->Counters();
  from.append(first->SlotsOf(w));
  to.append(second->SlotsOf(restored));
  std::vector<std::string> names;
  for (int i = 0; i < std::ssize(from); ++i) {
    Variable::Of(to[i]).Assign(Read(from[i]));
    names.push_back(Variable::Of(to[i]).name());
  }
  CHECK(names == std::vector<std::string>{"iterations", "learning_rate", "m", "v"});
  CHECK(StepOnSquare(*second, restored) == StepOnSquare(*first, w));
  CHECK(Value(Read(restored)) == Approx(-0.3359084).margin(1e-6));
}

TEST_CASE("a step skips absent gradients and leaves earlier reads alone") {
  const auto sgd = NewOptimizer("Sgd", "learning_rate=0.125");
  const Tensors variables = {NewVariable(Make(3)), NewVariable(Make(2))};
  const Tensor earlier = Read(variables[0]);
  sgd->Apply(variables, Tensors{Make(24), Tensor()});
  CHECK(Value(Read(variables[0])) == 0);
  CHECK(Value(Read(variables[1])) == 2);
  CHECK(Value(earlier) == 3);
}

TEST_CASE("a traced step follows a later change of rate") {
  const auto sgd = NewOptimizer("Sgd", "learning_rate=1");
  sgd->SetSchedule("Piecewise", "boundaries=[0], factors=[1,0.5]");
  const Tensor w = NewVariable(Make(10));
  const Program step = Traced([&](const Tensors& gradients) {
    sgd->Apply(Tensors{w}, gradients);
    return Tensors();
  });
  step({Make(1)});
  sgd->set_learning_rate(4);
  CHECK(sgd->ScheduledRate() == 2);
  step({Make(1)});
  CHECK(Value(Read(w)) == 7);
}

TEST_CASE("a refused step changes nothing") {
  const auto adam = NewOptimizer("Adam");
  const Tensor a = NewVariable(Make(1));
  const Tensor b = NewVariable(Make({2}, {1, 2}));
  const Tensor complex = NewVariable(Make(1, DType::kComplex64));
  const auto apply = [&](const Tensor& variable, const Tensor& gradient, const Tensor& rows = {}) {
    adam->Apply(Tensors{a, variable}, Tensors{Make(1), gradient}, Tensors{Tensor(), rows});
  };
  CHECK_THROWS_WITH(apply(b, Make({3}, {1, 2, 3})), ContainsSubstring("gradient is float32[3]"));
  CHECK_THROWS_WITH(apply(b, Make({1}, {1}), Ints({-1})), ContainsSubstring("has a row -1"));
  CHECK_THROWS_WITH(apply(a, Make(1)), ContainsSubstring("are the same variable"));
  CHECK_THROWS_WITH(apply(Make(1), Make(1)), ContainsSubstring("not a variable"));
  CHECK_THROWS_WITH(apply(complex, Read(complex)), ContainsSubstring("real floating-point"));
  CHECK_THROWS_WITH(adam->Apply(Tensors{a}, Tensors{Tensor()}), ContainsSubstring("none of the 1"));
  CHECK(Value(Read(a)) == 1);
  CHECK(adam->iterations() == 0);
}

TEST_CASE("weight decay works in place, and a saved step keeps it in its order") {
  const auto adamw = NewOptimizer("AdamW", "learning_rate=0.5, weight_decay=0.5, epsilon=0");
  const Tensor w = NewVariable(Tensor::Of(0.0F));
  Program step = [&](const Tensors& gradients) {
    CallAll<"AssignAddVariableOp">({w, ScalarLike(8, gradients[0])});
    adamw->Apply(Tensors{w}, gradients);
    return Tensors{Read(w) + 0.0};
  };
  const int form = GENERATE(0, 1, 2);
  if (form == 1) step = Traced(step);
  if (form == 2) {
    const auto trace = New<Trace>(EmptyFrame());
    const Tensors results = [&] {
      const Frame frame = trace->FrameInside(EmptyFrame());
      const FrameScope scope(frame);
      return step({trace->AddArgument({DType::kFloat32, Shape()})});
    }();
    const Trace::Closure closure = trace->Close("step", results);
    step = [closure, stock = WithFusedOpsExpanded(*closure.function)](Tensors inputs) {
      inputs.append(closure.captures);
      return CallFunction(EmptyFrame(), Context::Default(), stock, inputs);
    };
  }
  CHECK(Value(step({Tensor::Of(1.0F)})[0]) == Approx(5.5).epsilon(1e-4));
  const void* memory = Read(w).raw();
  CHECK(Value(step({Tensor::Of(1.0F)})[0]) == Approx(9.625).epsilon(1e-4));
  if (form != 2) CHECK(Read(w).raw() == memory);
}

TEST_CASE("a sparse SGD step leaves the table where it is") {
  const Tensor table = NewVariable(Tensor::Zeros(DType::kFloat32, {1000, 2}));
  const void* memory = Read(table).raw();
  const auto sgd = NewOptimizer("Sgd", "learning_rate=1");
  sgd->SetClipping(nn::Clipping::kValue, 3);
  const Tensor rows = Ints({7, 0, 7});
  const auto gather = [&] {
    return Call<"ResourceGather">({table, rows}, {{"dtype", DType::kFloat32}});
  };
  sgd->Apply(Tensors{table}, Tensors{gather() + 2}, Tensors{rows});
  CHECK(Values(gather()) == Numbers{-3, -3, -2, -2, -3, -3});
  CHECK(Read(table).raw() == memory);
}

TEST_CASE("initializers have their variances") {
  SetRandomSeed(3);
  const Dims dims = {2, 2, 50, 150};
  for (const auto& [initializer, variance] :
       {std::pair<const char*, double>{"glorot_uniform", 2.0 / 800},
        {"glorot_normal", 2.0 / 800},
        {"he_uniform", 2.0 / 200},
        {"he_normal", 2.0 / 200},
        {"lecun_uniform", 1.0 / 200},
        {"lecun_normal", 1.0 / 200},
        {"orthogonal", 1.0 / 200},
        {"random_uniform", 0.01 / 12},
        {"random_normal", 0.0025}}) {
    const Tensor x = InitialValue(initializer, DType::kFloat64, dims);
    CHECK(MeanOf(x * x) == Approx(variance).epsilon(0.03));
    CHECK(std::abs(MeanOf(x)) < 0.03 * std::sqrt(variance));
  }
  const Tensor wide = InitialValue("orthogonal", DType::kFloat32, {2, 5});
  CHECK(Difference(Call<"MatMul">({wide, wide}, {{"transpose_b", true}}),
                   Make({2, 2}, {1, 0, 0, 1})) < 1e-6);
}

TEST_CASE("dropout draws afresh on each call and repeats under a seed") {
  const auto dropout = NewLayer("Dropout", "rate=0.25");
  const Tensor ones = InitialValue("ones", DType::kFloat32, {10000});
  const Program traced = Traced([&](const Tensors& in) { return dropout->Call(in, true); });
  SetRandomSeed(5);
  const Tensor first = traced({ones})[0];
  CHECK(Difference(traced({ones})[0], first) > 0);
  SetRandomSeed(5);
  CHECK(Difference(dropout->Call(Tensors{ones}, true)[0], first) == 0);
  CHECK(MeanOf(first) == Approx(1).epsilon(0.03));
  CHECK(MeanOf(Call<"Sign">({first})) == Approx(0.75).epsilon(0.03));
  CHECK(Difference(dropout->Call(Tensors{ones}, false)[0], ones) == 0);
}

TEST_CASE("a layer is built once, and not by a call that fails") {
  const auto lstm = NewLayer("Lstm", "units=2");
  CHECK_THROWS_WITH(lstm->Call(Tensors{Random({1, 2, 9}, 1), Random({1, 3}, 1)}, false),
                    ContainsSubstring("Lstm: a state must be float32[1,2]"));
  CHECK(!lstm->IsBuilt());

  const Tensor x = Random({1, 2, 3}, 1);
  Tensor other;
  std::thread thread([&] { other = lstm->Call(Tensors{x}, false)[0]; });
  const Tensor own = lstm->Call(Tensors{x}, false)[0];
  thread.join();
  CHECK(Difference(own, other) == 0);
  CHECK(Variable::Of(lstm->Variables()[1]).name() == "recurrent_kernel");
  CHECK(Values(Read(lstm->Variables()[2])) == Numbers{0, 0, 1, 1, 0, 0, 0, 0});
  CHECK_THROWS_WITH(lstm->Call(Tensors{Random({1, 2, 9}, 1)}, false),
                    ContainsSubstring("last dimension is 3, got float32[1,2,9]"));
}

TEST_CASE("an empty batch leaves the moving statistics alone, in a trace too") {
  const DType dtype = GENERATE(DType::kFloat32, DType::kFloat64);
  const auto norm = NewLayer("BatchNormalization", "momentum=0.5");
  const Program step =
      Traced([&](const Tensors& x) { return norm->Call(x, true); }, {{dtype, {-1, 1}}});
  step({Tensor::Zeros(dtype, {0, 1})});
  CHECK(Values(Read(norm->Variables()[2])) == Numbers{0});
  CHECK(Values(Read(norm->Variables()[3])) == Numbers{1});
  step({Make({2, 1}, {3, 5}, dtype)});
  CHECK(Values(Read(norm->Variables()[2])) == Numbers{2});
}

TEST_CASE("a traced sparse loss refuses labels that only have the right count") {
  const Program loss = Traced(
      [](const Tensors& in) {
        return Tensors{nn::Loss("SparseCategoricalCrossEntropy", "reduction=none", in[0], in[1])};
      },
      {{DType::kInt32, {-1, -1}}, {DType::kFloat32, {-1, -1, 4}}});
  const Tensor logits = Tensor::Zeros(DType::kFloat32, {2, 3, 4});
  CHECK(Difference(loss({Tensor::Zeros(DType::kInt32, {2, 3}), logits})[0],
                   BroadcastLike(Make(std::log(4)), Random({2, 3}, 1))) < 1e-6);
  CHECK_THROWS_WITH(loss({Tensor::Zeros(DType::kInt32, {3, 2}), logits}),
                    ContainsSubstring("float32[3,2]"));
}

TEST_CASE("a certain and right binary prediction costs nothing") {
  CHECK(Value(nn::Loss("BinaryCrossEntropy", "", Make({2}, {1, 0}),
                       Make({2}, {INFINITY, -INFINITY}))) == 0);
}

TEST_CASE("clipping a large float16 gradient leaves a step") {
  const Tensor large = Make({10000}, Numbers(10000, 60000), DType::kFloat16);
  const Tensor gradient = nn::Clipped(nn::Clipping::kNorm, Tensor::Of(0.1), {large})[0];
  CHECK(Values(gradient)[0] == Approx(0.001).epsilon(0.01));
}

TEST_CASE("a loss never broadcasts its labels") {
  const Tensors inputs = {Random({3, 1}, 1), Random({3}, 2)};
  const Program loss = [](const Tensors& in) {
    return Tensors{nn::Loss("MeanSquaredError", "", in[0], in[1])};
  };
  CHECK_THROWS_WITH(loss(inputs), ContainsSubstring("same shape"));
  CHECK_THROWS_WITH(Traced(loss, {{DType::kFloat32}, {DType::kFloat32}})(inputs),
                    ContainsSubstring("float32[3,1]"));
}

TEST_CASE("the C functions name a bad argument") {
  TF_Status* status = TF_NewStatus();
  const auto refusal = [&](const void* made) { return made == nullptr ? TF_Message(status) : ""; };
  const auto layer = [&](const char* kind, const char* arguments) {
    return std::string(refusal(Capstan_NewLayer(kind, arguments, status)));
  };
  CHECK_THAT(refusal(Capstan_NewOptimizer("Adam", "beta1=1", status)), ContainsSubstring("beta1"));
  CHECK_THAT(refusal(Capstan_NewOptimizer("Sgd", "learning_rate=NaN", status)),
             ContainsSubstring("learning_rate"));
  CHECK_THAT(layer("Dense", "units=1, activation=13"),
             ContainsSubstring("'13' is not a kind of Activation"));
  CHECK_THAT(layer("Dens", ""), ContainsSubstring("there is no layer 'Dens'; there are "));
  CHECK(layer("Dense", "") == "Dense: units is missing");
  CHECK(layer("Dense", "units=1.5") == "Dense: units must be an integer, got '1.5'");
  CHECK(layer("Dense", "units=1,units=2") == "Dense: units is given twice");
  CHECK(layer("Dense", "units=1, unit=2") == "Dense: there is no argument 'unit'");
  CHECK(layer("Dense", "units=4294967297") == "Dense: units must fit in 32 bits, got 4294967297");
  CHECK(layer("MaxPool2D", "size=[2,0]") == "MaxPool2D: size must be positive, got 0");
  CHECK(layer("MaxPool2D", "size=[2]") == "MaxPool2D: size must be a height and a width, got [2]");
  Capstan_OptimizerSetSchedule(nullptr, "Constant", nullptr, status);
  CHECK_THAT(TF_Message(status), ContainsSubstring("optimizer is NULL"));
  TF_DeleteStatus(status);
}

}  // namespace capstan::testing
