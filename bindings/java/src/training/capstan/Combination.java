package capstan;

/** How {@link Distributed#allReduce} combines the ranks' numbers. */
public enum Combination {
  // The ordinals are the values of Capstan_Combination.

  /** Their sum. */
  SUM,
  /** Their mean. It is not for integers. */
  MEAN,
  /** The least. */
  MIN,
  /** The greatest. */
  MAX
}
