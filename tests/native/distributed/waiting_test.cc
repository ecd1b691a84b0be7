// tests/distributed/jobs.py starts each hidden test here as a job of its own.

#include <cmath>
#include <ctime>
#include <future>
#include <thread>

#include "distributed/job.h"
#include "distributed/timeout.h"
#include "runtime/call.h"
#include "support/catch.h"
#include "support/tensors.h"

namespace capstan::testing {
namespace {

using distributed::Exchange;
using distributed::Rank;
using distributed::SetTimeout;

std::string FailureOf(const std::function<void()>& call) {
  try {
    call();
  } catch (const Error& error) {
    return error.what();
  }
  return "";
}

void Barrier() { Call<"CapstanBarrier">({}); }

}  // namespace

TEST_CASE("a timeout must be positive") {
  const double before = distributed::Timeout();
  for (const double bad : {0.0, -1.0, std::nan("")}) {
    CHECK_THROWS_WITH(SetTimeout(bad), ContainsSubstring("a positive number of seconds"));
  }
  CHECK(distributed::Timeout() == before);
}

TEST_CASE("data that goes in several pieces arrives whole", "[.ranks]") {
  const auto part = [](int rank) { return Random({300'001 + rank}, rank + 1); };
  const Tensor whole = Call<"ConcatV2">({part(0), part(1), Int(0)});
  const Tensor own = whole * (Rank() + 1);
  const Exchange exchange([] { return "large calls"; });
  CHECK(Difference(exchange.Sum(own), whole + whole * 2) == 0);
  CHECK(Difference(exchange.Broadcast(own, 1), whole * 2) == 0);
  CHECK(Difference(exchange.Gather(part(Rank())), whole) == 0);
}

TEST_CASE("a rank that stops in the middle of a call is an error to the others", "[.stuck]") {
  const Tensor values = Tensor::Zeros(DType::kFloat32, {1 << 20});
  {
    const Exchange exchange([] { return "a long sum"; });
    if (Rank() == 1) std::this_thread::sleep_for(std::chrono::hours(1));
    SetTimeout(0.2);
    CHECK_THROWS_WITH(exchange.Sum(values),
                      ContainsSubstring("waited 0.2 s") && ContainsSubstring("a long sum"));
  }
  CHECK_THROWS_WITH(Barrier(), ContainsSubstring("the job has already failed"));
}

TEST_CASE("a rank that waits for another's part leaves its core free", "[.ranks]") {
  const Exchange exchange([] { return "a late sum"; });
  if (Rank() == 1) std::this_thread::sleep_for(std::chrono::milliseconds(500));
  const std::clock_t before = std::clock();
  exchange.Sum(Tensor::Zeros(DType::kFloat32, {1000}));
  CHECK(std::clock() - before < CLOCKS_PER_SEC / 5);
}

TEST_CASE("a rank that has ended lets another work on for longer than the timeout", "[.last]") {
  Barrier();
  SetTimeout(0.05);
  if (Rank() == 0) std::this_thread::sleep_for(std::chrono::milliseconds(500));
  CHECK(distributed::Size() == 2);
}

TEST_CASE("calls that overlap on two threads are an error on every rank", "[.ranks]") {
  // The second thread may be slow to begin, and then there is no overlap.
  std::string failure;
  for (int patience = 20; failure.empty() && patience < 10'000; patience *= 2) {
    std::future<std::string> second;
    {
      const Exchange first([] { return "the first call"; });
      second = std::async(std::launch::async, FailureOf, Barrier);
      second.wait_for(std::chrono::milliseconds(patience));
    }
    failure = second.get();
  }
  CHECK_THAT(failure, ContainsSubstring("two threads of one rank"));
  Barrier();
}

}  // namespace capstan::testing
