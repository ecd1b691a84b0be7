package capstan;

import capstan.interop.NativeMethods;

/** How {@link Distributed#allReduce} combines the ranks' numbers. */
public enum Combination {
  /** Their sum. */
  SUM(NativeMethods.CAPSTAN_COMBINATION_SUM),
  /** Their mean. It is not for integers. */
  MEAN(NativeMethods.CAPSTAN_COMBINATION_MEAN),
  /** The least. */
  MIN(NativeMethods.CAPSTAN_COMBINATION_MIN),
  /** The greatest. */
  MAX(NativeMethods.CAPSTAN_COMBINATION_MAX);

  /** The value of {@code Capstan_Combination}. */
  final int code;

  Combination(int code) {
    this.code = code;
  }
}
