package capstan;

import static capstan.interop.NativeMethods.Capstan_NewAveragePool2D;

/** The mean in each window of images [batch, height, width, channels]. */
public final class AveragePool2D extends NativeLayer {
  /** Square windows side by side. */
  public AveragePool2D(int size) {
    this(Window.square(size, size, Padding.VALID));
  }

  /** Any windows. Padding does not count towards a mean. */
  public AveragePool2D(Window window) {
    super(
        status ->
            Capstan_NewAveragePool2D(
                window.height(),
                window.width(),
                window.strideHeight(),
                window.strideWidth(),
                window.padding().ordinal(),
                status));
  }
}
