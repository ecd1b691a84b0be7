package capstan;

import static capstan.interop.NativeMethods.Capstan_NewSgd;

/** Gradient descent, with or without momentum. */
public final class Sgd extends Optimizer {
  /** Plain gradient descent. */
  public Sgd(double learningRate) {
    this(learningRate, 0, false);
  }

  /** Gradient descent with momentum, in Nesterov's form if asked. */
  public Sgd(double learningRate, double momentum, boolean nesterov) {
    super(status -> Capstan_NewSgd(learningRate, momentum, nesterov, status));
  }
}
