// tests/distributed/jobs.py starts these.

#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "cpu/threads/parallel.h"
#include "distributed/job.h"
#include "runtime/call.h"
#include "support/catch.h"

namespace capstan::testing {

namespace {

using distributed::Size;

void Barrier() { Call<"CapstanBarrier">({}); }

}  // namespace

TEST_CASE("joining leaves the fault handlers alone, and shares the cores", "[.joining]") {
  const auto handler = [](int signal) {
    struct sigaction action = {};
    sigaction(signal, nullptr, &action);
    return action.sa_handler;
  };
  std::signal(SIGSEGV, SIG_DFL);
  const auto before = handler(SIGABRT);
  // MPI starts on a thread that is gone by the time it finishes.
  std::thread(Size).join();
  CHECK(handler(SIGSEGV) == SIG_DFL);
  CHECK(handler(SIGABRT) == before);
  CHECK(cpu::ThreadCount() <=
        std::max<int>(1, static_cast<int>(std::thread::hardware_concurrency()) / Size()));
}

TEST_CASE("a forked child cannot take its parent's turn", "[.ranks]") {
  Barrier();
  const pid_t child = fork();
  if (child == 0) {
    try {
      Barrier();
    } catch (const Error& error) {
      if (std::string_view(error.what()).find("forked child") != std::string_view::npos) _exit(0);
    }
    _exit(1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  CHECK(status == 0);
  Barrier();
}

}  // namespace capstan::testing
