package capstan;

/** How a loss combines the values of its examples. */
public enum Reduction {
  // The ordinals are the values of Capstan_Reduction.

  /** Their mean. */
  MEAN,
  /** Their sum. */
  SUM,
  /** Not at all: there is one value for each. */
  NONE
}
