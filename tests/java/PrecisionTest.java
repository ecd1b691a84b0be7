package capstan.tests;

import static org.junit.jupiter.api.Assertions.assertEquals;

import capstan.Bfloat16Products;
import capstan.Tensor;
import capstan.TensorScope;
import java.util.concurrent.CompletableFuture;
import org.junit.jupiter.api.Test;

class PrecisionTest extends ScopedTest {
  /** Its nearest bfloat16 is 1. */
  private static final float FACTOR = 1 + 1f / 1024;

  private static float product() {
    try (var scope = new TensorScope()) {
      Tensor ones = Tensor.ones(32, 32);
      return ones.mul(FACTOR).matMul(ones).max().toFloat();
    }
  }

  @Test
  void bfloat16ProductsHoldOnTheirThreadUntilTheirRegionEnds() {
    float precise = 32 * FACTOR;
    try (var region = Bfloat16Products.use()) {
      assertEquals(Bfloat16Products.isSupported() ? 32 : precise, product());
      assertEquals(
          precise,
          CompletableFuture.supplyAsync(PrecisionTest::product, task -> new Thread(task).start())
              .join());
      try (var inner = Bfloat16Products.use(false)) {
        assertEquals(precise, product());
      }
    }
    assertEquals(precise, product());
  }
}
