#pragma once

namespace capstan {

// What mpirun told this process through its environment. Reading it needs no MPI.
struct Launch {
  int rank = 0;
  int size = 1;
  int local_size = 1;  // The ranks on this machine.
  bool bound = false;  // Whether the affinity mask was narrowed for this rank.
};

const Launch& ThisLaunch();

// Checkpoints, models and summaries are left to one rank.
inline bool WritesFiles() { return ThisLaunch().rank == 0; }

}  // namespace capstan
