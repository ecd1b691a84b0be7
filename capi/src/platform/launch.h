#pragma once

#include <climits>

namespace capstan {

// What a launcher, such as mpirun or srun, told this process through its environment. Reading it
// needs no MPI. The defaults are those of a process on its own.
struct Launch {
  static constexpr int kUnknownSize = INT_MAX;

  const char* launcher = "";  // Its name, for messages.
  int rank = 0;
  int size = 1;              // Some launchers tell this to MPI alone.
  int local_size = 1;        // The ranks on this machine.
  bool bound = false;        // Whether the affinity mask was narrowed for this rank.
  int shared_cores = 0;      // What this machine's ranks were given together, if that is known.
  bool serves_mpi = true;    // Whether some MPI could find the other ranks.
  bool suits_mpich = false;  // Whether it is made for MPICH and its kin, rather than for Open MPI.
};

Launch ReadLaunch();
// As it was first read.
const Launch& ThisLaunch();

}  // namespace capstan
