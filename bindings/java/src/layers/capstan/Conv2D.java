package capstan;

import static capstan.interop.NativeMethods.Capstan_NewConv2D;

/**
 * A convolution of images [batch, height, width, channels], with a kernel [height, width, channels,
 * filters] and a bias [filters].
 */
public final class Conv2D extends NativeLayer {
  /** A square kernel at a stride of 1, with no padding. */
  public Conv2D(int filters, int size, Activation activation) {
    this(filters, Window.square(size, 1, Padding.VALID), activation);
  }

  /** A layer with a bias and a Glorot-uniform kernel. */
  public Conv2D(int filters, Window window, Activation activation) {
    this(filters, window, activation, true, Initializer.GLOROT_UNIFORM);
  }

  /** A layer whose kernel comes from {@code initializer}. */
  public Conv2D(
      int filters, Window window, Activation activation, boolean useBias, Initializer initializer) {
    super(
        status ->
            Capstan_NewConv2D(
                filters,
                window.height(),
                window.width(),
                window.strideHeight(),
                window.strideWidth(),
                window.padding().ordinal(),
                activation.ordinal(),
                useBias,
                initializer.ordinal(),
                status));
  }
}
