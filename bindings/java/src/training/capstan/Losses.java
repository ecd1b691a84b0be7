package capstan;

import static capstan.interop.NativeMethods.Capstan_BinaryCrossEntropy;
import static capstan.interop.NativeMethods.Capstan_CategoricalCrossEntropy;
import static capstan.interop.NativeMethods.Capstan_HuberLoss;
import static capstan.interop.NativeMethods.Capstan_MeanAbsoluteError;
import static capstan.interop.NativeMethods.Capstan_MeanSquaredError;
import static capstan.interop.NativeMethods.Capstan_SparseCategoricalCrossEntropy;

import capstan.interop.NativeMethods;

/**
 * The usual losses, after Keras's formulas. The last axis of the predictions holds one example's
 * outputs or classes. By default the result is the mean over the examples. Labels take the type of
 * the predictions and are never broadcast. The cross-entropies take logits, not probabilities.
 */
public final class Losses {
  private Losses() {}

  /** The squared error. */
  public static Tensor meanSquaredError(Operand labels, Operand predictions) {
    return meanSquaredError(labels, predictions, Reduction.MEAN);
  }

  /** The same, with a choice of reduction. */
  public static Tensor meanSquaredError(Operand labels, Operand predictions, Reduction reduction) {
    return apply(NativeMethods::Capstan_MeanSquaredError, labels, predictions, reduction);
  }

  /** The absolute error. */
  public static Tensor meanAbsoluteError(Operand labels, Operand predictions) {
    return meanAbsoluteError(labels, predictions, Reduction.MEAN);
  }

  /** The same, with a choice of reduction. */
  public static Tensor meanAbsoluteError(Operand labels, Operand predictions, Reduction reduction) {
    return apply(NativeMethods::Capstan_MeanAbsoluteError, labels, predictions, reduction);
  }

  /** The cross-entropy of independent yes-or-no outputs. */
  public static Tensor binaryCrossEntropy(Operand labels, Operand logits) {
    return binaryCrossEntropy(labels, logits, Reduction.MEAN);
  }

  /** The same, with a choice of reduction. */
  public static Tensor binaryCrossEntropy(Operand labels, Operand logits, Reduction reduction) {
    return apply(NativeMethods::Capstan_BinaryCrossEntropy, labels, logits, reduction);
  }

  /** The cross-entropy against a distribution over the classes. */
  public static Tensor categoricalCrossEntropy(Operand labels, Operand logits) {
    return categoricalCrossEntropy(labels, logits, Reduction.MEAN);
  }

  /** The same, with a choice of reduction. */
  public static Tensor categoricalCrossEntropy(
      Operand labels, Operand logits, Reduction reduction) {
    return apply(NativeMethods::Capstan_CategoricalCrossEntropy, labels, logits, reduction);
  }

  /** The cross-entropy against class numbers, which lack the last axis. */
  public static Tensor sparseCategoricalCrossEntropy(Operand labels, Operand logits) {
    return sparseCategoricalCrossEntropy(labels, logits, Reduction.MEAN);
  }

  /** The same, with a choice of reduction. */
  public static Tensor sparseCategoricalCrossEntropy(
      Operand labels, Operand logits, Reduction reduction) {
    return apply(NativeMethods::Capstan_SparseCategoricalCrossEntropy, labels, logits, reduction);
  }

  /** Quadratic for errors up to {@code delta}, and linear beyond. */
  public static Tensor huber(Operand labels, Operand predictions, double delta) {
    return huber(labels, predictions, delta, Reduction.MEAN);
  }

  /** The same, with a choice of reduction. */
  public static Tensor huber(
      Operand labels, Operand predictions, double delta, Reduction reduction) {
    Loss loss = (frame, truth, guess, how) -> Capstan_HuberLoss(frame, truth, guess, delta, how);
    return apply(loss, labels, predictions, reduction);
  }

  private interface Loss {
    long compute(long frame, long labels, long predictions, int reduction);
  }

  private static Tensor apply(Loss loss, Operand labels, Operand predictions, Reduction reduction) {
    try (NativeCall call = new NativeCall()) {
      int how = reduction.ordinal();
      return call.tensor(
          loss.compute(call.frame(), call.value(labels), call.value(predictions), how));
    }
  }
}
