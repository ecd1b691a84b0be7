#include "platform/launch.h"

#include <algorithm>
#include <charconv>
#include <sstream>
#include <string>

#include "platform/process.h"

namespace capstan {
namespace {

bool IsSet(const char* variable) { return EnvironmentVariable(variable).has_value(); }

// 0 if the text does not begin with a number.
int NumberAt(std::string_view text) {
  int number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number);
  return std::max(number, 0);
}

int NumberIn(const char* variable) { return NumberAt(EnvironmentVariable(variable).value_or("")); }

// A launcher that does not say whether it binds is taken to, since that never costs a rank cores.
Launch From(const char* launcher, const char* rank, const char* size, int local_size = 1) {
  return {.launcher = launcher,
          .rank = NumberIn(rank),
          .size = size != nullptr ? std::max(NumberIn(size), 1) : Launch::kUnknownSize,
          .local_size = std::max(local_size, 1),
          .bound = true};
}

// Slurm writes 2, 2, 2 and 1 tasks on four nodes as "2(x3),1".
int SlurmTasksHere() {
  std::istringstream runs(EnvironmentVariable("SLURM_STEP_TASKS_PER_NODE").value_or(""));
  int node = NumberIn("SLURM_NODEID");
  for (std::string run; std::getline(runs, run, ',');) {
    const size_t times = run.find('x');
    node -= times == std::string::npos ? 1 : NumberAt(run.substr(times + 1));
    if (node < 0) return NumberAt(run);
  }
  return 1;
}

// Any launcher may run inside a step of Slurm's, and pass its variables on, so Slurm comes late.
Launch FindLauncher() {
  if (IsSet("OMPI_COMM_WORLD_RANK") || IsSet("OMPI_COMM_WORLD_SIZE")) {
    Launch launch = From("Open MPI's mpirun", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE",
                         NumberIn("OMPI_COMM_WORLD_LOCAL_SIZE"));
    // Version 5, which PRTE launches, does not say.
    launch.bound = NumberIn("OMPI_MCA_orte_bound_at_launch") != 0 || IsSet("PRTE_LAUNCHED");
    return launch;
  }
  if (IsSet("MPI_LOCALNRANKS")) {
    const bool has_size = IsSet("PMI_SIZE");
    return From("the mpiexec of MPICH or Intel MPI", has_size ? "PMI_RANK" : "PMI_ID",
                has_size ? "PMI_SIZE" : nullptr, NumberIn("MPI_LOCALNRANKS"));
  }
  if (IsSet("MV2_COMM_WORLD_SIZE")) {
    return From("MVAPICH's launcher", "MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE",
                NumberIn("MV2_COMM_WORLD_LOCAL_SIZE"));
  }
  if (IsSet("FLUX_TASK_RANK")) return From("Flux", "FLUX_TASK_RANK", "FLUX_JOB_SIZE");
  const bool has_pmix = IsSet("PMIX_RANK");
  if (has_pmix && !EnvironmentVariable("PMIX_NAMESPACE").value_or("").starts_with("slurm.")) {
    return From("a PMIx launcher", "PMIX_RANK", nullptr);
  }
  // A batch script has SLURM_NTASKS and SLURM_PROCID too, but is one process and no step.
  if (NumberIn("SLURM_STEP_NUM_TASKS") > 1) {
    Launch launch = From("Slurm's srun", "SLURM_PROCID", "SLURM_STEP_NUM_TASKS", SlurmTasksHere());
    launch.shared_cores = NumberIn("SLURM_CPUS_ON_NODE");
    launch.serves_mpi = has_pmix || IsSet("PMI_RANK");
    return launch;
  }
  if (IsSet("PMI_SIZE")) return From("a PMI launcher", "PMI_RANK", "PMI_SIZE");
  for (const char* rank : {"PALS_RANKID", "ALPS_APP_PE"}) {
    if (IsSet(rank)) return From("Cray's launcher", rank, nullptr);
  }
  return {};
}

}  // namespace

Launch ReadLaunch() {
  if (EnvironmentVariable("CAPSTAN_DISTRIBUTED") == "0") return {};
  Launch launch = FindLauncher();
  launch.suits_mpich = !IsSet("OMPI_COMM_WORLD_SIZE") && !IsSet("PMIX_RANK");
  return launch.size == 1 ? Launch() : launch;
}

const Launch& ThisLaunch() {
  static const Launch launch = ReadLaunch();
  return launch;
}

}  // namespace capstan
