#include <algorithm>
#include <cmath>
#include <cstring>
#include <numbers>
#include <random>

#include "core/dispatch.h"
#include "cpu/elementwise/convert.h"
#include "cpu/elementwise/loop_table.h"
#include "ops/shorthand.h"
#include "runtime/call.h"
#include "runtime/context.h"
#include "runtime/execute.h"
#include "support/catch.h"
#include "support/targets.h"
#include "support/tensors.h"

namespace capstan::testing {
namespace {

Tensor Element(const Tensor& tensor, int64_t i) {
  return tensor.View(tensor.dtype(), Shape(), i * SizeOf(tensor.dtype()));
}

// The dtypes that the op's last input may have.
DTypeSet DTypesOf(const OpDef& def) {
  const ArgDef& last = def.inputs.back();
  return last.type_attr >= 0 ? def.attrs[last.type_attr].dtypes : DTypeSet{last.dtype};
}

// Operands for which every op has a value that every dtype can hold.
Tensors OperandsFor(const OpDef& def, DType dtype, int64_t count) {
  Tensors operands;
  for (const ArgDef& arg : def.inputs) {
    const DType type = arg.type_attr >= 0 ? dtype : arg.dtype;
    const auto make = [&](DType as, double low, double high) {
      return Converted(Random({count}, operands.size(), as, low, high), type);
    };
    if (type == DType::kBool) {
      operands.push_back(make(DType::kInt32, 0, 2));
    } else {
      operands.push_back(kInteger.Contains(type) ? make(type, 1, 5) : make(type, -2, 2));
    }
  }
  return operands;
}

Tensor RunWithCounterpart(const OpDef& def, const Tensors& operands) {
  const DType dtype = operands.back().dtype();
  const DType complex = dtype == DType::kFloat32 ? DType::kComplex64 : DType::kComplex128;
  return CallFirst(def, operands,
                   {{"Tout", kComplex.Contains(dtype) ? RealPartOf(dtype) : complex}});
}

double PrecisionOf(DType dtype) {
  if (dtype == DType::kBFloat16) return 1e-2;
  if (dtype == DType::kFloat16) return 2e-3;
  return RealPartOf(dtype) == DType::kFloat32 ? 2e-5 : 1e-13;
}

// A shape that broadcasts to `whole`.
Shape PartOf(const Shape& whole, std::mt19937_64& engine) {
  Dims dims = whole.Slice(engine() % 3 == 0 ? static_cast<int>(engine() % whole.rank()) : 0).dims();
  for (int64_t& dim : dims) dim = engine() % 3 == 0 ? 1 : dim;
  return dims;
}

Shape RandomShape(std::mt19937_64& engine, int64_t limit) {
  constexpr int64_t kSizes[] = {1, 2, 3, 5, 10, 15, 16, 17, 64, 127, 129, 600, 1025};
  Dims dims;
  for (int64_t size = 1; dims.size() < 6;) {
    const int64_t dim = kSizes[engine() % std::size(kSizes)];
    size *= dim;
    if (size > limit) break;
    dims.insert(dims.begin(), dim);
  }
  return dims;
}

bool SameBytes(const Tensor& a, const Tensor& b) {
  return a.shape() == b.shape() && std::memcmp(a.raw(), b.raw(), a.bytes()) == 0;
}

}  // namespace

TEST_CASE("each elementwise op agrees, in every dtype it declares, with wide single elements") {
  constexpr int64_t kCount = 83;
  struct Expectation {
    const OpDef* def;
    Tensors operands;
    Tensor result;
  };
  std::vector<Expectation> expectations;
  const auto expect = [&](const OpDef& def, DType dtype) {
    DType wide = kInteger.Contains(dtype) ? DType::kInt64 : dtype;
    if (kInexact.Contains(dtype))
      wide = kComplex.Contains(dtype) ? DType::kComplex128 : DType::kFloat64;
    const Tensors operands = OperandsFor(def, dtype, kCount);
    Tensors results;
    for (int64_t i = 0; i < kCount; ++i) {
      Tensors elements;
      for (const Tensor& operand : operands) {
        elements.push_back(
            Converted(Element(operand, i), operand.dtype() == dtype ? wide : operand.dtype()));
      }
      results.push_back(RunWithCounterpart(def, elements));
    }
    expectations.push_back({&def, operands, Run("Pack", results)});
  };
  ForEachVectorTarget([&] {
    // The first target has no vector instructions.
    if (expectations.empty()) {
      for (const OpDef* def : AllOps()) {
        if (cpu::FindLoops(def->name) == nullptr) continue;
        for (const DType dtype : DTypesOf(*def).Members()) {
          if (dtype != DType::kString) expect(*def, dtype);
        }
      }
      REQUIRE(expectations.size() > 700);
    }
    for (const auto& [def, operands, wide_result] : expectations) {
      const Tensor got = RunWithCounterpart(*def, operands);
      INFO(fmt::format("{} of {}", def->name, operands.back()));
      CHECK(Difference(got, Converted(wide_result, got.dtype())) <= PrecisionOf(got.dtype()));
    }
  });
}

TEST_CASE("comparisons and bounds treat NaN and infinities alike on every target") {
  const Numbers edges = {NAN, -INFINITY, -1, -0.0, 0, 2, INFINITY};
  const std::pair<const char*, double (*)(double, double)> ops[] = {
      {"Less", [](double x, double y) -> double { return x < y; }},
      {"LessEqual", [](double x, double y) -> double { return x <= y; }},
      {"Greater", [](double x, double y) -> double { return x > y; }},
      {"GreaterEqual", [](double x, double y) -> double { return x >= y; }},
      {"Equal", [](double x, double y) -> double { return x == y; }},
      {"NotEqual", [](double x, double y) -> double { return x != y; }},
      {"Maximum", [](double x, double y) { return std::isnan(y) ? y : std::max(x, y); }},
      {"Minimum", [](double x, double y) { return std::isnan(y) ? y : std::min(x, y); }},
  };
  const DType dtype = GENERATE(DType::kFloat16, DType::kFloat32, DType::kFloat64);
  ForEachVectorTarget([&] {
    for (const auto& [op, reference] : ops) {
      Numbers want;
      for (const double x : edges) {
        for (const double y : edges) want.push_back(reference(x, y));
      }
      INFO(op);
      CHECK(Difference(Run(op, {Make({7, 1}, edges, dtype), Vector(edges, dtype)}),
                       Make({7, 7}, want)) == 0);
    }
  });
}

TEST_CASE("broadcasting on several threads equals one thread on spread-out operands") {
  std::mt19937_64 engine(7);
  constexpr DType kDTypes[] = {DType::kFloat32, DType::kFloat64, DType::kFloat16,   DType::kInt8,
                               DType::kUInt32,  DType::kInt64,   DType::kComplex128};
  ForEachVectorTarget([&] {
    for (int round = 0; round < 105; ++round) {
      const Shape whole = RandomShape(engine, round % 5 == 0 ? 600000 : 12000);
      const DType dtype = kDTypes[round % std::size(kDTypes)];
      const auto operand = [&](DType type, double high) {
        // Starting at the second element leaves the data unaligned.
        const Shape shape = PartOf(whole, engine);
        const Tensor padded = Random({shape.NumElements() + 1}, engine(), DType::kInt32, 0, high);
        return Converted(padded, type).View(type, shape, SizeOf(type));
      };
      const Tensors all = {operand(DType::kBool, 2), operand(dtype, 100), operand(dtype, 100)};
      for (const auto& [op, first] : {std::pair{"SelectV2", 0}, {"Sub", 1}, {"NotEqual", 1}}) {
        const Tensors inputs(all.begin() + first, all.end());
        INFO(fmt::format("{} of {}, {}, {}", op, all[0], all[1], all[2]));
        const UsingThreads several(3);
        const Tensor got = Run(op, inputs);
        const UsingThreads one(1);
        Tensors spread;
        for (const Tensor& input : inputs) spread.push_back(BroadcastLike(input, got));
        CHECK(SameBytes(got, Run(op, spread)));
      }
    }
  });
}

TEST_CASE("a result may be written over any operand that is donated") {
  const int64_t rows = GENERATE(1, 5, 40000);
  const auto run_over = [](const char* op, const Tensors& inputs, int donor) {
    Tensors copies;
    for (const Tensor& input : inputs) copies.push_back(input.Clone());
    const Tensor result =
        Execute(EmptyFrame(), Context::Default(), *Prepare(op), copies, 1U << donor)[0];
    CHECK(result.raw() == copies[donor].raw());
    return result;
  };
  const Tensor a = Random({rows, 7}, 1);
  const Tensor b = Random({rows, 7}, 2);
  const Tensor row = Random({7}, 3);
  CHECK(SameBytes(run_over("Sub", {row, a}, 1), row - a));
  for (int donor = 0; donor < 4; ++donor) {
    CHECK(SameBytes(run_over("AddN", {a, b, b, a}, donor), a + b + b + a));
  }
}

TEST_CASE("vector conversions equal those of single elements") {
  Numbers numbers = NumberLine(DType::kFloat32);
  numbers.insert(numbers.end(),
                 {1 + 0x1p-8, 1 + 0x3p-8, 1 + 0x1p-11, 1 + 0x3p-11, 65519, 65520, 0x1p31});
  const DType other =
      GENERATE(DType::kFloat16, DType::kBFloat16, DType::kInt32, DType::kUInt8, DType::kBool);
  ForEachVectorTarget([&] {
    Tensor from = Vector(numbers, DType::kFloat32);
    for (const DType to : {other, DType::kFloat32}) {
      const Tensor want = Tensor::Allocate(to, from.shape());
      for (int64_t i = 0; i < from.size(); ++i) {
        cpu::Convert(from.dtype(), Element(from, i).raw(), to, Element(want, i).raw(), 1);
      }
      const Tensor got = Cast(from, to);
      INFO(fmt::format("{} to {}", from, to));
      // The first element is a NaN, whose payload may differ.
      const auto rest = [&](const Tensor& all) {
        return all.View(to, {all.size() - 1}, SizeOf(to));
      };
      CHECK(Difference(Element(got, 0), Element(want, 0)) == 0);
      CHECK(SameBytes(rest(got), rest(want)));
      from = got;
    }
  });
}

TEST_CASE("integer edge cases wrap or fail, and never trap") {
  const Tensor lowest = Int(INT32_MIN);
  for (const char* op : {"Div", "FloorDiv", "TruncateDiv"}) {
    CHECK(Value(Run(op, {lowest, Int(-1)})) == INT32_MIN);
  }
  for (const char* op : {"Mod", "FloorMod", "TruncateMod"}) {
    CHECK(Value(Run(op, {lowest, Int(-1)})) == 0);
  }
  CHECK(Value(Run("Abs", {lowest})) == INT32_MIN);
  CHECK(Value(Run("AddV2", {Make(200, DType::kUInt8), Make(100, DType::kUInt8)})) == 44);
  CHECK(Values(Run("LeftShift", {Make(1, DType::kInt8), Vector({-1, 100}, DType::kInt8)})) ==
        Numbers{1, -128});
  CHECK(Value(Run("Less", {Make(1, DType::kUInt64), Make(1e19, DType::kUInt64)})) == 1);

  const UsingThreads several(3);
  const Tensor divisors = Random({200000}, 1, DType::kInt32, 1, 9);
  divisors.elements<int32_t>().back() = 0;
  CHECK_THROWS_WITH(Run("FloorDiv", {Int(1), divisors}), "FloorDiv: integer division by zero");
}

TEST_CASE("special functions finish for extreme arguments") {
  const auto zeta = [](double x, double q) {
    return Value(Run("Zeta", {Make(x, DType::kFloat64), Make(q, DType::kFloat64)}));
  };
  // The sum of 1 / (k + 1/2)^2 over all integers k is pi^2.
  CHECK(zeta(2, -1e15 + 0.5) == Approx(std::numbers::pi * std::numbers::pi));
  CHECK(zeta(3, -64.25) == Approx(zeta(3, -63.25) + std::pow(-64.25, -3)).epsilon(1e-12));
  const Numbers extremes = {NAN,    -INFINITY, -1e300, -1e15 + 0.5, -1,      0,
                            1e-300, 1,         3,      1e300,       INFINITY};
  const Tensor a = Make({11, 1}, extremes, DType::kFloat64);
  const Tensor b = Vector(extremes, DType::kFloat64);
  for (const char* op : {"Zeta", "Polygamma", "Igamma", "Igammac", "IgammaGradA"}) {
    CHECK(std::isnan(Values(Run(op, {a, b}))[8]));
  }
}

}  // namespace capstan::testing
