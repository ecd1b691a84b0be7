package capstan;

import static capstan.interop.NativeMethods.Capstan_NewMultiHeadAttention;

/** Attention over sequences [batch, time, features]. With one input, that attends to itself. */
public final class MultiHeadAttention extends NativeLayer {
  /** A layer with no dropout, in which every position sees every other. */
  public MultiHeadAttention(int heads, int headSize) {
    this(heads, headSize, 0, false);
  }

  /** A layer in which, if it is causal, no position attends to a later one. */
  public MultiHeadAttention(int heads, int headSize, double dropout, boolean causal) {
    super(status -> Capstan_NewMultiHeadAttention(heads, headSize, dropout, causal, status));
  }

  /**
   * Lets one sequence attend to another.
   *
   * @param value null for the query
   * @param key null for the value
   * @param mask null, or true where a query may attend. It broadcasts to [batch, query time, key
   *     time]
   */
  public Tensor attend(Operand query, Operand value, Operand key, Operand mask, boolean training) {
    return Results.first(forwardAll(training, query, value, key, mask));
  }
}
