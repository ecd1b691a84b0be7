package capstan;

import static capstan.interop.NativeMethods.Capstan_NewDropout;

/** In training, zeroes random elements and scales the others up to make up for it. */
public final class Dropout extends NativeLayer {
  /** A layer that zeroes this share of the elements. */
  public Dropout(double rate) {
    super(status -> Capstan_NewDropout(rate, status));
  }
}
