package capstan;

import static capstan.interop.NativeMethods.Capstan_LossCall;
import static capstan.interop.NativeMethods.Capstan_NewHostLoss;
import static capstan.interop.NativeMethods.Capstan_NewLoss;

import capstan.interop.NativeMethods;
import java.lang.ref.Reference;
import java.util.List;
import java.util.Objects;
import java.util.function.BiFunction;
import java.util.function.Function;

/**
 * A loss with its arguments, to give to a fit or to call. It works eagerly and inside a trace. It
 * holds no tensors, so it may be left to the collector.
 */
public class Loss implements AutoCloseable {
  final Handle handle;

  /** The library holds it only weakly. */
  private final Function<List<Tensor>, List<? extends Operand>> each;

  Loss(String kind, String arguments) {
    each = null;
    handle = own(NativeCall.get(status -> Capstan_NewLoss(kind, arguments, status)));
  }

  private Loss(String name, Function<List<Tensor>, List<? extends Operand>> each) {
    this.each = each;
    try (NativeCall call = new NativeCall()) {
      long callback = call.temporary(Invocation.weakCallback(each));
      handle = own(call.check(Capstan_NewHostLoss(name, callback, call.status())));
    }
  }

  /**
   * A loss of your own, from labels and predictions to a loss for each example. The library applies
   * weights and masks, and takes the mean. Where there are neither, the function may return that
   * mean itself.
   */
  public static Loss of(BiFunction<Tensor, Tensor, ? extends Operand> each) {
    return of("custom_loss", each);
  }

  /** The same, with a name for messages. */
  public static Loss of(String name, BiFunction<Tensor, Tensor, ? extends Operand> each) {
    Objects.requireNonNull(each, "each");
    return new Loss(name, inputs -> List.of(each.apply(inputs.get(0), inputs.get(1))));
  }

  /** Its name, such as {@code mean_squared_error}. */
  public final String name() {
    return handle.query(NativeMethods::Capstan_LossName);
  }

  /**
   * The loss of a batch. The labels may have or lack a last axis of length 1, and are never
   * broadcast. Steps that the predictions' mask marks as padding do not count.
   */
  public final Tensor call(Operand labels, Operand predictions) {
    return call(labels, predictions, null);
  }

  /** The same, with a factor for each example, or for each item of the first axes. */
  public final Tensor call(Operand labels, Operand predictions, Operand weights) {
    try (NativeCall call = new NativeCall()) {
      return call.tensor(
          Capstan_LossCall(
              call.frame(),
              call.pointer(handle),
              call.value(labels),
              call.value(predictions),
              call.optionalValue(weights)));
    } finally {
      Reference.reachabilityFence(each);
    }
  }

  /** Frees it now. */
  @Override
  public final void close() {
    handle.close();
  }

  private static Handle own(long loss) {
    return Handle.of("Loss", loss, NativeMethods::Capstan_DeleteLoss);
  }
}
