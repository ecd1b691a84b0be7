#include "distributed/joining.h"

#include <chrono>
#include <future>
#include <memory>

#include "core/error.h"
#include "distributed/timeout.h"
#include "platform/launch.h"
#include "platform/process.h"
#include "platform/threads.h"

namespace capstan::distributed {
namespace {

constexpr std::string_view kUseOwnLauncher =
    "Start the program with that MPI's own mpirun or with srun --mpi=pmix, or put the launcher's "
    "MPI on the library path";

[[noreturn]] void FailToJoin(Code code, std::string_view problem, std::string_view cure) {
  const Launch& launch = ThisLaunch();
  Fail(code,
       "{} started this process as rank {}{}, but {}. {}. For runs that are meant to be "
       "unrelated, set CAPSTAN_DISTRIBUTED=0",
       launch.launcher, launch.rank,
       launch.size == Launch::kUnknownSize ? "" : fmt::format(" of {}", launch.size), problem,
       cure);
}

void ConfigureMpi() {
  // The JVM and .NET take faults in normal running, and die if MPI's handlers report them as
  // crashes. Their other threads run on while MPI starts, so it is too late to put theirs back.
  SetEnvironmentDefault("OMPI_MCA_opal_signal", "");
  SetEnvironmentDefault("UCX_ERROR_SIGNALS", "");
  SetEnvironmentDefault("IPATH_NO_BACKTRACE", "1");
  // A yield hands a busy neighbour a whole time slice, so the transport sleeps instead.
  SetEnvironmentDefault("OMPI_MCA_mpi_yield_when_idle", "0");
  // For so few ranks Open MPI would leave all of a sum's adding to one of them. 1 is a ring.
  if (ThisLaunch().size == 2 || ThisLaunch().size == 3) {
    SetEnvironmentDefault("OMPI_MCA_coll_libnbc_iallreduce_algorithm", "1");
  }
  // Under a launcher that it does not know, Open MPI would start a daemon of its own.
  SetEnvironmentDefault("OMPI_MCA_ess_singleton_isolated", "1");
}

// Never destroyed: the process may exit while a thread is still in Start.
Transport& LoadTransport() {
  std::string reason;
  const std::optional<Mpi> mpi =
      Mpi::Load(ThisLaunch().suits_mpich ? Mpi::Family::kMpich : Mpi::Family::kOpenMpi, reason);
  if (!mpi) {
    FailToJoin(Code::kFailedPrecondition, "MPI cannot be loaded: " + reason,
               "Install Open MPI or MPICH (on Debian and Ubuntu: apt install openmpi-bin), or put "
               "its folder on the library path");
  }
  return *new Transport(*mpi);
}

// MPI's start cannot be interrupted, so it gets a thread that can be left behind.
const char* StartInTime(Transport& transport) {
  using Start = std::packaged_task<const char*()>;
  auto start = std::make_unique<Start>([&transport] {
    const SignalHandlersKept kept;
    return transport.Start();
  });
  std::future<const char*> outcome = start->get_future();
  const auto run = [](void* erased) -> void* {
    const std::unique_ptr<Start> owned(static_cast<Start*>(erased));
    (*owned)();
    return nullptr;
  };
  if (!StartThread(run, start.get())) return "the system has no thread to give";
  std::ignore = start.release();

  const auto begun = std::chrono::steady_clock::now();
  while (outcome.wait_for(std::chrono::milliseconds(50)) != std::future_status::ready) {
    const std::chrono::duration<double> waited = std::chrono::steady_clock::now() - begun;
    if (waited.count() > Timeout()) FailToWait(ThisLaunch().rank, "their first distributed call");
  }
  return outcome.get();
}

}  // namespace

Membership JoinLaunchedRanks() {
  const Launch& launch = ThisLaunch();
  if (launch.size == 1) return {};
  if (!launch.serves_mpi) {
    FailToJoin(Code::kFailedPrecondition, "gave MPI no way to find the others",
               "Use srun --mpi=pmix, or mpirun inside the allocation");
  }
  ConfigureMpi();
  Transport& transport = LoadTransport();
  Membership joined = {&transport};
  const char* reason = StartInTime(transport);
  if (reason == nullptr) reason = transport.Join(&joined.rank, &joined.size);
  if (transport.HasTimedOut()) FailToWait(launch.rank, "their first distributed call");
  if (reason != nullptr) {
    FailToJoin(Code::kUnavailable, fmt::format("{} could not start: {}", transport.Name(), reason),
               fmt::format("MPI prints its own reasons on the standard error stream. {}",
                           kUseOwnLauncher));
  }

  // An MPI that does not know the launcher makes each process a job of one.
  const bool is_one_of_many =
      launch.size != Launch::kUnknownSize || launch.local_size > 1 || launch.rank > 0;
  if (joined.size == 1 && is_one_of_many) {
    if (transport.OwnsMpi()) transport.Finish();
    FailToJoin(Code::kFailedPrecondition,
               fmt::format("{} finds no other rank there", transport.Name()), kUseOwnLauncher);
  }
  return joined;
}

void FailToWait(int rank, std::string_view place) {
  Fail(Code::kDeadlineExceeded,
       "rank {} waited {} s for the other ranks to get through {}: one of them is stuck, or never "
       "makes the call. If it only needs longer, raise the timeout, as with "
       "CAPSTAN_DISTRIBUTED_TIMEOUT",
       rank, Timeout().load(), place);
}

}  // namespace capstan::distributed
