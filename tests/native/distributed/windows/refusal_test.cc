#include "distributed/job.h"
#include "support/catch.h"
#include "support/system.h"

namespace capstan::testing {

TEST_CASE("a process under a launcher is told that Windows has no support for MPI") {
  SetVariable("PMI_SIZE", "2");
  CHECK(RunTestsInAChild("[launched]") == 0);
  SetVariable("PMI_SIZE", "");
}

TEST_CASE("the process that the test above starts", "[.launched]") {
  CHECK_THROWS_WITH(distributed::Rank(),
                    ContainsSubstring("MPI") && ContainsSubstring("not supported on Windows"));
}

}  // namespace capstan::testing
