package capstan;

import static capstan.interop.NativeMethods.Capstan_NewDense;

/** A fully connected layer over the last axis, with a kernel [inputs, units] and a bias [units]. */
public final class Dense extends NativeLayer {
  /** A layer with no activation. */
  public Dense(int units) {
    this(units, Activation.NONE);
  }

  /** A layer with a bias and a Glorot-uniform kernel. */
  public Dense(int units, Activation activation) {
    this(units, activation, true, Initializer.GLOROT_UNIFORM);
  }

  /** A layer whose kernel comes from {@code initializer}. */
  public Dense(int units, Activation activation, boolean useBias, Initializer initializer) {
    super(
        status ->
            Capstan_NewDense(units, activation.ordinal(), useBias, initializer.ordinal(), status));
  }
}
