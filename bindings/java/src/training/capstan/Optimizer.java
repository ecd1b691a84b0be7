package capstan;

import static capstan.interop.NativeMethods.Capstan_DeleteOptimizer;
import static capstan.interop.NativeMethods.Capstan_DeleteTensors;
import static capstan.interop.NativeMethods.Capstan_OptimizerApply;
import static capstan.interop.NativeMethods.Capstan_OptimizerDistribute;
import static capstan.interop.NativeMethods.Capstan_OptimizerIterations;
import static capstan.interop.NativeMethods.Capstan_OptimizerLearningRate;
import static capstan.interop.NativeMethods.Capstan_OptimizerScheduledRate;
import static capstan.interop.NativeMethods.Capstan_OptimizerSetClipping;
import static capstan.interop.NativeMethods.Capstan_OptimizerSetLearningRate;
import static capstan.interop.NativeMethods.Capstan_OptimizerState;
import static capstan.interop.NativeMethods.Capstan_OptimizerStateName;

import capstan.interop.NativeMethods;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.function.LongFunction;

/**
 * An update rule with its state, after Keras's formulas. A step works eagerly and inside a trace,
 * and no tape records it. It skips a variable whose gradient is null, and fails if all are.
 */
public abstract class Optimizer implements AutoCloseable {
  private final Handle handle;

  Optimizer(LongFunction<Long> create) {
    handle = Handle.of("Optimizer", NativeCall.get(create), NativeMethods::Capstan_DeleteOptimizer);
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

  /** Takes one step with a gradient for each variable. */
  public final void apply(List<? extends Operand> gradients, List<Variable> variables) {
    try (NativeCall call = new NativeCall()) {
      step(call, call.optionalValues(gradients), null, variables);
    }
  }

  /** Takes one step with gradients that may be sparse. Plain SGD touches only their rows. */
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

  /** Sets the learning rate, also for the functions that are already traced. */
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

  /** Sets the schedule. A function that is already traced keeps the one it was traced with. */
  public final void setSchedule(LearningRateSchedule schedule) {
    NativeCall.run(handle, schedule.setter);
  }

  /** Sets how gradients are clipped before a step. A traced function keeps what it had. */
  public final void setClipping(Clipping clipping, double limit) {
    NativeCall.run(
        handle,
        (self, status) -> Capstan_OptimizerSetClipping(self, clipping.ordinal(), limit, status));
  }

  /** Frees its state. */
  @Override
  public final void close() {
    handle.close();
  }

  /** Its state for these variables, keyed as "iterations" or "NAME/m", and closed with the call. */
  final Map<String, Variable> state(Map<String, Variable> byName, NativeCall call) {
    List<String> names = List.copyOf(byName.keySet());
    long self = call.pointer(handle);
    long[] variables = call.pointers(List.copyOf(byName.values()));
    List<Variable> items =
        Results.variables(
            call.check(Capstan_OptimizerState(self, variables, variables.length, call.status())));
    items.forEach(call::temporary);
    Map<String, Variable> state = new LinkedHashMap<>();
    for (int i = 0; i < items.size(); i++) {
      String name = Results.text(call.check(Capstan_OptimizerStateName(self, i, call.status())));
      int slash = name.indexOf('/');
      if (slash >= 0) {
        name = names.get(Integer.parseInt(name.substring(0, slash))) + name.substring(slash);
      }
      state.put(name, items.get(i));
    }
    return state;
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
    call.check();
  }
}
