// Matrix products, and the limits of the machine that they are held against. A limit's row takes as
// long as its products would at that limit, so the ratio of the two is the share that they reach.
//   peak_fma:       the multiply-adds of product_large and product_prepared, in registers alone
//   peak_bandwidth: reading as many bytes as product_row and product_row_transposed do

#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <numeric>
#include <thread>

#include "capstan/runtime.h"
#include "eager.h"
#include "measure.h"

namespace bench {
namespace {

constexpr int64_t kSide = 1024;
// 256 MiB, which outgrows the caches.
constexpr int64_t kLargeSide = 8192;
// Threads take tens of microseconds to start, so a limit is timed over several products' work.
constexpr int kRepeats = 4;

// Three for each cycle of latency, and few enough for 16 registers.
constexpr int kSums = 12;
constexpr int kStreams = 8;
constexpr int64_t kLineFloats = 16;

template <int kLanes>
struct Loops {
  // GCC drops the attribute from an alias whose size depends on a template's parameter.
  typedef float Vector __attribute__((vector_size(kLanes * sizeof(float))));  // NOLINT

  [[gnu::always_inline]] static float MultiplyAdd(int64_t count, float factor) {
    Vector sums[kSums];
    for (int i = 0; i < kSums; ++i) sums[i] = Vector{} + factor * static_cast<float>(i);
    const Vector factors = Vector{} + factor;
    for (count /= int64_t{kSums} * kLanes; count > 0; --count) {
#pragma GCC unroll 12
      for (Vector& sum : sums) sum = sum * factors + factors;
    }
    Vector total = {};
#pragma GCC unroll 12
    for (const Vector& sum : sums) total += sum;
    return Fold(total);
  }

  // Several streams at once keep more requests under way.
  [[gnu::always_inline]] static float Read(const float* data, int64_t count) {
    Vector sums[kStreams] = {};
    const int64_t length = count / kStreams / kLineFloats * kLineFloats;
    for (int64_t at = 0; at < length; at += kLanes) {
#pragma GCC unroll 8
      for (int i = 0; i < kStreams; ++i) {
        Vector part;
        std::memcpy(&part, data + i * length + at, sizeof(part));
        sums[i] += part;
      }
    }
    Vector total = {};
#pragma GCC unroll 8
    for (const Vector& sum : sums) total += sum;
    return Fold(total);
  }

  [[gnu::always_inline]] static float Fold(const Vector& vector) {
    float lanes[kLanes];
    std::memcpy(lanes, &vector, sizeof(lanes));
    return std::accumulate(lanes, lanes + kLanes, 0.F);
  }
};

// Without `data` it multiplies, and with them it reads.
template <int kLanes>
[[gnu::always_inline]] inline float Work(const float* data, int64_t count) {
  static volatile const float factor = 0.5F;
  return data == nullptr ? Loops<kLanes>::MultiplyAdd(count, factor)
                         : Loops<kLanes>::Read(data, count);
}

#ifdef __x86_64__
[[gnu::target("avx512f")]] float WorkWithAvx512(const float* data, int64_t count) {
  return Work<16>(data, count);
}

[[gnu::target("avx2,fma")]] float WorkWithAvx2(const float* data, int64_t count) {
  return Work<8>(data, count);
}
#endif

float WorkWithWidest(const float* data, int64_t count) {
#ifdef __x86_64__
  const char* const disables = std::getenv("CAPSTAN_DISABLE_AVX512");
  if (__builtin_cpu_supports("avx512f") && (disables == nullptr || std::strcmp(disables, "1") != 0))
    return WorkWithAvx512(data, count);
  if (__builtin_cpu_supports("avx2")) return WorkWithAvx2(data, count);
#endif
  return Work<4>(data, count);
}

// Nanoseconds for `count` multiply-adds, or for reading `count` floats, shared among the threads.
double LimitFor(const float* data, int64_t count, int threads) {
  const int64_t share = count / threads / kLineFloats * kLineFloats;
  const auto work = [=](int thread) {
    for (int i = 0; i < kRepeats; ++i) {
      [[maybe_unused]] const volatile float result =
          WorkWithWidest(data == nullptr ? nullptr : data + thread * share, share);
    }
  };
  const Step step = [&] {
    std::vector<std::thread> others;
    for (int thread = 1; thread < threads; ++thread) others.emplace_back(work, thread);
    work(0);
    for (std::thread& other : others) other.join();
  };
  return Nanoseconds(step) / kRepeats;
}

Handle LargeMatrix(Eager& e) {
  return e.Generate<float>(TF_FLOAT, {kLargeSide, kLargeSide}, [] { return 0.25F; });
}

// The value of a variable, which is what the library may prepare.
Handle AsWeight(Eager& e, const Handle& value) {
  const SetAttrs dtype = [](TFE_Op* op) { TFE_OpSetAttrType(op, "dtype", TF_FLOAT); };
  const Handle variable = Own(e.Execute("VarHandleOp", {}, [&](TFE_Op* op) {
    dtype(op);
    TFE_OpSetAttrShape(op, "shape", nullptr, -1, e.status);
  }));
  e.Execute("AssignVariableOp", {variable, Own(e.Execute("Neg", {value}))});
  return Own(e.Execute("ReadVariableOp", {variable}, dtype));
}

std::vector<Row> Products(Eager& e) {
  const auto multiply = [&e](const Handle& a, const Handle& b, bool transposes = false) -> Step {
    return [=, &e] {
      TFE_DeleteTensorHandle(e.Execute("MatMul", {a, b}, [=](TFE_Op* op) {
        TFE_OpSetAttrBool(op, "transpose_b", transposes ? 1 : 0);
      }));
    };
  };
  const auto square = [&e] { return e.Floats({kSide, kSide}); };
  const auto row = [&e] { return e.Floats({1, kLargeSide}); };
  return {{"product_large", [=] { return multiply(square(), square()); }},
          {"product_prepared", [=, &e] { return multiply(square(), AsWeight(e, square())); }},
          {"product_row", [=, &e] { return multiply(row(), LargeMatrix(e)); }},
          {"product_row_transposed", [=, &e] { return multiply(row(), LargeMatrix(e), true); }}};
}

void Measure(const Options& options) {
  Eager eager(options.threads);
  Capstan_SetThreadCount(options.threads, eager.status);
  if (options.Wants("peak_fma"))
    Report("peak_fma", LimitFor(nullptr, kSide * kSide * kSide, options.threads));
  Run(options, Products(eager));
  if (options.Wants("peak_bandwidth")) {
    // In the same kind of memory as the products' matrix.
    TF_Tensor* const matrix = TFE_TensorHandleResolve(LargeMatrix(eager).get(), eager.status);
    eager.Check();
    Report("peak_bandwidth", LimitFor(static_cast<const float*>(TF_TensorData(matrix)),
                                      kLargeSide * kLargeSide, options.threads));
    TF_DeleteTensor(matrix);
  }
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) { bench::Measure(bench::Options(argc, argv)); }
