package capstan;

import static capstan.interop.NativeMethods.Capstan_NewLayerNormalization;

/** Normalises over the last axis, then scales by gamma and adds beta. */
public final class LayerNormalization extends NativeLayer {
  /** A layer with an epsilon of 0.001. */
  public LayerNormalization() {
    this(1e-3);
  }

  /** A layer that adds {@code epsilon} to the variance. */
  public LayerNormalization(double epsilon) {
    super(status -> Capstan_NewLayerNormalization(epsilon, status));
  }
}
