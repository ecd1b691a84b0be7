package capstan;

import static capstan.interop.NativeMethods.Capstan_NewEmbedding;

/** Looks up integers of any shape in a table [vocabularySize, width], whose gradient is sparse. */
public final class Embedding extends NativeLayer {
  /** A float32 table of small uniform numbers. */
  public Embedding(int vocabularySize, int width) {
    this(vocabularySize, width, DataType.FLOAT32, Initializer.RANDOM_UNIFORM);
  }

  /** A table that comes from {@code initializer}. */
  public Embedding(int vocabularySize, int width, DataType type, Initializer initializer) {
    super(
        status ->
            Capstan_NewEmbedding(
                vocabularySize, width, type.code(), initializer.ordinal(), status));
  }
}
