// The optimizers that move only the rows of a sparse gradient.

#include "nn/checkpoint.h"
#include "runtime/call.h"
#include "support/answers.h"
#include "support/files.h"
#include "support/programs.h"

namespace capstan::testing {

TEST_CASE("steps on rows are PyTorch's, and leave the table where it is") {
  const bool lazy = GENERATE(false, true);
  const bool traced = GENERATE(false, true);
  const auto optimizer =
      lazy ? nn::NewOptimizer("LazyAdam", "learning_rate=0.1, beta1=0.8, beta2=0.9, epsilon=1e-3")
           : nn::NewOptimizer("Adagrad", "learning_rate=0.1, initial_accumulator=0.5, epsilon=0");
  const Tensor table = NewVariable(Answers("sparse_steps", "weight", "pytorch")[0]);
  Program step = [&](const Tensors& in) {
    optimizer->Apply(Tensors{table}, Tensors{in[1]}, Tensors{Cast(in[0], DType::kInt64)});
    return Tensors();
  };
  if (traced) step = Traced(step);
  const Tensors given = Answers("sparse_steps", "gradient", "pytorch");
  step({given[0], given[1]});
  const void* memory = Read(table).raw();
  CHECK_THROWS_WITH(step({given[0], given[1] / 0.0}), ContainsSubstring("no variable was updated"));
  for (const int i : {2, 4}) step({given[i], given[i + 1]});
  CHECK(Read(table).raw() == memory);
  CHECK(Difference(Read(table), Answers(lazy ? "lazy_adam" : "adagrad", "after", "pytorch")[0]) <
        1e-6);
}

TEST_CASE("a lazy step on every row is Adam's, with clipping and in any dtype") {
  const DType dtype = GENERATE(DType::kFloat64, DType::kFloat32, DType::kBFloat16);
  const Tensor rows = Ints({1, 0, 2});
  Tensors after;
  for (const char* kind : {"Adam", "LazyAdam"}) {
    const auto optimizer = nn::NewOptimizer(kind, "learning_rate=0.001");
    optimizer->SetClipping(nn::Clipping::kGlobalNorm, 0.5);
    const Tensor table = NewVariable(Random({3, 2}, 1, dtype, 1, 2));
    for (int i = 0; i < 30; ++i) {
      optimizer->Apply(Tensors{table}, Tensors{Random({3, 2}, i, dtype, 0, 1)}, Tensors{rows});
    }
    after.push_back(Read(table));
  }
  CHECK(Difference(after[0], after[1]) < 1e-6);
  CHECK(Difference(after[1], Random({3, 2}, 1, dtype, 1, 2)) > 0.01);
}

TEST_CASE("the stock ops that a lazy step is saved as do what its kernel does") {
  const Op& op = *GetFusedOp("_ResourceSparseApplyAdam").without_attrs;
  Tensors after[2];
  for (const int by_body : {0, 1}) {
    Tensors in;
    for (int i = 0; i < 3; ++i) in.push_back(NewVariable(Random({4, 2}, i, DType::kFloat32, 0, 1)));
    for (const double scalar : {0.64, 0.81, 0.1, 0.8, 0.9, 1e-3}) in.push_back(Make(scalar));
    in.append(Tensors{Random({2, 2}, 5), Ints({3, 1})});
    by_body == 1 ? op.def().body(op, in) : CallAll(op, in);
    for (int i = 0; i < 3; ++i) after[by_body].push_back(Read(in[i]));
  }
  for (int i = 0; i < 3; ++i) CHECK(Difference(after[0][i], after[1][i]) < 1e-6);
}

TEST_CASE("a restore gives a slot that was not saved its starting value") {
  const TemporaryDirectory directory;
  const auto adagrad = nn::NewOptimizer("Adagrad", "initial_accumulator=2, epsilon=0");
  const Tensor w = NewVariable(Make(1));
  Variable::Of(w).set_trainable(false);
  nn::Checkpoint checkpoint;
  checkpoint.Add("optimizer", adagrad, {{"w", w}});
  checkpoint.Save(directory / "start");
  adagrad->Apply(Tensors{w}, Tensors{Make(3)});
  CHECK(Value(Read(adagrad->SlotsOf(w)[0])) == 11);
  checkpoint.Restore(directory / "start");
  CHECK(Value(Read(adagrad->SlotsOf(w)[0])) == 2);
}

}  // namespace capstan::testing
