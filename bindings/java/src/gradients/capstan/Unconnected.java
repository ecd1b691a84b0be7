package capstan;

import capstan.interop.NativeMethods;

/** What a tape gives for a source that no target depends on. */
public enum Unconnected {
  /** Null. */
  NULL(NativeMethods.CAPSTAN_UNCONNECTED_NULL),
  /** Zeros of the source's type and shape. */
  ZEROS(NativeMethods.CAPSTAN_UNCONNECTED_ZEROS);

  /** The value of {@code Capstan_Unconnected}. */
  final int code;

  Unconnected(int code) {
    this.code = code;
  }
}
