package capstan;

import static capstan.interop.NativeMethods.Capstan_NewLstm;

import java.util.List;

/** A long short-term memory over sequences [batch, time, features], in Keras's weight layout. */
public final class Lstm extends NativeLayer {
  /** A layer that gives the output of the last step. */
  public Lstm(int units) {
    this(units, false);
  }

  /** A layer that gives the output of every step if {@code returnSequences}. */
  public Lstm(int units, boolean returnSequences) {
    super(status -> Capstan_NewLstm(units, returnSequences, status));
  }

  /**
   * What a sequence leads to.
   *
   * @param output that of every step, or of the last
   * @param hidden the last hidden state
   * @param cell the last cell state
   */
  public record Result(Tensor output, Tensor hidden, Tensor cell) {}

  /** Applies the layer from these states [batch, units], or from zeros for null. */
  public Result callWithState(Operand input, Operand hidden, Operand cell) {
    List<Tensor> results = forwardAll(false, input, hidden, cell);
    return new Result(results.get(0), results.get(1), results.get(2));
  }
}
