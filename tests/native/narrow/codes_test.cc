// Products of 8-bit codes are exact, on every path.

#include <cmath>

#include "compiler/against_plain.h"
#include "cpu/gemm/integer/code_product.h"
#include "narrow/paths.h"
#include "runtime/frame.h"
#include "runtime/fused_call.h"
#include "support/programs.h"
#include "support/tensors.h"

namespace capstan::testing {
namespace {

constexpr DType kByteTypes[] = {DType::kUInt8, DType::kInt8};

double LeastOf(DType type) { return type == DType::kInt8 ? -128 : 0; }

// In floats. A third of them are at an end of the range.
Tensor RandomCodes(const Shape& shape, uint64_t seed, DType type) {
  const double least = LeastOf(type);
  const Tensor wide =
      Call<"Floor">({Random(shape, seed, DType::kFloat32, least - 64, least + 320)});
  return Call<"ClipByValue">({wide, Make(least), Make(least + 255)});
}

Tensor Filled(const Dims& dims, double value) { return Call<"Fill">({Ints(dims), Make(value)}); }

// The operands of _CodeProduct or _CodeConvolution.
struct CodeCall {
  Tensors Operands() const {
    return {a, Cast(b, b_type), a_zero, b_zeros, offsets, units, Make(3)};
  }
  Attrs AllAttrs(DType result) const {
    Attrs all = attrs;
    all.push_back({"is_signed", a_type == DType::kInt8});
    all.push_back({"Tout", result});
    return all;
  }

  DType a_type;
  DType b_type;
  Tensor a;
  Tensor b;
  Tensor a_zero;
  Tensor b_zeros;
  Tensor offsets = Int(0);
  Tensor units = Make(1);
  Attrs attrs = {};
};

Tensor SumsOf(const CodeCall& call) {
  return CallFused<"_CodeProduct">(call.Operands(), call.AllAttrs(DType::kFloat64))[0];
}

Tensor SumsByPlainLoop(const CodeCall& call) {
  const int64_t depth = call.b.dim(0);
  const int64_t columns = call.b.dim(1);
  const float* const a = call.a.data<float>();
  const float* const b = call.b.data<float>();
  const double a_zero = Value(call.a_zero);
  Tensor sums = Tensor::Zeros(DType::kFloat64, {call.a.dim(0), columns});
  for (int64_t i = 0; i < sums.size(); ++i) {
    const int64_t j = i % columns;
    const double b_zero = call.b_zeros.data<float>()[call.b_zeros.size() == 1 ? 0 : j];
    double& sum = sums.data<double>()[i];
    for (int64_t k = 0; k < depth; ++k) {
      sum += (a[i / columns * depth + k] - a_zero) * (b[k * columns + j] - b_zero);
    }
  }
  return sums;
}

Tensors BodyOf(const char* name, const Tensors& operands, const Attrs& attrs) {
  const OpDef& def = GetFusedOp(name);
  return def.body(*Prepare(def, attrs), operands);
}

void CheckAgainstBody(const char* name, const Tensors& operands, const Attrs& attrs = {}) {
  const Tensors want = BodyOf(name, operands, attrs);
  ForEachDotPath([&] {
    const Tensors got = CallFused(GetFusedOp(name), operands, attrs);
    for (size_t i = 0; i < got.size(); ++i) CHECK(Difference(got[i], want[i]) == 0);
  });
}

TEST_CASE("products of codes equal a plain loop, at odd sizes and for each pair of types") {
  const std::array<int64_t, 3> sizes[] = {
      {1, 1, 1},     {1, 131, 70},  {2, 64, 64},     {3, 3, 17}, {7, 66, 33},   {53, 5, 129},
      {11, 97, 200}, {301, 14, 67}, {16, 1701, 130}, {1, 4, 65}, {4, 404, 1003}};
  uint64_t seed = 0;
  for (const auto& [rows, depth, columns] : sizes) {
    for (const DType a_type : kByteTypes) {
      for (const DType b_type : kByteTypes) {
        INFO(rows << " x " << depth << " x " << columns << ", seed " << ++seed);
        const CodeCall call = {a_type,
                               b_type,
                               RandomCodes({rows, depth}, seed, a_type),
                               RandomCodes({depth, columns}, seed + 100, b_type),
                               RandomCodes({}, seed + 200, a_type),
                               RandomCodes(seed % 3 == 0 ? Shape() : Shape{columns}, seed, b_type)};
        CodeCall transposed = call;
        transposed.b = Call<"Transpose">({call.b, Ints({1, 0})});
        transposed.attrs = {{"transpose_b", true}};
        const Tensor want = SumsByPlainLoop(call);
        ForEachDotPath([&] {
          CHECK(Difference(SumsOf(call), want) == 0);
          CHECK(Difference(SumsOf(transposed), want) == 0);
        });
      }
    }
  }
}

TEST_CASE("the deepest products of the farthest codes neither saturate nor overflow") {
  const int64_t depth = cpu::kDeepestCodeProduct + GENERATE(0, 1);
  for (const DType type : kByteTypes) {
    for (const double b_end : {0, 255}) {
      const double least = LeastOf(type);
      const CodeCall call = {DType::kUInt8,
                             type,
                             Filled({3, depth}, 255),
                             Filled({depth, 2}, least + b_end),
                             Make(0),
                             Make(least + 255 - b_end)};
      const double want = (b_end == 0 ? -65025 : 65025) * static_cast<double>(depth);
      ForEachDotPath([&] { CHECK(Values(SumsOf(call)) == Numbers(6, want)); });
    }
  }
}

TEST_CASE("one weight serves products of codes on every path, packed or not") {
  const CodeCall call = {DType::kUInt8,
                         DType::kInt8,
                         RandomCodes({60, 37}, 1, DType::kUInt8),
                         RandomCodes({37, 70}, 2, DType::kInt8),
                         Make(9),
                         Make(-2)};
  const Tensor want = SumsByPlainLoop(call);
  Tensors operands = call.Operands();
  operands[1].MarkAsWeight();
  ForEachDotPath([&] {
    for (const int64_t rows : {1, 60, 5, 60}) {
      const auto first = [&](const Tensor& x) {
        return Call<"Slice">({x, Ints({0, 0}), Ints({rows, -1})});
      };
      operands[0] = first(call.a);
      const Tensor got = CallFused<"_CodeProduct">(operands, call.AllAttrs(DType::kFloat64))[0];
      CHECK(Difference(got, first(want)) == 0);
    }
  });
}

TEST_CASE("a product of codes is finished as its body says") {
  CodeCall call = {DType::kInt8,
                   DType::kUInt8,
                   RandomCodes({2, 5, 19}, 1, DType::kInt8),
                   RandomCodes({19, 75}, 2, DType::kUInt8),
                   Make(-7),
                   RandomCodes({75}, 3, DType::kUInt8),
                   Cast(Random({75}, 4, DType::kFloat32, -9000, 9000), DType::kInt32),
                   Random({75}, 5, DType::kFloat32, 0, 0.004)};
  CheckAgainstBody("_CodeProduct", call.Operands(), call.AllAttrs(DType::kFloat32));
  call.attrs = {{"least", -128}, {"most", 127}};
  CheckAgainstBody("_CodeProduct", call.Operands(), call.AllAttrs(DType::kFloat32));
  call.offsets = Int(INT32_MAX);
  CheckAgainstBody("_CodeProduct", call.Operands(), call.AllAttrs(DType::kFloat64));
  call.units = Make({2}, {1, 1});
  CHECK_THROWS_WITH(SumsOf(call), ContainsSubstring("there are 2 units for 75 columns"));
}

TEST_CASE("a plan folds a product of codes with the quantization before it and its tail") {
  const int64_t rows = GENERATE(2, 29, 263);
  const DType type = GENERATE(DType::kUInt8, DType::kInt8);
  CAPTURE(rows);
  const Tensor weights = Cast(RandomCodes({44, 139}, 2, DType::kInt8), DType::kInt8);
  const Program dense = [&](const Tensors& x) {
    const auto least = static_cast<int64_t>(LeastOf(type));
    const Tensor zero = Make(LeastOf(type) + 100);
    const Tensor codes =
        CallFused<"_Quantize">({x[0], x[1], zero}, {{"least", least}, {"most", least + 255}})[0];
    const CodeCall call = {type, DType::kInt8, codes, weights, zero, x[2]};
    const Tensor sums =
        CallFused<"_CodeProduct">(call.Operands(), call.AllAttrs(DType::kFloat32))[0];
    return CallAll<"Tanh">({sums * x[3] + x[4] + x[5]});
  };
  const Tensors inputs = {WithElement(WithElement(Random({rows, 44}, 1), 0, NAN), 44, INFINITY),
                          Make(0.007),
                          RandomCodes({139}, 3, DType::kInt8),
                          Make(1e-5),
                          Random({139}, 4),
                          WithElement(Random({rows, 139}, 5), 138, NAN)};
  const AgainstPlain plan(dense, inputs);
  CHECK(plan.Length() == 1);
  ForEachDotPath([&] { plan.Check(inputs); });
}

TEST_CASE("a convolution of codes pads with the zero point") {
  const int64_t channels = GENERATE(3, 8);
  const int64_t stride = GENERATE(1, 2);
  const CodeCall call = {.a_type = DType::kInt8,
                         .b_type = DType::kInt8,
                         .a = RandomCodes({2, 13, 14, channels}, 1, DType::kInt8),
                         .b = RandomCodes({21, channels, 3, 2}, 2, DType::kInt8),
                         .a_zero = Make(-100),
                         .b_zeros = RandomCodes({21}, 3, DType::kInt8),
                         .attrs = {{"strides", Dims{1, stride, stride, 1}},
                                   {"dilations", Dims{1, 1, stride, 1}},
                                   {"padding", "EXPLICIT"},
                                   {"explicit_paddings", Dims{0, 0, 1, 3, 2, 0, 0, 0}}}};
  CheckAgainstBody("_CodeConvolution", call.Operands(), call.AllAttrs(DType::kFloat64));
}

TEST_CASE("quantization rounds ties to even, saturates, and gives NaN the least code") {
  const Tensor x = Make({9}, {0.25, 0.75, 1.25, -0.75, 1e30, -1e30, INFINITY, -INFINITY, NAN});
  const Attrs bounds = {{"least", -128}, {"most", 127}};
  ForEachTarget([&] {
    CHECK(Values(CallFused<"_Quantize">({x, Make(0.5), Make(1)}, bounds)[0]) ==
          Numbers{1, 3, 3, -1, 127, -128, 127, -128, -128});
  });
  CheckAgainstBody("_Quantize", {Random({100003}, 1) * 50, Make(0.3), Make(-5)}, bounds);
}

TEST_CASE("the scale of dynamic quantization is its body's, whatever the numbers") {
  for (const Tensor& x :
       {Random({100003}, 1), Random({37}, 2) + 2, Random({3, 5}, 3) - 2, Filled({20}, 0),
        Filled({0}, 0), Make({2}, {1, NAN}), Make({2}, {-NAN, 1}), Make({2}, {1, -INFINITY}),
        Make({2}, {3e38, -3e38}), Make({1}, {1e-44})}) {
    CheckAgainstBody("_ByteScale", {x});
  }
}

}  // namespace
}  // namespace capstan::testing
