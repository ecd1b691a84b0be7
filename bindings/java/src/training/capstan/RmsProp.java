package capstan;

import static capstan.interop.NativeMethods.Capstan_NewRmsProp;

/** RMSProp, for float32 and float64 variables. */
public final class RmsProp extends Optimizer {
  /** RMSProp with a rho of 0.9, an epsilon of 1e-7 and no momentum. */
  public RmsProp(double learningRate) {
    this(learningRate, 0.9, 0, 1e-7, false);
  }

  /** RMSProp, which if centered divides by the gradients' deviation instead of their magnitude. */
  public RmsProp(
      double learningRate, double rho, double momentum, double epsilon, boolean centered) {
    super(status -> Capstan_NewRmsProp(learningRate, rho, momentum, epsilon, centered, status));
  }
}
