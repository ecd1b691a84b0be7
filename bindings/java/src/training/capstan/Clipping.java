package capstan;

/** What an optimizer limits before it applies gradients. */
public enum Clipping {
  /** Nothing. */
  NONE,
  /** The magnitude of each element. */
  VALUE,
  /** The Euclidean norm of each gradient. */
  NORM,
  /** The Euclidean norm of all of a step's gradients together. */
  GLOBAL_NORM
}
