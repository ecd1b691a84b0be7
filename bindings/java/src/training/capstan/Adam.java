package capstan;

import static capstan.interop.NativeMethods.Capstan_NewAdam;

/** Adam, for float32 and float64 variables. */
public final class Adam extends Optimizer {
  /** Adam at a learning rate of 0.001. */
  public Adam() {
    this(0.001);
  }

  /** Adam with betas of 0.9 and 0.999 and an epsilon of 1e-7. */
  public Adam(double learningRate) {
    this(learningRate, 0.9, 0.999, 1e-7);
  }

  /** Adam with these decay rates for the mean and the mean square of the gradients. */
  public Adam(double learningRate, double beta1, double beta2, double epsilon) {
    super(status -> Capstan_NewAdam(learningRate, beta1, beta2, epsilon, status));
  }
}
