package capstan;

import static capstan.interop.NativeMethods.Capstan_DeleteTensors;
import static capstan.interop.NativeMethods.Capstan_NewHostOptimizer;
import static capstan.interop.NativeMethods.Capstan_NewOptimizer;
import static capstan.interop.NativeMethods.Capstan_OptimizerApply;
import static capstan.interop.NativeMethods.Capstan_OptimizerDistribute;
import static capstan.interop.NativeMethods.Capstan_OptimizerIterations;
import static capstan.interop.NativeMethods.Capstan_OptimizerLearningRate;
import static capstan.interop.NativeMethods.Capstan_OptimizerScheduledRate;
import static capstan.interop.NativeMethods.Capstan_OptimizerSetClipping;
import static capstan.interop.NativeMethods.Capstan_OptimizerSetLearningRate;
import static capstan.interop.NativeMethods.Capstan_OptimizerSetSchedule;

import capstan.interop.NativeMethods;
import java.lang.ref.Reference;
import java.lang.ref.WeakReference;
import java.util.List;

/**
 * An update rule with its state, after Keras's formulas. A step works eagerly and inside a trace,
 * and no tape records it. It skips a variable whose gradient is null, and fails if all are. It
 * is whole or changes nothing, and a gradient that is NaN or infinite is an error.
 */
public abstract class Optimizer implements AutoCloseable {
  final Handle handle;

  Optimizer(String kind, String arguments) {
    handle = own(NativeCall.get(status -> Capstan_NewOptimizer(kind, arguments, status)));
  }

  Optimizer(double learningRate, List<String> slots) {
    // If native code held this strongly, the collector could free neither.
    WeakReference<CustomOptimizer> self = new WeakReference<>((CustomOptimizer) this);
    try (NativeCall call = new NativeCall()) {
      long update = call.temporary(Invocation.callback(inputs -> self.get().run(inputs)));
      String name = getClass().getSimpleName();
      long made =
          Capstan_NewHostOptimizer(name, learningRate, call.names(slots), update, call.status());
      handle = own(call.check(made));
    }
  }

  /** Takes the gradients of a loss from the tape, sparse where they can be, and applies them. */
  public final void minimize(GradientTape tape, Operand loss, List<Variable> variables) {
    handle.requireOpen();
    long[] rowIndices = new long[variables.size()];
    long[] gradients = tape.sweep(List.of(loss), variables, null, Unconnected.NULL, rowIndices);
    try (NativeCall call = new NativeCall()) {
      step(call, gradients, rowIndices, variables);
    } finally {
      Capstan_DeleteTensors(gradients, gradients.length);
      Capstan_DeleteTensors(rowIndices, rowIndices.length);
    }
  }

  /** The same for every variable that the tape watches. */
  public final void minimize(GradientTape tape, Operand loss) {
    List<Variable> watched = tape.watchedVariables();
    try {
      minimize(tape, loss, watched);
    } finally {
      watched.forEach(Variable::close);
    }
  }

  /** Takes one step with a gradient for each variable. */
  public final void apply(List<? extends Operand> gradients, List<Variable> variables) {
    try (NativeCall call = new NativeCall()) {
      step(call, call.optionalValues(gradients), null, variables);
    }
  }

  /** Takes one step with gradients that may be sparse, which some optimizers apply row by row. */
  public final void applySparse(List<Gradient> gradients, List<Variable> variables) {
    try (NativeCall call = new NativeCall()) {
      step(
          call,
          NativeCall.map(gradients, each -> each == null ? 0 : call.pointer(each.values())),
          NativeCall.map(
              gradients, each -> each == null ? 0 : call.optionalPointer(each.rowIndices())),
          variables);
    }
  }

  /**
   * Gives these variables and the optimizer's state rank 0's values, and makes each later step use
   * the mean of all ranks' gradients. Call it after any restore and before tracing a step, with all
   * of a model's variables. See {@link Distributed}.
   */
  public final void distribute(List<Variable> variables) {
    try (NativeCall call = new NativeCall()) {
      long[] handles = call.pointers(variables);
      Capstan_OptimizerDistribute(call.pointer(handle), handles, handles.length, call.status());
      call.check();
    }
  }

  /** The learning rate before any schedule. */
  public final double learningRate() {
    return NativeCall.get(handle, NativeMethods::Capstan_OptimizerLearningRate);
  }

  /** Sets the learning rate. */
  public final void setLearningRate(double rate) {
    NativeCall.run(handle, (self, status) -> Capstan_OptimizerSetLearningRate(self, rate, status));
  }

  /** The rate that the next step will use. */
  public final double scheduledRate() {
    return NativeCall.get(handle, NativeMethods::Capstan_OptimizerScheduledRate);
  }

  /** The number of steps taken. */
  public final long iterations() {
    return NativeCall.get(handle, NativeMethods::Capstan_OptimizerIterations);
  }

  /** Sets how the rate changes with the step. */
  public final void setSchedule(LearningRateSchedule schedule) {
    NativeCall.run(
        handle,
        (self, status) ->
            Capstan_OptimizerSetSchedule(self, schedule.kind, schedule.arguments, status));
  }

  /** Sets how gradients are clipped before a step. */
  public final void setClipping(Clipping clipping, double limit) {
    NativeCall.run(
        handle,
        (self, status) -> Capstan_OptimizerSetClipping(self, clipping.name(), limit, status));
  }

  /** Frees its state. */
  @Override
  public final void close() {
    handle.close();
  }

  private static Handle own(long optimizer) {
    return Handle.of("Optimizer", optimizer, NativeMethods::Capstan_DeleteOptimizer);
  }

  private void step(NativeCall call, long[] gradients, long[] rows, List<Variable> variables) {
    if (gradients.length != variables.size()) {
      throw new IllegalArgumentException(
          gradients.length + " gradients for " + variables.size() + " variables");
    }
    long[] handles = call.pointers(variables);
    Capstan_OptimizerApply(
        call.frame(),
        call.pointer(handle),
        handles,
        gradients,
        rows,
        handles.length,
        call.status());
    Reference.reachabilityFence(this);
    call.check();
  }
}
