package capstan;

import capstan.interop.NativeMethods;
import java.util.Arrays;

/** When the plan of a traced or loaded function is optimised. Results may differ by rounding. */
public enum Optimization {
  /** For its second run, or with {@code jitCompile} for its first. */
  WHEN_REUSED(NativeMethods.CAPSTAN_OPTIMIZATION_WHEN_REUSED),
  /** Not at all. */
  NEVER(NativeMethods.CAPSTAN_OPTIMIZATION_NEVER),
  /** For its first run. This is the default. */
  ALWAYS(NativeMethods.CAPSTAN_OPTIMIZATION_ALWAYS);

  /** The value of {@code Capstan_Optimization}. */
  final int code;

  Optimization(int code) {
    this.code = code;
  }

  static Optimization fromCode(int code) {
    return Arrays.stream(values()).filter(value -> value.code == code).findAny().orElseThrow();
  }
}
