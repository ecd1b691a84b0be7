package capstan;

import static capstan.interop.NativeMethods.Capstan_NewGlobalAveragePool;

import capstan.interop.NativeMethods;

/** The mean over every axis between the first and the last. */
public final class GlobalAveragePool extends NativeLayer {
  /** A layer with no variables. */
  public GlobalAveragePool() {
    super(NativeMethods::Capstan_NewGlobalAveragePool);
  }
}
