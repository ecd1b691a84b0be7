package capstan;

import static capstan.interop.NativeMethods.Capstan_NewBidirectional;

import java.util.ArrayList;
import java.util.List;

/**
 * Runs an {@link Lstm} or a {@link Gru} forwards, and a second one like it backwards. Its parts are
 * named {@code forward} and {@code backward}. Its output at a masked step is zero.
 */
public final class Bidirectional extends Layer {
  /**
   * What {@link #callWithState} gives.
   *
   * @param output what {@link #call} gives
   * @param states the forward part's last states, and then the backward part's
   */
  public record Result(Tensor output, List<Tensor> states) {}

  /** Takes the layer as its forward part, and concatenates the two outputs. */
  public Bidirectional(Layer layer) {
    this(layer, MergeMode.CONCAT);
  }

  /** Takes the layer as its forward part. */
  public Bidirectional(Layer layer, MergeMode merge) {
    super(
        status ->
            BuiltIns.compose(
                List.of(layer), all -> Capstan_NewBidirectional(all[0], merge.name(), status)));
    held.hold(layer);
  }

  /** The same for inference. */
  public Result callWithState(Operand input, List<? extends Operand> states) {
    return callWithState(input, states, false);
  }

  /**
   * Applies the layer from the given states [batch, units], and gives the last ones too. They are
   * the forward part's and then the backward part's, or none for zeros.
   */
  public Result callWithState(Operand input, List<? extends Operand> states, boolean training) {
    List<Operand> inputs = new ArrayList<>(states);
    inputs.add(0, input);
    List<Tensor> outputs = callAll(inputs, training);
    return new Result(outputs.get(0), outputs.subList(1, outputs.size()));
  }
}
