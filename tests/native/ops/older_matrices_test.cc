#include "runtime/call.h"
#include "support/catch.h"
#include "support/tensors.h"

namespace capstan::testing {

TEST_CASE("the first graphs' ops on batches take their attrs as the present ones do") {
  const Tensor matrix = Make({1, 2, 2}, {2, 1, 0, 4});
  CHECK(Values(Call<"BatchMatrixDeterminant">({matrix})) == Numbers{8});
  CHECK(Values(Call<"BatchMatrixInverse">({matrix}, {{"adjoint", true}})) ==
        Numbers{0.5, 0, -0.125, 0.25});
  CHECK(Values(Call<"BatchMatrixTriangularSolve">({matrix, Make({1, 2, 1}, {4, 8})},
                                                  {{"lower", false}})) == Numbers{1, 2});
  const Tensor signal = Cast(Make({1, 2}, {1, 2}), DType::kComplex64);
  CHECK(Values(Call<"Real">({Call<"BatchFFT">({signal})})) == Numbers{3, -1});
}

}  // namespace capstan::testing
