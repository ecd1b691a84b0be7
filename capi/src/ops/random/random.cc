#include <algorithm>
#include <cmath>

#include "ops/op_family.h"
#include "ops/random/sources.h"

// The distributions that have no parameters, or only bounds, and shuffles and choices.

namespace capstan {
namespace {

using cpu::Philox;
using FillFn = void (*)(const Philox&, DType, void*, int64_t);

OpBuilder AddFilled(OpTable& ops, const std::string& signature, Source source, FillFn fill) {
  return ops.Add(signature)
      .Shape([source](ShapeContext& c) {
        source.check(c, 1);
        c.SetShape(0, c.ShapeFrom(source.shape_input));
      })
      .Kernel([source, fill](KernelContext& c) {
        const Tensor& out = c.Allocate(0);
        fill(source.open(c, 1, out.size() * kBlocksPerNumber), out.dtype(), out.raw(), out.size());
      })
      .NotDifferentiable();
}

void FillAnyIntegers(const Philox& stream, DType dtype, void* out, int64_t count) {
  cpu::FillIntegers(stream, dtype, 0, 0, out, count);
}

// The last two inputs are the bounds.
OpBuilder AddIntegers(OpTable& ops, std::string_view signature, Source source) {
  return ops.Add(signature)
      .Shape([source](ShapeContext& c) {
        source.check(c, 1);
        c.WithRank(c.num_inputs() - 2, 0);
        c.WithRank(c.num_inputs() - 1, 0);
        c.SetShape(0, c.ShapeFrom(source.shape_input));
      })
      .Kernel([source](KernelContext& c) {
        const Tensor& out = c.Allocate(0);
        if (out.size() == 0) return;
        const int64_t low = c.input(c.num_inputs() - 2).ToInt();
        const int64_t high = c.input(c.num_inputs() - 1).ToInt();
        Check(low < high, "minval must be less than maxval, got {} and {}", low, high);
        cpu::FillIntegers(source.open(c, 1, out.size() * kBlocksPerNumber), out.dtype(), low,
                          static_cast<uint64_t>(high) - static_cast<uint64_t>(low), out.raw(),
                          out.size());
      })
      .NotDifferentiable();
}

void Shuffle(KernelContext& c, Source source) {
  const Tensor& value = c.input(0);
  if (value.size() <= 1 || value.dim(0) <= 1) {
    c.SetOutput(0, value);
    return;
  }
  const int64_t rows = value.dim(0);
  Check(rows <= UINT32_MAX, "cannot shuffle more than 2^32 rows, got {}", value);
  const Tensor draws = Tensor::Allocate(DType::kUInt32, {rows - 1});
  cpu::FillIntegers(source.open(c, 1, (rows + 2) / 4), DType::kUInt32, 0, 0, draws.raw(), rows - 1);
  const Tensor order = Tensor::Allocate(DType::kUInt32, {rows});
  auto* from = order.data<uint32_t>();
  for (int64_t i = 0; i < rows; ++i) from[i] = static_cast<uint32_t>(i);
  for (int64_t i = 0; i + 1 < rows; ++i) {
    std::swap(from[i], from[i + draws.data<uint32_t>()[i] % (rows - i)]);
  }
  const Tensor& out = c.Allocate(0);
  const int64_t width = value.size() / rows;
  const size_t bytes = width * SizeOf(value.dtype());
  cpu::ParallelFor(rows, width + 8, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      CopyElements(value.dtype(), value.data<char>() + from[i] * bytes,
                   out.data<char>() + i * bytes, width);
    }
  });
}

OpBuilder AddShuffle(OpTable& ops, std::string_view signature, Source source) {
  return ops.Add(signature)
      .Shape([source](ShapeContext& c) {
        source.check(c, 1);
        SameAsInput(c);
      })
      .Kernel([source](KernelContext& c) { Shuffle(c, source); })
      .LacksGradient();
}

// Running sums of the classes' weights. A logit that is not finite has none.
void CumulativeWeights(std::span<const double> logits, std::vector<double>& sums) {
  double largest = -HUGE_VAL;
  for (const double logit : logits) {
    if (std::isfinite(logit)) largest = std::max(largest, logit);
  }
  double total = 0;
  sums.clear();
  for (const double logit : logits) {
    if (std::isfinite(logit)) total += std::exp(logit - largest);
    sums.push_back(total);
  }
}

void Multinomial(KernelContext& c, Source source) {
  const Tensor logits = Converted(c.input(0), DType::kFloat64);
  const Tensor classes = Tensor::Allocate(DType::kInt64, c.output_shape(0));
  const int64_t rows = classes.size() > 0 ? logits.dim(0) : 0;
  const int64_t width = logits.dim(1);
  const int64_t samples = classes.dim(1);
  const Tensor draws = Tensor::Allocate(DType::kFloat64, classes.shape());
  cpu::FillUniform(source.open(c, 2, rows * ((samples + 3) / 4 * 8) * kBlocksPerNumber),
                   DType::kFloat64, draws.raw(), draws.size());
  cpu::ParallelFor(rows, 20 * (width + samples), [&](int64_t begin, int64_t end) {
    std::vector<double> sums;
    for (int64_t row = begin; row < end; ++row) {
      CumulativeWeights(logits.elements<double>().subspan(row * width, width), sums);
      Check(sums.back() > 0, "row {} of logits has no finite element", row);
      for (int64_t i = row * samples; i < (row + 1) * samples; ++i) {
        const double place = draws.data<double>()[i] * sums.back();
        classes.data<int64_t>()[i] = std::ranges::upper_bound(sums, place) - sums.begin();
      }
    }
  });
  c.SetOutput(0, Converted(classes, c.output_dtype(0)));
}

OpBuilder AddMultinomial(OpTable& ops, std::string_view signature, Source source) {
  return ops.Add(signature)
      .Shape([source](ShapeContext& c) {
        source.check(c, 2);
        const Shape logits = c.WithRank(0, 2);
        Check(logits[1] != 0, "logits must have at least one class, got {}", c.input(0));
        c.WithRank(1, 0);
        const std::optional<int64_t> samples = c.KnownInt(1);
        Check(samples.value_or(0) >= 0, "num_samples is negative: {}", samples.value_or(0));
        c.SetShape(0, {logits[0], samples.value_or(kUnknownDim)});
      })
      .Kernel([source](KernelContext& c) { Multinomial(c, source); })
      .NotDifferentiable();
}

void KeyAndCounter(KernelContext& c) {
  const Philox stream = kSeedInput.open(c, 0, 0);
  *c.Allocate(0).data<uint64_t>() = stream.key;
  auto* counter = c.Allocate(1).data<uint64_t>();
  counter[0] = stream.low;
  counter[1] = stream.high;
  if (c.num_outputs() == 3) *c.Allocate(2).data<int32_t>() = kPhiloxAlgorithm;
}

void SkipShape(ShapeContext& c) {
  kGenerator.check(c, 1);
  c.WithRank(2, 0);
  if (c.num_outputs() == 1) c.SetShape(0, {3});
}

void Skip(KernelContext& c) {
  const Philox before = kGenerator.open(c, 1, *c.input(2).data<uint64_t>() * kBlocksPerNumber);
  const uint64_t state[] = {before.low, before.high, before.key};
  if (c.num_outputs() == 1) c.SetOutput(0, Tensor::Copy(DType::kInt64, {3}, state));
}

}  // namespace

CAPSTAN_OP_FAMILY(Random) {
  struct Distribution {
    std::string stateful;
    std::string stateless;
    std::string of_generator;
    FillFn fill;
  };
  const Distribution distributions[] = {
      {"RandomUniform", "StatelessRandomUniform", "StatefulUniform", cpu::FillUniform},
      {"RandomStandardNormal", "StatelessRandomNormal", "StatefulStandardNormalV2",
       cpu::FillNormal},
      {"TruncatedNormal", "StatelessTruncatedNormal", "StatefulTruncatedNormal",
       cpu::FillTruncatedNormal}};
  for (const auto& [stateful, stateless, of_generator, fill] : distributions) {
    AddFilled(ops,
              stateful +
                  "(shape: T) -> (output: dtype)"
                  " [seed: int = 0, seed2: int = 0, dtype: floating, T: index]",
              kSeedAttrs, fill)
        .Stateful();
    AddFilled(ops,
              stateless +
                  "(shape: T, seed: Tseed) -> (output: dtype)"
                  " [dtype: floating = float32, T: index = int32, Tseed: index = int64]",
              kSeedInput, fill);
    AddFilled(ops,
              stateless +
                  "V2(shape: Tshape, key: uint64, counter: uint64, alg: int32) -> (output: dtype)"
                  " [dtype: floating = float32, Tshape: index = int32]",
              kKeyAndCounter, fill);
    AddFilled(ops,
              of_generator +
                  "(resource: resource, algorithm: int64, shape: shape_dtype) -> (output: dtype)"
                  " [dtype: floating = float32, shape_dtype: index = int64]",
              kGenerator, fill)
        .Stateful();
  }

  const std::string any_integer = " -> (output: dtype) [dtype: index|uint32|uint64 = ";
  AddFilled(ops,
            "StatelessRandomUniformFullInt(shape: T, seed: Tseed)" + any_integer +
                "uint64, T: index = int32, Tseed: index = int64]",
            kSeedInput, FillAnyIntegers);
  AddFilled(
      ops,
      "StatelessRandomUniformFullIntV2(shape: Tshape, key: uint64, counter: uint64, alg: int32)" +
          any_integer + "uint64, Tshape: index = int32]",
      kKeyAndCounter, FillAnyIntegers);
  AddFilled(ops,
            "StatefulUniformFullInt(resource: resource, algorithm: int64, shape: shape_dtype)" +
                any_integer + "uint64, shape_dtype: index = int64]",
            kGenerator, FillAnyIntegers)
      .Stateful();
  AddFilled(ops,
            "NonDeterministicInts(shape: shape_dtype)" + any_integer +
                "int64, shape_dtype: index = int64]",
            kEntropy, FillAnyIntegers)
      .Stateful();

  AddIntegers(ops,
              "RandomUniformInt(shape: T, minval: Tout, maxval: Tout) -> (output: Tout)"
              " [seed: int = 0, seed2: int = 0, Tout: index, T: index]",
              kSeedAttrs)
      .Stateful();
  AddIntegers(ops,
              "StatelessRandomUniformInt(shape: T, seed: Tseed, minval: dtype, maxval: dtype)"
              " -> (output: dtype) [dtype: index, T: index, Tseed: index = int64]",
              kSeedInput);
  AddIntegers(ops,
              "StatelessRandomUniformIntV2(shape: Tshape, key: uint64, counter: uint64, alg: int32,"
              " minval: dtype, maxval: dtype) -> (output: dtype)"
              " [dtype: index, Tshape: index = int32]",
              kKeyAndCounter);
  AddIntegers(ops,
              "StatefulUniformInt(resource: resource, algorithm: int64, shape: shape_dtype,"
              " minval: dtype, maxval: dtype) -> (output: dtype)"
              " [dtype: index = int64, shape_dtype: index = int64]",
              kGenerator)
      .Stateful();

  AddShuffle(ops, "RandomShuffle(value: T) -> (output: T) [seed: int = 0, seed2: int = 0, T: type]",
             kSeedAttrs)
      .Stateful();
  AddShuffle(ops,
             "StatelessShuffle(value: T, key: uint64, counter: uint64, alg: int32) -> (output: T)"
             " [T: type]",
             kKeyAndCounter);

  AddMultinomial(ops,
                 "Multinomial(logits: T, num_samples: int32) -> (output: output_dtype)"
                 " [seed: int = 0, seed2: int = 0, T: real, output_dtype: index = int64]",
                 kSeedAttrs)
      .Stateful();
  AddMultinomial(ops,
                 "StatelessMultinomial(logits: T, num_samples: int32, seed: Tseed)"
                 " -> (output: output_dtype)"
                 " [T: real, Tseed: index = int64, output_dtype: index = int64]",
                 kSeedInput);

  for (const std::string head :
       {"StatelessRandomGetKeyCounter(seed: Tseed) -> (key: uint64, counter: uint64)",
        "StatelessRandomGetKeyCounterAlg(seed: Tseed) -> (key: uint64, counter: uint64, alg: "
        "int32)"}) {
    ops.Add(head + " [Tseed: index = int64]")
        .Shape([](ShapeContext& c) {
          kSeedInput.check(c, 0);
          ScalarOutputs(c);
          c.SetShape(0, {1});
          c.SetShape(1, {2});
        })
        .Kernel(KeyAndCounter)
        .NotDifferentiable();
  }

  ops.Add("RngReadAndSkip(resource: resource, alg: int32, delta: uint64) -> (value: int64)")
      .Shape(SkipShape)
      .Kernel(Skip)
      .Stateful()
      .NotDifferentiable();
  ops.Add("RngSkip(resource: resource, algorithm: int64, delta: int64) -> ()")
      .Shape(SkipShape)
      .Kernel(Skip)
      .Stateful()
      .NotDifferentiable();

  ops.Add("StatelessRandomGetAlg() -> (alg: int32)")
      .Shape(ScalarOutputs)
      .Kernel([](KernelContext& c) { c.SetOutput(0, Tensor::Of<int32_t>(kPhiloxAlgorithm)); })
      .Stateful()
      .NotDifferentiable();
}

}  // namespace capstan
