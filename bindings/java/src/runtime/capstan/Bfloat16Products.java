package capstan;

import static capstan.interop.NativeMethods.Capstan_FrameWithBfloat16Products;
import static capstan.interop.NativeMethods.Capstan_HasBfloat16Products;

/**
 * Faster float32 matrix products and convolutions, whose factors are rounded to bfloat16. Weights,
 * sums and results stay float32.
 */
public final class Bfloat16Products {
  private Bfloat16Products() {}

  /** Whether this processor has the instructions. If not, a region changes nothing. */
  public static boolean isSupported() {
    return Capstan_HasBfloat16Products();
  }

  /**
   * In the region, this thread's ops, gradients, functions, models and sessions may round the
   * factors of their products. It is read when they run, and is no part of a trace.
   */
  public static Region use() {
    return use(true);
  }

  /** As {@link #use()}. False brings float32 back inside another such region. */
  public static Region use(boolean enabled) {
    return ThreadState.current().push(frame -> Capstan_FrameWithBfloat16Products(frame, enabled));
  }
}
