// Every way in which cpu::MatMul multiplies, at the sizes that choose it.

#include <cmath>
#include <cstring>
#include <limits>
#include <vector>

#include "core/derived.h"
#include "cpu/elementwise/loop_table.h"
#include "cpu/fused/activation.h"
#include "cpu/gemm/matmul.h"
#include "cpu/gemm/packed_matrix.h"
#include "runtime/call.h"
#include "support/catch.h"
#include "support/targets.h"
#include "support/tensors.h"

namespace capstan::testing {
namespace {

struct Sizes {
  int64_t rows;
  int64_t depth;
  int64_t columns;
};

const Sizes kSizes[] = {{1, 37, 5},     {2, 9, 200},    {3, 70, 131},   {7, 5, 48},
                        {11, 130, 97},  {53, 33, 88},   {1, 1031, 203}, {4, 21, 4133},
                        {2, 600, 270},  {5, 1100, 401}, {9, 530, 775},  {16, 300, 451},
                        {29, 700, 391}, {70, 140, 260}, {1100, 19, 70}, {13, 2100, 21},
                        {24, 4200, 40}, {300, 77, 1},   {512, 40, 36},  {1, 5, 1}};

bool HaveSameBytes(const Tensor& x, const Tensor& y) {
  return x.bytes() == y.bytes() && std::memcmp(x.raw(), y.raw(), x.bytes()) == 0;
}

// The rows of each matrix are longer than the product's, so that a stray access shows.
struct Operands {
  static constexpr int64_t kMargin = 3;

  Operands(const Sizes& s, bool flips_a, bool flips_b, double limit = 1)
      : sizes(s),
        flips_a(flips_a),
        flips_b(flips_b),
        a(flips_a ? Matrix(s.depth, s.rows, 1, limit) : Matrix(s.rows, s.depth, 1, limit)),
        b(flips_b ? Matrix(s.columns, s.depth, 2, limit) : Matrix(s.depth, s.columns, 2, limit)),
        c(Matrix(s.rows, s.columns, 3, limit)) {}

  static Tensor Matrix(int64_t rows, int64_t columns, int64_t seed, double limit) {
    const Tensor unit = Call<"StatelessRandomUniform">(
        {Ints({rows, columns + kMargin}), Ints({seed, 0})}, {{"dtype", DType::kFloat32}});
    return unit * Make(2 * limit) - Make(limit);
  }

  Operands As(DType dtype) const {
    Operands cast = *this;
    for (Tensor* const x : {&cast.a, &cast.b, &cast.c}) *x = Cast(*x, dtype);
    return cast;
  }

  // A copy of c, after `multiply` has run a product into it.
  Tensor Run(const std::function<void(cpu::MatrixProduct)>& multiply) const {
    const auto view = [](const Tensor& x, bool flips) {
      const cpu::MatrixView plain = {x.raw(), x.dim(1)};
      return flips ? plain.Transposed() : plain;
    };
    Tensor result = c.Clone();
    multiply({c.dtype(), sizes.rows, sizes.columns, sizes.depth, view(a, flips_a), view(b, flips_b),
              result.raw(), result.dim(1)});
    return result;
  }

  Sizes sizes;
  bool flips_a;
  bool flips_b;
  Tensor a;
  Tensor b;
  Tensor c;
};

void ForEachCase(double limit, const std::function<void(const Operands&)>& test) {
  for (const Sizes& s : kSizes) {
    for (const int flips : {0, 1, 2, 3}) {
      INFO(s.rows << " x " << s.depth << " x " << s.columns << ", flips " << flips);
      test(Operands(s, flips >= 2, flips % 2 == 1, limit));
    }
  }
}

void AddProduct(cpu::MatrixProduct product) {
  product.accumulate = true;
  cpu::MatMul(product);
}

TEST_CASE("products of whole numbers are exact, and write nothing but their result") {
  ForEachCase(8, [](const Operands& real) {
    const Operands whole = real.As(DType::kInt32);
    const Tensor product = whole.Run(cpu::MatMul);
    const Tensor sum = whole.Run(AddProduct);
    for (const DType dtype : {DType::kFloat32, DType::kFloat64}) {
      const Operands operands = whole.As(dtype);
      ForEachTarget([&] {
        CHECK(HaveSameBytes(Cast(operands.Run(cpu::MatMul), DType::kInt32), product));
        CHECK(HaveSameBytes(Cast(operands.Run(AddProduct), DType::kInt32), sum));
      });
    }
  });
}

TEST_CASE("a product has the same bits on any number of threads, with b prepared or not") {
  ForEachCase(1, [](const Operands& operands) {
    Derived derived;  // One for all the instruction sets, whose panels differ.
    ForEachVectorTarget([&] {
      const UsingThreads alone(1);
      const Tensor want = operands.Run(cpu::MatMul);
      for (const int threads : {2, 3, 5}) {
        const UsingThreads several(threads);
        const Tensor got = operands.Run([&](cpu::MatrixProduct product) {
          product.b.derived = &derived;
          cpu::MatMul(product);
        });
        CHECK(HaveSameBytes(got, want));
      }
    });
  });
}

TEST_CASE("an epilogue gives the bits of a pass after the product, NaN included") {
  int variant = 0;
  ForEachCase(1, [&](const Operands& operands) {
    operands.a.data<float>()[0] = std::numeric_limits<float>::quiet_NaN();
    const Tensor vectors = Random({2, operands.sizes.columns}, 4);
    variant = (variant + 37) % 128;
    const auto epilogue_for = [&](const cpu::MatrixProduct& p, const cpu::Activation& negation) {
      cpu::Epilogue e = {DType::kFloat32};
      if ((variant & 1) != 0) e.scale = vectors.raw();
      if ((variant & 2) != 0) e.bias = vectors.data<float>() + p.columns;
      if ((variant & 4) != 0) e.residual_offset = operands.c.data<char>() - static_cast<char*>(p.c);
      if ((variant & 8) != 0) e.low = -0.5;
      if ((variant & 16) != 0) e.high = 1;
      if ((variant & 64) != 0) e.activation = &negation;
      return e;
    };
    INFO("variant " << variant);
    ForEachTarget([&] {
      const cpu::LoopFn loop = (*cpu::FindLoops("Neg"))[DType::kFloat32].run;
      const cpu::Activation negation(DType::kFloat32, {{loop, {cpu::Activation::Operand()}}});
      const Tensor want = operands.Run([&](cpu::MatrixProduct p) {
        p.accumulate = (variant & 32) != 0;
        cpu::MatMul(p);
        epilogue_for(p, negation).Apply(p.c, p.rows, p.columns, p.c_stride);
      });
      const Tensor got = operands.Run([&](cpu::MatrixProduct p) {
        p.accumulate = (variant & 32) != 0;
        p.epilogue = epilogue_for(p, negation);
        cpu::MatMul(p);
      });
      CHECK(std::isnan(got.data<float>()[0]));
      CHECK(HaveSameBytes(got, want));
    });
  });
}

TEST_CASE("NaN and infinity reach their own row or column, and no other") {
  ForEachCase(1, [](const Operands& operands) {
    const auto [rows, depth, columns] = operands.sizes;
    const auto last = [](const Tensor& x) { return x.size() - Operands::kMargin - 1; };
    operands.a.data<float>()[last(operands.a)] = std::numeric_limits<float>::quiet_NaN();
    operands.b.data<float>()[last(operands.b)] = std::numeric_limits<float>::infinity();
    const int64_t spoilt = rows + columns - 1;
    ForEachTarget([&] {
      const Tensor result = operands.Run(cpu::MatMul);
      const Tensor is_finite = Cast(Call<"IsFinite">({result}), DType::kInt32);
      CHECK(Value(Call<"Sum">({is_finite, Ints({0, 1})})) == result.size() - spoilt);
      CHECK(std::isnan(result.data<float>()[last(result)]));
    });
  });
}

TEST_CASE("a packed matrix multiplies by its panels one at a time as it does by all") {
  for (const int64_t rows : {1, 2, 3, 25}) {
    const Operands operands({rows, 530, 203}, false, false);
    ForEachTarget([&] {
      const Tensor want = operands.Run(cpu::MatMul);
      CHECK(HaveSameBytes(operands.Run([](auto p) { cpu::PackedMatrix(p).Multiply(p); }), want));
      const Tensor got = operands.Run([](const cpu::MatrixProduct& whole) {
        const cpu::PackedMatrix packed(whole);
        for (int64_t column = 0; column < whole.columns; column += packed.panel_columns()) {
          cpu::MatrixProduct part = whole;
          part.columns = std::min(packed.panel_columns(), whole.columns - column);
          part.c = static_cast<float*>(whole.c) + column;
          packed.MultiplyOnThisThread(part, column);
        }
      });
      CHECK(HaveSameBytes(got, want));
    });
  }
}

}  // namespace
}  // namespace capstan::testing
