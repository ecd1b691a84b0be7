package capstan;

import java.util.Objects;
import java.util.function.Consumer;

/**
 * Code of your own in a fit. It may change the rate, freeze layers, evaluate, or stop the run. Each
 * method runs on the fit's thread, in a scope of its own. What it throws, the fit throws.
 */
public interface FitCallback {
  /** A callback that only overrides {@link #onEpochEnd}. */
  static FitCallback afterEpoch(Consumer<FitContext> action) {
    Objects.requireNonNull(action, "action");
    return new FitCallback() {
      @Override
      public void onEpochEnd(FitContext context) {
        action.accept(context);
      }
    };
  }

  /** A callback that only overrides {@link #onStepEnd}. */
  static FitCallback afterStep(Consumer<FitContext> action) {
    Objects.requireNonNull(action, "action");
    return new FitCallback() {
      @Override
      public void onStepEnd(FitContext context) {
        action.accept(context);
      }
    };
  }

  /** Runs once the model is built, and before any checkpoint is restored. */
  default void onBegin(FitContext context) {}

  /** Runs before an epoch's first step. */
  default void onEpochBegin(FitContext context) {}

  /** Runs after each step. Unless it is overridden, steps make no call. */
  default void onStepEnd(FitContext context) {}

  /** Runs after an epoch's validation, and before its checkpoint. */
  default void onEpochEnd(FitContext context) {}

  /** Runs last, after the best weights are restored. */
  default void onEnd(FitContext context) {}

  /** What each checkpoint is to keep for this callback. */
  default String saveState() {
    return "";
  }

  /** Takes that back, when a run is resumed. */
  default void restoreState(String state) {}
}
