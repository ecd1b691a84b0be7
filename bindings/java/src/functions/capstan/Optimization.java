package capstan;

/** When the plan of a traced or loaded function is optimised. Results are the same either way. */
public enum Optimization {
  // The ordinals are the values of Capstan_Optimization.

  /** For its second run, or with {@code jitCompile} for its first. This is the default. */
  WHEN_REUSED,
  /** Not at all. */
  NEVER,
  /** For its first run. */
  ALWAYS
}
