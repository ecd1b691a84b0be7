package capstan;

import static capstan.interop.NativeMethods.Capstan_NewBatchNormalization;

/**
 * Normalises each item of the last axis over the batch. It has gamma and beta, and an untrainable
 * moving_mean and moving_variance, which training updates and inference uses.
 */
public final class BatchNormalization extends NativeLayer {
  /** A layer with a momentum of 0.99 and an epsilon of 0.001. */
  public BatchNormalization() {
    this(0.99, 1e-3);
  }

  /** A layer whose moving statistics keep the share {@code momentum} at each step. */
  public BatchNormalization(double momentum, double epsilon) {
    super(status -> Capstan_NewBatchNormalization(momentum, epsilon, status));
  }
}
