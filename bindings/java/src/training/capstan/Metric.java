package capstan;

import static capstan.interop.NativeMethods.Capstan_MetricReset;
import static capstan.interop.NativeMethods.Capstan_MetricResult;
import static capstan.interop.NativeMethods.Capstan_MetricUpdate;
import static capstan.interop.NativeMethods.Capstan_NewHostMetric;
import static capstan.interop.NativeMethods.Capstan_NewMetric;

import capstan.interop.NativeMethods;
import java.lang.ref.Reference;
import java.util.List;
import java.util.Objects;
import java.util.function.BiFunction;
import java.util.function.Function;
import java.util.function.ToDoubleFunction;
import java.util.function.ToLongBiFunction;

/**
 * Counts batch after batch. Its result is that of all the examples at once, however they were cut
 * into batches. Threads may share one. It holds no tensors, so it may be left to the collector.
 */
public class Metric implements AutoCloseable {
  final Handle handle;

  /** Makes the native metric under a name. It keeps alive the functions that the library calls. */
  private final ToLongBiFunction<NativeCall, String> maker;

  Metric(String kind, String arguments) {
    this(null, (call, name) -> Capstan_NewMetric(kind, arguments, name, call.status()));
  }

  private Metric(String name, ToLongBiFunction<NativeCall, String> maker) {
    this.maker = maker;
    try (NativeCall call = new NativeCall()) {
      long made = call.check(maker.applyAsLong(call, name));
      handle = Handle.of("Metric", made, NativeMethods::Capstan_DeleteMetric);
    }
  }

  /**
   * A metric of your own: the weighted mean of what {@code measure} makes of labels and
   * predictions, which is a number or a bool for each example. In a traced step the function runs
   * only while that is traced.
   */
  public static Metric of(String name, BiFunction<Tensor, Tensor, ? extends Operand> measure) {
    Objects.requireNonNull(measure, "measure");
    return custom(name, inputs -> List.of(measure.apply(inputs.get(0), inputs.get(1))), null);
  }

  /**
   * The same, where {@code measure} gives several tensors, and {@code finish} makes the result of
   * their means over all batches.
   */
  public static Metric of(
      String name,
      BiFunction<Tensor, Tensor, List<? extends Operand>> measure,
      ToDoubleFunction<double[]> finish) {
    Objects.requireNonNull(measure, "measure");
    Objects.requireNonNull(finish, "finish");
    return custom(
        name,
        inputs -> measure.apply(inputs.get(0), inputs.get(1)),
        means -> List.of(Tensor.scalar(finish.applyAsDouble(means.get(0).toDoubleArray()))));
  }

  private static Metric custom(
      String name,
      Function<List<Tensor>, List<? extends Operand>> measure,
      Function<List<Tensor>, List<? extends Operand>> finish) {
    return new Metric(
        name,
        (call, given) ->
            Capstan_NewHostMetric(
                given,
                call.temporary(Invocation.weakCallback(measure)),
                finish == null ? 0 : call.temporary(Invocation.weakCallback(finish)),
                call.status()));
  }

  /** The name that a fit reports it under, such as {@code accuracy}. */
  public final String name() {
    return handle.query(NativeMethods::Capstan_MetricName);
  }

  /** A metric like this one, under another name and with nothing counted. */
  public final Metric named(String name) {
    return new Metric(Objects.requireNonNull(name, "name"), maker);
  }

  /**
   * Counts a batch: now, or in a traced function each time that it runs. Steps that the
   * predictions' mask marks as padding do not count.
   */
  public final void update(Operand labels, Operand predictions) {
    update(labels, predictions, null);
  }

  /**
   * The same, with a number or a bool for each example, or for each item of the first axes. One of
   * 0 or false is not looked at.
   */
  public final void update(Operand labels, Operand predictions, Operand weights) {
    try (NativeCall call = new NativeCall()) {
      Capstan_MetricUpdate(
          call.frame(),
          call.pointer(handle),
          call.value(labels),
          call.value(predictions),
          call.optionalValue(weights),
          call.status());
      Reference.reachabilityFence(maker);
      call.check();
    }
  }

  /** The result, which must be one number. It is NaN if nothing was counted. */
  public final double result() {
    return result(false);
  }

  /** The same, of all ranks' examples if {@code overRanks}. Every rank must then ask. */
  public final double result(boolean overRanks) {
    try (Tensor result = resultTensor(overRanks)) {
      if (result.rank() != 0) {
        throw new IllegalStateException(
            name() + " has the shape " + result.shape() + ": use resultTensor()");
      }
      return result.toDouble();
    }
  }

  /** The result as float64, which also serves for a matrix or a value for each class. */
  public final Tensor resultTensor() {
    return resultTensor(false);
  }

  /** The same, of all ranks' examples if {@code overRanks}. Every rank must then ask. */
  public final Tensor resultTensor(boolean overRanks) {
    try (NativeCall call = new NativeCall()) {
      return call.tensor(Capstan_MetricResult(call.frame(), call.pointer(handle), overRanks));
    } finally {
      Reference.reachabilityFence(maker);
    }
  }

  /** Forgets all that was counted. */
  public final void reset() {
    try (NativeCall call = new NativeCall()) {
      Capstan_MetricReset(call.frame(), call.pointer(handle), call.status());
      call.check();
    }
  }

  /** Frees it now. */
  @Override
  public final void close() {
    handle.close();
  }
}
