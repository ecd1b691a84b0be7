// Every rank runs these. Those tagged [ranks] need mpirun, and the others hold for one rank too.

#include <cmath>
#include <thread>

#include "capstan/distributed.h"
#include "cpu/threads/parallel.h"
#include "distributed/job.h"
#include "runtime/call.h"
#include "support/catch.h"
#include "support/programs.h"
#include "support/tensors.h"

namespace capstan::testing {
namespace {

using distributed::Rank;
using distributed::Size;

Tensor AllReduce(const Tensor& x, const char* combination = "sum") {
  return Call<"CapstanAllReduce">({x}, {{"combination", combination}});
}
Tensor BroadcastFrom(int root, const Tensor& x) {
  return Call<"CapstanBroadcast">({x}, {{"root", root}});
}
Tensor AllGather(const Tensor& x) { return Call<"CapstanAllGather">({x}); }

Tensor SeededPart(int rank, const Shape& shape, DType dtype) {
  return Cast(Random(shape, rank + 1, DType::kFloat64, 0, 30), dtype);
}

Tensor AllParts(const Shape& shape, DType dtype) {
  Tensors parts;
  for (int rank = 0; rank < Size(); ++rank) parts.push_back(SeededPart(rank, shape, dtype));
  return Call<"Pack">(parts);
}

// Compares the gradient on each rank with the slope of the sum of all ranks' results.
void CheckGradient(const Unary& f, const Tensor& x) {
  const Unary gradient = Derivative(f);
  const Tensor eager = gradient(x);
  const Program program = [&](const Tensors& in) { return Tensors{gradient(in[0])}; };
  CHECK(Difference(Traced(program, {{DType::kFloat64}})({x})[0], eager) < 1e-12);
  CHECK(Difference(Derivative(TracedUnary(f))(x), eager) < 1e-12);

  constexpr double kStep = 1e-6;
  for (int moved = 0; moved < Size(); ++moved) {
    const Tensor direction = Random(x.shape(), 9, DType::kFloat64) * (Rank() == moved ? 1 : 0);
    const auto total = [&](double step) {
      return Value(AllReduce(SumAll(f(x + direction * step))));
    };
    CHECK(Value(AllReduce(SumAll(eager * direction))) ==
          Approx((total(kStep) - total(-kStep)) / (2 * kStep)).margin(1e-6));
  }
}

}  // namespace

TEST_CASE("ranks that differentiate different calls disagree, and mix no gradients", "[.ranks]") {
  const Program crossed = [](const Tensors& in) {
    const Tensors sums = {AllReduce(in[0]), AllReduce(in[1])};
    return Tensors{sums[Rank() == 0 ? 0 : 1]};
  };
  CHECK_THROWS_WITH(GradientsOf(crossed, {Make(1), Make(2)}),
                    ContainsSubstring("for the gradient of collective call"));
}

TEST_CASE("all-reduce agrees with reducing the stacked parts, for every dtype", "[all]") {
  for (const DType dtype : kNumeric.Members()) {
    for (const Shape& shape : {Shape{}, Shape{0, 2}, Shape{3, 5000}}) {
      INFO(ToString(dtype) << ToString(shape));
      const Tensor own = SeededPart(Rank(), shape, dtype);
      const Tensors all = {AllParts(shape, dtype), Int(0)};
      const auto gap = [](const Tensor& got, const Tensor& want) {
        return Difference(Cast(got, DType::kFloat64), Cast(want, DType::kFloat64));
      };
      CHECK(gap(AllReduce(own), Call<"Sum">(all)) < 1e-6);
      if (kInexact.Contains(dtype)) CHECK(gap(AllReduce(own, "mean"), Call<"Mean">(all)) < 1e-6);
      if (kComplex.Contains(dtype)) continue;
      CHECK(gap(AllReduce(own, "min"), Call<"Min">(all)) == 0);
      CHECK(gap(AllReduce(own, "max"), Call<"Max">(all)) == 0);
    }
  }
  CHECK(std::isnan(Value(AllReduce(Make(Rank() == 0 ? NAN : 1), "max"))));
  const Tensor imaginary = Call<"Complex">({Make({2}, {0, 0}), Make({2}, {1, 2})});
  CHECK(Values(Call<"Imag">({AllReduce(imaginary)})) == Numbers{1.0 * Size(), 2.0 * Size()});
}

TEST_CASE("broadcast and all-gather move each rank's elements", "[all]") {
  const int last = Size() - 1;
  const Tensor own = SeededPart(Rank(), {2, 3}, DType::kInt16);
  CHECK(Difference(BroadcastFrom(last, own), SeededPart(last, {2, 3}, DType::kInt16)) == 0);
  CHECK(Difference(own, SeededPart(Rank(), {2, 3}, DType::kInt16)) == 0);
  CHECK(Difference(AllGather(SeededPart(Rank(), {}, DType::kUInt8)), AllParts({}, DType::kUInt8)) ==
        0);
  // Rank r has r rows.
  Numbers rows;
  for (int rank = 0; rank < Size(); ++rank) rows.insert(rows.end(), size_t{2} * rank, rank);
  const Tensor gathered = AllGather(Tensor::Zeros(DType::kFloat32, {Rank(), 2}) + Rank());
  CHECK(Difference(gathered, Make({std::ssize(rows) / 2, 2}, rows)) == 0);
}

TEST_CASE("collectives have first and second derivatives, eagerly and in traces", "[all]") {
  const auto check = [](const Shape& shape, const Unary& collective) {
    // Each rank's result is a different function of what it receives.
    const Unary f = [&](const Tensor& x) {
      return Call<"Sin">({collective(x * x) * (Rank() + 1)});
    };
    const Tensor x = Random(shape, Rank() + 1, DType::kFloat64);
    CheckGradient(f, x);
    CheckGradient(Derivative(f), x);
  };
  for (const char* combination : {"sum", "mean", "min", "max"}) {
    INFO(combination);
    check({2, 3}, [&](const Tensor& x) { return AllReduce(x, combination); });
  }
  check({3}, [](const Tensor& x) { return BroadcastFrom(Size() - 1, x); });
  check({Rank() + 1, 2}, AllGather);
  check({}, AllGather);
  CHECK(Value(Derivative([](const Tensor& x) { return AllReduce(x, "max"); })(Make(2))) == 1);
}

TEST_CASE("collectives run in a traced loop, and on any thread", "[all]") {
  const Program doubled = Traced([](const Tensors& in) {
    Call<"CapstanBarrier">({});
    return Tensors{Repeat(in[0], in[1], [](const Tensor& x) { return AllReduce(x); })};
  });
  double result = 0;
  std::thread([&] { result = Value(doubled({Int(3), Make(1)})[0]); }).join();
  CHECK(result == std::pow(Size(), 3));
}

TEST_CASE("arguments that no rank may pass are named", "[all]") {
  CHECK_THROWS_WITH(AllReduce(Int(1), "mean"), ContainsSubstring("got int32[]"));
  CHECK_THROWS_WITH(AllGather(Tensor::OfString("a")), ContainsSubstring("not string"));
  CHECK_THROWS_WITH(BroadcastFrom(Size(), Make(1)), ContainsSubstring("the root must be a rank"));
  TF_Status* status = TF_NewStatus();
  CHECK(Capstan_ShardIndices(-1, 0, status) == nullptr);
  CHECK_THAT(TF_Message(status), ContainsSubstring("got -1"));
  TF_DeleteStatus(status);
}

TEST_CASE("ranks that disagree all get the error, and can go on", "[.ranks]") {
  REQUIRE(Size() > 1);
  const bool first = Rank() == 0;
  const auto says = [](const std::string& zero, const std::string& one) {
    return ContainsSubstring("rank 0 is at " + zero + ", but rank 1 is at " + one);
  };
  CHECK_THROWS_WITH(AllReduce(Random(first ? Shape{2, 3} : Shape{3, 2}, 1)),
                    says("AllReduce (sum) of float32[2,3]", "AllReduce (sum) of float32[3,2]"));
  CHECK_THROWS_WITH(AllGather(first ? Make(1) : Int(1)),
                    says("AllGather of float32[]", "AllGather of int32[]"));
  CHECK_THROWS_WITH(AllGather(Random({1, first ? 2 : 3}, 1)),
                    says("AllGather of float32[?,2]", "AllGather of float32[?,3]"));
  CHECK_THROWS_WITH(first ? Call<"CapstanBarrier">({}) : AllReduce(Make(1), "max"),
                    says("Barrier", "AllReduce (max)"));
  CHECK_THROWS_WITH(BroadcastFrom(first ? 0 : -1, Make(1)),
                    says("Broadcast from rank 0 of float32[]", "a call that fails (the root"));
  CHECK(Value(AllReduce(Make(1))) == Size());
}

// tests/distributed/jobs.py starts each of the rest as a job of its own.

TEST_CASE("a rank that has ended is an error to the others", "[.ending]") {
  if (Rank() == 1) return;
  for (int i = 0; i < 2; ++i) {
    CHECK_THROWS_WITH(AllReduce(Make(1)), ContainsSubstring("rank 1 is at the end of its program"));
  }
}

TEST_CASE("one rank fails while another is busy", "[.failing]") {
  if (Rank() == 1) std::exit(3);
  std::this_thread::sleep_for(std::chrono::hours(1));
}

}  // namespace capstan::testing
