package capstan;

/** What a tape gives for a source that no target depends on. */
public enum Unconnected {
  // The ordinals are the values of Capstan_Unconnected.

  /** Null. */
  NULL,
  /** Zeros of the source's type and shape. */
  ZEROS
}
