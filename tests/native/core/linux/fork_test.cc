#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <fstream>
#include <functional>

#include "core/parallel_probes.h"
#include "support/catch.h"
#include "support/targets.h"

// ThreadSanitizer forbids new threads after a fork, and the sanitizers need address space.
#ifndef CAPSTAN_SANITIZE

namespace capstan::testing {
namespace {

bool HoldsInAChild(const std::function<bool()>& condition) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    _exit(condition() ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  return status == 0;
}

int64_t StatusOf(const std::string& field) {
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word && word != field;) {
  }
  int64_t value = 0;
  status >> value;
  return value;
}

}  // namespace

TEST_CASE("a forked child starts workers of its own") {
  const UsingThreads threads(2);
  REQUIRE(GetsHelp());
  CHECK(HoldsInAChild(GetsHelp));
}

TEST_CASE("a parallel loop finishes with the threads that the system grants", "[memory]") {
  constexpr int kWanted = 200;
  const UsingThreads threads(kWanted);
  CHECK(HoldsInAChild([] {
    // This leaves no room for new stacks.
    const auto bytes = static_cast<rlim_t>(StatusOf("VmSize:") + 1024) * 1024;
    const rlimit limit = {bytes, bytes};
    return setrlimit(RLIMIT_AS, &limit) == 0 && CoversEachItemOnce(1000, kParallelThreshold) &&
           StatusOf("Threads:") < kWanted;
  }));
}

}  // namespace capstan::testing

#endif
