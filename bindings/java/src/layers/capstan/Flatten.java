package capstan;

import static capstan.interop.NativeMethods.Capstan_NewFlatten;

import capstan.interop.NativeMethods;

/** Joins every axis after the first. */
public final class Flatten extends NativeLayer {
  /** A layer with no variables. */
  public Flatten() {
    super(NativeMethods::Capstan_NewFlatten);
  }
}
