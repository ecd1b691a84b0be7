"""How jobs start and end. The argument is the native test program."""

import sys
import tempfile
import unittest
from pathlib import Path

from launching import LOCAL_RANKS, MPICH_LIBRARIES, hiding, run

PROGRAM = sys.argv[1]


def two_ranks(tags: str, **variables: str) -> tuple[int, str]:
    return run([LOCAL_RANKS, "2", PROGRAM, tags], **variables)


class JobTest(unittest.TestCase):
    def assert_passes(self, outcome: tuple[int, str]) -> None:
        status, output = outcome
        self.assertEqual(status, 0, output)
        self.assertIn("All tests passed", output)

    def test_collectives_and_training_are_right_on_two_ranks(self) -> None:
        self.assert_passes(two_ranks("[all],[ranks]"))

    def test_they_are_right_with_mpich_too(self) -> None:
        launcher = ["mpiexec.mpich", "-launcher", "fork", "-hosts", "127.0.0.1", "-n", "2"]
        self.assert_passes(run([*launcher, PROGRAM, "[all],[ranks]"], UCX_TLS="self,posix"))

    def test_joining_leaves_the_host_alone(self) -> None:
        self.assert_passes(two_ranks("[joining]"))

    def test_a_rank_that_ends_early_hangs_nobody(self) -> None:
        self.assert_passes(two_ranks("[ending]"))

    def test_a_rank_that_ends_early_waits_for_the_last_one(self) -> None:
        self.assert_passes(two_ranks("[last]"))

    def test_a_rank_that_stops_in_a_call_ends_the_job(self) -> None:
        status, output = two_ranks("[stuck]")
        self.assertNotEqual(status, 0, output)
        self.assertIn("All tests passed", output)

    def test_a_rank_that_fails_ends_the_job_with_its_status(self) -> None:
        status, output = two_ranks("[failing]")
        self.assertEqual(status, 3, output)

    def test_a_killed_rank_ends_the_job_which_then_resumes(self) -> None:
        with tempfile.TemporaryDirectory() as directory:
            status, output = two_ranks("[resuming]", CAPSTAN_TEST_DIRECTORY=directory)
            self.assertEqual(status, 128 + 9, output)
            self.assert_passes(two_ranks("[resuming]", CAPSTAN_TEST_DIRECTORY=directory))
            for rank in ("0", "1"):
                self.assertEqual(len(list(Path(directory).glob(f"{rank}/*tfevents*"))), 2)

    def test_without_mpi_one_rank_runs_and_two_say_what_to_install(self) -> None:
        with hiding("libmpi.so.40", *MPICH_LIBRARIES) as path:
            self.assert_passes(run([PROGRAM, "arguments that*"], LD_LIBRARY_PATH=path))
            status, output = run([PROGRAM, "[ending]"], LD_LIBRARY_PATH=path,
                                 OMPI_COMM_WORLD_SIZE="2", OMPI_COMM_WORLD_RANK="0")
        self.assertEqual(status, 1, output)
        # Catch2 wraps long lines anywhere.
        self.assertRegex("".join(output.split()),
                         "cannotbeloaded:[^:]*libmpi.so.*aptinstallopenmpi-bin")


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1])
