package capstan;

import static capstan.interop.NativeMethods.Capstan_NewMaxPool2D;

/** The maximum in each window of images [batch, height, width, channels]. */
public final class MaxPool2D extends NativeLayer {
  /** Square windows side by side. */
  public MaxPool2D(int size) {
    this(Window.square(size, size, Padding.VALID));
  }

  /** Any windows. */
  public MaxPool2D(Window window) {
    super(
        status ->
            Capstan_NewMaxPool2D(
                window.height(),
                window.width(),
                window.strideHeight(),
                window.strideWidth(),
                window.padding().ordinal(),
                status));
  }
}
