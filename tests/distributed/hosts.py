"""What a C# or Java program sees of launchers and of ranks that fail it.

The arguments start a program that prints its rank or its exception, and then that it is alive.
Launchers other than Open MPI's are mocked by the variables that they set.
"""

import sys
import unittest

from launching import LOCAL_RANKS, MPICH_LIBRARIES, hiding, run

PROGRAM = sys.argv[1:]
NO_NETWORK = {"OMPI_MCA_pml": "ob1", "OMPI_MCA_btl": "self"}


class HostTest(unittest.TestCase):
    def alone(self, **variables: str) -> str:
        status, output = run([*PROGRAM, "join"], **NO_NETWORK | variables)
        self.assertEqual(status, 0, output)
        self.assertIn("still alive: 2", output)
        return output

    def test_a_batch_script_and_a_run_that_opts_out_are_the_only_rank(self) -> None:
        self.assertIn("rank 0 of 1", self.alone(SLURM_NTASKS="4", SLURM_PROCID="0"))
        self.assertIn("rank 0 of 1", self.alone(SLURM_STEP_NUM_TASKS="4", SLURM_PROCID="3",
                                                CAPSTAN_DISTRIBUTED="0"))

    def test_srun_without_a_plugin_for_mpi_is_refused(self) -> None:
        self.assertRegex(self.alone(SLURM_STEP_NUM_TASKS="4", SLURM_PROCID="0"),
                         "FailedPrecondition.*srun started this process as rank 0 of 4.*--mpi=pmix")

    def test_the_launcher_of_an_mpi_that_is_not_installed_is_refused(self) -> None:
        with hiding(*MPICH_LIBRARIES) as path:
            output = self.alone(PMI_RANK="0", PMI_SIZE="2", MPI_LOCALNRANKS="2",
                                LD_LIBRARY_PATH=path)
        self.assertRegex(output,
                         "FailedPrecondition.*MPICH.*rank 0 of 2, but Open MPI.* no other rank")

    def test_the_process_outlives_an_mpi_that_cannot_start(self) -> None:
        self.assertRegex(self.alone(OMPI_COMM_WORLD_SIZE="2", OMPI_MCA_pml="missing"),
                         "Unavailable.*Open MPI.* could not start")

    def test_a_timeout_that_is_no_number_is_refused(self) -> None:
        self.assertRegex(self.alone(CAPSTAN_DISTRIBUTED_TIMEOUT="5m"),
                         "InvalidArgument.*CAPSTAN_DISTRIBUTED_TIMEOUT.*'5m'")

    def test_ranks_join_under_a_launcher_that_speaks_only_pmix(self) -> None:
        unset = [f"--unset=OMPI_COMM_WORLD_{name}" for name in ("RANK", "SIZE", "LOCAL_SIZE")]
        status, output = run([LOCAL_RANKS, "2", "env", *unset, *PROGRAM, "join"])
        self.assertEqual(status, 0, output)
        self.assertIn("rank 1 of 2", output)

    def test_a_rank_that_never_calls_ends_the_job_in_an_error(self) -> None:
        status, output = run([LOCAL_RANKS, "1", *PROGRAM, "join", ":", "-n", "1", "sleep", "1000"],
                             CAPSTAN_DISTRIBUTED_TIMEOUT="1.5")
        self.assertNotEqual(status, 0, output)
        self.assertRegex(output, "DeadlineExceeded.*rank 0 waited 1.5 s.*first.*\n.*still alive")

    def test_a_stuck_rank_ends_the_job_in_an_error(self) -> None:
        status, output = run([LOCAL_RANKS, "2", *PROGRAM, "stuck"])
        self.assertNotEqual(status, 0, output)
        self.assertRegex(output, "DeadlineExceeded.*rank 0 waited 0.25 s.*Barrier")


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1])
