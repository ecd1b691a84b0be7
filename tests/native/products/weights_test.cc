// The panels that are kept with a weight: when they are made, and that they are never stale.

#include <algorithm>
#include <atomic>
#include <thread>

#include "cpu/gemm/packed_matrix.h"
#include "runtime/call.h"
#include "support/catch.h"
#include "support/files.h"
#include "support/programs.h"
#include "support/tensors.h"
#include "tensorflow/c/eager/c_api.h"

namespace capstan::testing {
namespace {

constexpr int64_t kRows = 20;
constexpr int64_t kDepth = 32;
constexpr int64_t kColumns = 200;

Tensor Uniform(const Dims& dims, double value) { return Call<"Fill">({Ints(dims), Make(value)}); }

// A matrix whose elements are all alike, so that a product tells which value it was made from.
class UniformWeight {
 public:
  void Assign(const Tensor& value) const { Call<"AssignVariableOp">({handle_, value}); }
  void StepUp() const {
    Call<"ResourceApplyGradientDescent">({handle_, Make(1), Uniform({kDepth, kColumns}, -1)});
  }
  Tensor Read() const { return testing::Read(handle_); }
  const Tensor& handle() const { return handle_; }

  // -1 if the product met several values.
  double Seen() const {
    const Tensor product = Call<"MatMul">({Uniform({kRows, kDepth}, 1. / kDepth), Read()});
    const double least = Value(Call<"Min">({product, Ints({0, 1})}));
    return least == Value(Call<"Max">({product, Ints({0, 1})})) ? least : -1;
  }
  // Before the panels are made, as they are, and after.
  Numbers SeenThrice() const { return {Seen(), Seen(), Seen()}; }

 private:
  Tensor handle_ = NewVariable(Uniform({kDepth, kColumns}, 1));
};

// Panels are made for the second product that asks.
bool WasAskedForPanels(const Tensor& weight) {
  const cpu::MatrixView b = {weight.raw(), kColumns, 1, false, weight.derived()};
  return static_cast<bool>(
      cpu::PackedMatrix::IfAffordable({DType::kFloat32, kRows, kColumns, kDepth, {}, b}));
}

TEST_CASE("each op asks once for the panels of a whole weight") {
  const auto einsum = [](const char* equation, const Dims& x_dims, const Dims& w_dims) {
    return [=](const Tensor& w) {
      Call<"Einsum">({Uniform(x_dims, 1), w.Reshaped(w_dims)}, {{"equation", equation}});
    };
  };
  const std::function<void(const Tensor&)> uses[] = {
      [](const Tensor& w) { Call<"MatMul">({Uniform({kRows, kDepth}, 1), w}); },
      [](const Tensor& w) { Call<"BatchMatMulV2">({Uniform({kRows, 2, kDepth}, 1), w}); },
      einsum("abc,cde->abde", {kRows, 2, kDepth}, {kDepth, 4, kColumns / 4}),
      einsum("abcd,cde->abe", {kRows, 2, 4, kDepth / 4}, {4, kDepth / 4, kColumns})};
  for (const auto& use : uses) {
    const UniformWeight weight;
    const Tensor value = weight.Read();
    const int64_t before = GetMemoryStats().live_bytes;
    use(value);
    CHECK(GetMemoryStats().live_bytes == before);
    CHECK(WasAskedForPanels(value));
  }
}

TEST_CASE("one row keeps no copy of a weight, and neither does a weight that is stepped") {
  const UniformWeight weight;
  for (int i = 0; i < 3; ++i) Call<"MatMul">({Uniform({1, kDepth}, 1), weight.Read()});
  CHECK_FALSE(WasAskedForPanels(weight.Read()));
  weight.StepUp();
  const int64_t before = GetMemoryStats().live_bytes;
  for (int i = 0; i < 3; ++i) {
    weight.StepUp();
    CHECK(weight.Seen() == 3 + i);
    CHECK(GetMemoryStats().live_bytes == before);
  }
  weight.Seen();
  CHECK(GetMemoryStats().live_bytes > before);
  weight.StepUp();
  CHECK(GetMemoryStats().live_bytes == before);
}

TEST_CASE("products keep only some of a large model's weights twice") {
  constexpr int64_t kSide = 1024;
  constexpr int64_t kWeights = 12;
  const Tensor x = Uniform({GENERATE(16, 64), kSide}, 1);
  Tensors weights;
  for (int64_t i = 0; i < kWeights; ++i) {
    weights.push_back(Uniform({kSide, kSide}, 1));
    weights.back().MarkAsWeight();
  }
  const int64_t before = GetMemoryStats().live_bytes;
  for (const Tensor& weight : weights) {
    for (int i = 0; i < 2; ++i) CHECK(Call<"MatMul">({x, weight}).data<float>()[0] == kSide);
  }
  const int64_t copies =
      (GetMemoryStats().live_bytes - before) / static_cast<int64_t>(weights[0].bytes());
  CHECK(copies >= kWeights / 4);
  CHECK(copies < kWeights / 2);
}

TEST_CASE("a weight that is assigned, stepped or restored between products is never stale") {
  const UniformWeight weight;
  const TemporaryDirectory directory;
  const Tensor prefix = Tensor::OfString(directory / "weight");
  Call<"SaveV2">({prefix, Texts({"w"}), Texts({""}), weight.Read()});
  CHECK(weight.SeenThrice() == Numbers(3, 1));
  weight.Assign(Uniform({kDepth, kColumns}, 2));
  CHECK(weight.SeenThrice() == Numbers(3, 2));
  weight.StepUp();
  CHECK(weight.SeenThrice() == Numbers(3, 3));
  Call<"AssignAddVariableOp">({weight.handle(), Uniform({kDepth, kColumns}, 1)});
  CHECK(weight.SeenThrice() == Numbers(3, 4));
  std::thread([&] { weight.StepUp(); }).join();
  CHECK(weight.SeenThrice() == Numbers(3, 5));
  Call<"ResourceScatterUpdate">({weight.handle(), Ints({0}), Uniform({1, kColumns}, 5 + kDepth)});
  CHECK(weight.SeenThrice() == Numbers(3, 6));
  weight.Assign(Call<"RestoreV2">({prefix, Texts({"w"}), Texts({""})},
                                  {{"dtypes", std::vector{DType::kFloat32}}}));
  CHECK(weight.SeenThrice() == Numbers(3, 1));
}

TEST_CASE("a weight that the host writes through TF_TensorData is never stale") {
  const UniformWeight weight;
  CHECK(weight.SeenThrice() == Numbers(3, 1));
  TF_Status* const status = TF_NewStatus();
  auto* const handle = reinterpret_cast<TFE_TensorHandle*>(weight.Read().Detach());
  TF_Tensor* const tensor = TFE_TensorHandleResolve(handle, status);
  REQUIRE(TF_GetCode(status) == TF_OK);
  TFE_DeleteTensorHandle(handle);
  TF_DeleteStatus(status);
  auto* const data = static_cast<float*>(TF_TensorData(tensor));
  for (const float value : {2.F, 3.F}) {
    std::thread([&] { std::fill_n(data, kDepth * kColumns, value); }).join();
    CHECK(weight.SeenThrice() == Numbers(3, value));
  }
  std::fill_n(data, kDepth * kColumns, 4.F);
  TF_DeleteTensor(tensor);
  CHECK(weight.SeenThrice() == Numbers(3, 4));
}

TEST_CASE("products meet one whole, recent value of a weight that another thread steps") {
  const UniformWeight weight;
  constexpr int kLastValue = 60;
  std::atomic<int> stepped_to = 1;
  std::atomic<int> products = 0;
  std::atomic<int> faults = 0;
  const auto multiply = [&] {
    for (int least = 1; least < kLastValue; ++products) {
      least = stepped_to;
      if (weight.Seen() < least) ++faults;
    }
  };
  std::thread first(multiply);
  std::thread second(multiply);
  while (stepped_to < kLastValue) {
    for (const int wanted = products + stepped_to % 5; products < wanted;)
      std::this_thread::yield();
    weight.StepUp();
    ++stepped_to;
  }
  first.join();
  second.join();
  CHECK(faults == 0);
}

}  // namespace
}  // namespace capstan::testing
