package capstan;

import static capstan.interop.NativeMethods.Capstan_OptimizerSetConstantSchedule;
import static capstan.interop.NativeMethods.Capstan_OptimizerSetCosineSchedule;
import static capstan.interop.NativeMethods.Capstan_OptimizerSetExponentialSchedule;
import static capstan.interop.NativeMethods.Capstan_OptimizerSetPiecewiseSchedule;

import capstan.interop.NativeMethods;
import java.util.function.BiConsumer;

/** A factor on an optimizer's learning rate that depends on the step, counted from 0. */
public final class LearningRateSchedule {
  /** Takes an optimizer and a status. */
  final BiConsumer<Long, Long> setter;

  private LearningRateSchedule(BiConsumer<Long, Long> setter) {
    this.setter = setter;
  }

  /** Always 1, which is what an optimizer starts with. */
  public static LearningRateSchedule constant() {
    return new LearningRateSchedule(NativeMethods::Capstan_OptimizerSetConstantSchedule);
  }

  /** {@code decayRate ^ (step / decaySteps)}, with the quotient rounded down for a staircase. */
  public static LearningRateSchedule exponential(
      long decaySteps, double decayRate, boolean staircase) {
    return new LearningRateSchedule(
        (optimizer, status) ->
            Capstan_OptimizerSetExponentialSchedule(
                optimizer, decaySteps, decayRate, staircase, status));
  }

  /** Each factor up to and including the step at its boundary, and one more for the steps after. */
  public static LearningRateSchedule piecewise(long[] boundaries, double[] factors) {
    long[] ends = boundaries.clone();
    double[] values = factors.clone();
    return new LearningRateSchedule(
        (optimizer, status) ->
            Capstan_OptimizerSetPiecewiseSchedule(
                optimizer, ends, ends.length, values, values.length, status));
  }

  /** Rises in a line from 0 to 1, then falls along half a cosine over {@code decaySteps} more. */
  public static LearningRateSchedule cosine(long decaySteps, long warmupSteps, double finalFactor) {
    return new LearningRateSchedule(
        (optimizer, status) ->
            Capstan_OptimizerSetCosineSchedule(
                optimizer, warmupSteps, decaySteps, finalFactor, status));
  }
}
