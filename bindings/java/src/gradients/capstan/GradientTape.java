package capstan;

import static capstan.interop.NativeMethods.Capstan_FrameWithoutTape;
import static capstan.interop.NativeMethods.Capstan_NewTape;
import static capstan.interop.NativeMethods.Capstan_TapeExplain;
import static capstan.interop.NativeMethods.Capstan_TapeGradients;
import static capstan.interop.NativeMethods.Capstan_TapeJacobians;
import static capstan.interop.NativeMethods.Capstan_TapeWatchedVariables;
import static capstan.interop.NativeMethods.TFE_DeleteTape;
import static capstan.interop.NativeMethods.TFE_TapeSetRemove;
import static capstan.interop.NativeMethods.TFE_TapeWatch;

import capstan.interop.NativeMethods;
import java.lang.ref.Reference;
import java.lang.ref.WeakReference;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.function.LongBinaryOperator;
import java.util.function.LongUnaryOperator;
import java.util.stream.IntStream;

/**
 * Records the ops that this thread runs from its creation until it is stopped or closed, in order
 * to differentiate them. Tapes nest: an outer one records an inner one's gradients, for higher
 * orders. {@link CapstanContext} carries a tape to other threads. A gradient that would miss the
 * ops of a thread which it was not carried to is an error.
 *
 * <p>A list of gradients has one item for each source, which by default is null if no target
 * depends on that source. {@link #explain} says why.
 */
public final class GradientTape implements AutoCloseable {
  private final Handle handle;
  private final List<ThreadState.Frame> frames = new ArrayList<>();
  private final BackwardKeeper backwards = new BackwardKeeper();
  private final boolean persistent;

  /** Starts a tape that gives gradients once and watches the trainable variables that are read. */
  public GradientTape() {
    this(false, true);
  }

  /**
   * Starts a tape.
   *
   * @param persistent whether it gives gradients any number of times. If not, it frees what it
   *     saved as it goes
   * @param watchAccessedVariables whether it watches each trainable variable that is read
   */
  public GradientTape(boolean persistent, boolean watchAccessedVariables) {
    long tape = Capstan_NewTape(persistent, watchAccessedVariables);
    this.persistent = persistent;
    handle = own(tape, frames);
    resume();
  }

  /** Starts a tape that gives gradients any number of times. */
  public static GradientTape persistent() {
    return new GradientTape(true, true);
  }

  /** Pauses all of this thread's tapes for the length of the region. */
  public static Region pauseAll() {
    return ThreadState.current().push(frame -> Capstan_FrameWithoutTape(frame, 0));
  }

  /** Tracks these tensors or variables from now on. */
  public void watch(Operand... sources) {
    try (NativeCall call = new NativeCall()) {
      long tape = call.pointer(handle);
      for (Operand source : sources) {
        TFE_TapeWatch(tape, call.pointer(source));
      }
    }
  }

  /** The variables that it watches, in the order that it met them. */
  public List<Variable> watchedVariables() {
    return Results.variables(NativeCall.get(handle, NativeMethods::Capstan_TapeWatchedVariables));
  }

  /** Records nothing from this thread for the length of the region. */
  public Region pause() {
    return ThreadState.current().push(deriving(NativeMethods::Capstan_FrameWithoutTape));
  }

  /**
   * Records this thread's ops too, until the region is closed or the tape stops. This carries a
   * tape over to another thread, or restarts a stopped one.
   */
  public Region resume() {
    synchronized (frames) {
      ThreadState.Frame added =
          ThreadState.current()
              .push(ThreadState.Kind.TAPE, deriving(NativeMethods::Capstan_FrameWithTape));
      added.keepBackwardsIn(backwards);
      frames.removeIf(ThreadState.Frame::hasEnded);
      frames.add(added);
      return () -> leave(added);
    }
  }

  /** Stops recording, on every thread. It can still give gradients. */
  public void stop() {
    long tape = handle.pin();
    try {
      endFrames(frames);
      TFE_TapeSetRemove(tape);
    } finally {
      handle.unpin();
    }
  }

  /** The gradient of the sum of the target's elements, or null. */
  public Tensor gradient(Operand target, Operand source) {
    return gradients(target, List.of(source)).get(0);
  }

  /** The gradients of the sum of the target's elements. */
  public List<Tensor> gradients(Operand target, List<? extends Operand> sources) {
    return gradients(target, sources, Unconnected.NULL);
  }

  /** The same, with a choice of what an unconnected source gets. */
  public List<Tensor> gradients(
      Operand target, List<? extends Operand> sources, Unconnected unconnected) {
    return gradients(List.of(target), sources, null, unconnected);
  }

  /**
   * The gradients of a weighted sum of the targets.
   *
   * @param outputGradients a weight for each element of each target. Null, for the list or for an
   *     item, stands for ones
   */
  public List<Tensor> gradients(
      List<? extends Operand> targets,
      List<? extends Operand> sources,
      List<? extends Operand> outputGradients,
      Unconnected unconnected) {
    return Results.tensors(sweep(targets, sources, outputGradients, unconnected, null));
  }

  /** As {@link #gradients(Operand, List)}, but that of a gathered source stays sparse. */
  public List<Gradient> sparseGradients(Operand target, List<? extends Operand> sources) {
    return sparseGradients(List.of(target), sources, null, Unconnected.NULL);
  }

  /** As {@link #gradients(List, List, List, Unconnected)}, but gradients may stay sparse. */
  public List<Gradient> sparseGradients(
      List<? extends Operand> targets,
      List<? extends Operand> sources,
      List<? extends Operand> outputGradients,
      Unconnected unconnected) {
    long[] rowIndices = new long[sources.size()];
    List<Tensor> values =
        Results.tensors(sweep(targets, sources, outputGradients, unconnected, rowIndices));
    List<Tensor> rows = Results.tensors(rowIndices);
    return IntStream.range(0, values.size())
        .mapToObj(
            i ->
                values.get(i) == null
                    ? null
                    : new Gradient(values.get(i), rows.get(i), sources.get(i)))
        .toList();
  }

  /** The derivative of each element of the target, or null: its shape, then the source's. */
  public Tensor jacobian(Operand target, Operand source) {
    return jacobians(target, List.of(source), Unconnected.NULL).get(0);
  }

  /** The Jacobian for each source. It counts as one gradient computation. */
  public List<Tensor> jacobians(
      Operand target, List<? extends Operand> sources, Unconnected unconnected) {
    long[] results = new long[sources.size()];
    try (NativeCall call = new NativeCall()) {
      Capstan_TapeJacobians(
          call.frame(),
          call.pointer(handle),
          call.value(target),
          call.pointers(sources),
          results.length,
          unconnected.code,
          results,
          call.status());
      call.check();
      afterSweep();
      return Results.tensors(results);
    }
  }

  /**
   * Says why the gradient for a source is or would be null: for example that it was not watched, or
   * which op cut it off. It is empty if the source is connected.
   */
  public Optional<String> explain(Operand target, Operand source) {
    try (NativeCall call = new NativeCall()) {
      long tape = call.pointer(handle);
      long[] targets = {call.value(target)};
      long reason = Capstan_TapeExplain(tape, targets, 1, call.pointer(source), call.status());
      return Optional.of(Results.text(call.check(reason))).filter(text -> !text.isEmpty());
    }
  }

  /** Stops recording and frees what the tape saved. */
  @Override
  public void close() {
    endFrames(frames);
    handle.close();
  }

  /** Gives handles for the caller to delete, and fills in {@code rowIndices} unless it is null. */
  long[] sweep(
      List<? extends Operand> targets,
      List<? extends Operand> sources,
      List<? extends Operand> outputGradients,
      Unconnected unconnected,
      long[] rowIndices) {
    if (outputGradients != null && outputGradients.size() != targets.size()) {
      throw new IllegalArgumentException(
          "there are %d targets but %d output gradients"
              .formatted(targets.size(), outputGradients.size()));
    }
    long[] gradients = new long[sources.size()];
    try (NativeCall call = new NativeCall()) {
      Capstan_TapeGradients(
          call.frame(),
          call.pointer(handle),
          call.values(targets),
          targets.size(),
          call.pointers(sources),
          gradients.length,
          call.optionalValues(outputGradients),
          unconnected.code,
          gradients,
          rowIndices,
          call.status());
      call.check();
      afterSweep();
      return gradients;
    }
  }

  /** No thread's frames keep the tape alive, so a forgotten one is collected and ends them. */
  private static Handle own(long tape, List<ThreadState.Frame> frames) {
    return Handle.of(
        "GradientTape",
        tape,
        pointer -> {
          endFrames(frames);
          TFE_DeleteTape(pointer);
        });
  }

  private LongUnaryOperator deriving(LongBinaryOperator ofFrameAndTape) {
    WeakReference<Handle> weak = new WeakReference<>(handle);
    return frame -> {
      Handle found = weak.get();
      if (found == null) {
        throw new IllegalStateException("this GradientTape has been collected");
      }
      return found.query(tape -> ofFrameAndTape.applyAsLong(frame, tape));
    };
  }

  /** A tape that no thread records on has stopped, and misses nothing that they do meanwhile. */
  private void leave(ThreadState.Frame frame) {
    synchronized (frames) {
      if (!frames.remove(frame)) {
        return;
      }
      frame.close();
      if (frames.stream().allMatch(ThreadState.Frame::hasEnded)) {
        stop();
      }
    }
  }

  private void afterSweep() {
    if (!persistent) {
      endFrames(frames);
    }
    Reference.reachabilityFence(backwards);
  }

  private static void endFrames(List<ThreadState.Frame> frames) {
    synchronized (frames) {
      frames.forEach(ThreadState.Frame::closeAsInert);
      frames.clear();
    }
  }
}
