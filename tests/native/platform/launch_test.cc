#include "platform/launch.h"

#include <sstream>
#include <string>
#include <vector>

#include "support/catch.h"
#include "support/system.h"

namespace capstan::testing {
namespace {

// `variables` is NAME=VALUE, with spaces between.
Launch LaunchWith(const std::string& variables) {
  std::istringstream text(variables);
  std::vector<std::string> names;
  for (std::string name, value; std::getline(text >> std::ws, name, '=') && text >> value;) {
    SetVariable(names.emplace_back(name), value);
  }
  const Launch launch = ReadLaunch();
  for (const std::string& name : names) SetVariable(name, "");
  return launch;
}

std::string Describe(const std::string& variables) {
  const Launch launch = LaunchWith(variables);
  std::ostringstream text;
  text << launch.rank << " of " << launch.size << ", " << launch.local_size << " here";
  return text.str();
}

const std::string kAlone = "0 of 1, 1 here";
const std::string kStep =
    " SLURM_PROCID=6 SLURM_STEP_NUM_TASKS=9 SLURM_NODEID=2 SLURM_STEP_TASKS_PER_NODE=2(x2),4,1";

}  // namespace

TEST_CASE("each launcher's variables give the rank") {
  CHECK(Describe("OMPI_COMM_WORLD_RANK=3 OMPI_COMM_WORLD_SIZE=4 OMPI_COMM_WORLD_LOCAL_SIZE=2") ==
        "3 of 4, 2 here");
  CHECK(Describe("PMI_RANK=3 PMI_SIZE=4 MPI_LOCALNRANKS=2") == "3 of 4, 2 here");
  CHECK(Describe("MV2_COMM_WORLD_RANK=3 MV2_COMM_WORLD_SIZE=4") == "3 of 4, 1 here");
  CHECK(Describe("FLUX_TASK_RANK=3 FLUX_JOB_SIZE=4") == "3 of 4, 1 here");
  CHECK(Describe("PMI_RANK=3 PMI_SIZE=4") == "3 of 4, 1 here");
  CHECK(Describe(kStep) == "6 of 9, 4 here");
  for (const char* variables : {"PMIX_RANK=0", "PALS_RANKID=0", "PMI_ID=0 MPI_LOCALNRANKS=1"}) {
    CHECK(LaunchWith(variables).size == Launch::kUnknownSize);
  }
}

TEST_CASE("a launcher inside a step of Slurm's is the one that counts") {
  CHECK(Describe("OMPI_COMM_WORLD_RANK=1 OMPI_COMM_WORLD_SIZE=2" + kStep) == "1 of 2, 1 here");
  CHECK(Describe("PMI_RANK=0 PMI_SIZE=1 MPI_LOCALNRANKS=1" + kStep) == kAlone);
  CHECK(LaunchWith("PMIX_RANK=1 PMIX_NAMESPACE=prterun-1" + kStep).rank == 1);
}

TEST_CASE("a step of Slurm's serves MPI only with a plugin for it") {
  CHECK(!LaunchWith(kStep).serves_mpi);
  CHECK(LaunchWith("PMI_RANK=6 PMI_SIZE=9" + kStep).serves_mpi);
  CHECK(LaunchWith("PMIX_RANK=6 PMIX_NAMESPACE=slurm.pmix.1.0" + kStep).serves_mpi);
}

TEST_CASE("a batch script, a step of one task and runs that opt out are on their own") {
  CHECK(Describe("SLURM_JOB_ID=1 SLURM_PROCID=0 SLURM_NTASKS=8") == kAlone);
  CHECK(Describe("SLURM_STEP_NUM_TASKS=1 PMIX_RANK=0 PMIX_NAMESPACE=slurm.pmix.1.0") == kAlone);
  CHECK(Describe("CAPSTAN_DISTRIBUTED=0" + kStep) == kAlone);
  // As after `env -u OMPI_COMM_WORLD_SIZE`.
  CHECK(Describe("OMPI_COMM_WORLD_RANK=1 PMIX_RANK=1" + kStep) == kAlone);
}

}  // namespace capstan::testing
