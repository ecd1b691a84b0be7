#include "formats/files.h"
#include "formats/files/confinement.h"
#include "runtime/call.h"
#include "support/catch.h"

namespace capstan::testing {

TEST_CASE("PrintV2 appends to a file, but not while a model is being loaded") {
  const TemporaryDirectory directory;
  const std::string path = directory / "printed";
  const auto print = [](const std::string& stream) {
    Call<"PrintV2">({Tensor::OfString("ahoy")}, {{"output_stream", stream}});
  };
  print("file://" + path);
  print("file://" + path);
  {
    const Confinement confinement(CAPSTAN_TESTS_DIR, Confinement::Access::kRead);
    CHECK_THROWS_WITH(print("file://" + path), ContainsSubstring(path));
  }
  CHECK(File::Open(path).ReadAll(100) == "ahoy\nahoy\n");
  CHECK_THROWS_WITH(print("nowhere"), ContainsSubstring("output_stream must be"));
}

}  // namespace capstan::testing
