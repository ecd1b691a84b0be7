package capstan;

/** What a sliding window does at the edges of an image. */
public enum Padding {
  // The ordinals are the values of Capstan_Padding.

  /** It stays inside. */
  VALID,
  /** It overhangs, so that at a stride of 1 the output is as large as the input. */
  SAME
}
