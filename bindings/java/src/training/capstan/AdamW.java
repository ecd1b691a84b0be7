package capstan;

import static capstan.interop.NativeMethods.Capstan_NewAdamW;

/** Adam with decoupled weight decay, for float32 and float64 variables. */
public final class AdamW extends Optimizer {
  /** AdamW with betas of 0.9 and 0.999 and an epsilon of 1e-7. */
  public AdamW(double learningRate, double weightDecay) {
    this(learningRate, weightDecay, 0.9, 0.999, 1e-7);
  }

  /** AdamW with these decay rates for the mean and the mean square of the gradients. */
  public AdamW(
      double learningRate, double weightDecay, double beta1, double beta2, double epsilon) {
    super(status -> Capstan_NewAdamW(learningRate, weightDecay, beta1, beta2, epsilon, status));
  }
}
