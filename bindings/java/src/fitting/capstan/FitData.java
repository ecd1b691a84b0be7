package capstan;

import java.util.List;
import java.util.Objects;

/** Examples for a model: a dataset, or tensors with an example in each row. */
public final class FitData {
  final Dataset dataset;
  final List<Operand> inputs;
  final List<Operand> labels;
  final List<Operand> weights;

  private FitData(
      Dataset dataset,
      List<? extends Operand> inputs,
      List<? extends Operand> labels,
      List<? extends Operand> weights) {
    this.dataset = dataset;
    this.inputs = List.copyOf(inputs);
    this.labels = List.copyOf(labels);
    this.weights = List.copyOf(weights);
  }

  /**
   * An element is the inputs, the labels of each loss, and then any weights. With weights, give
   * {@link FitOptions#inputCount}.
   */
  public static FitData of(Dataset dataset) {
    return new FitData(Objects.requireNonNull(dataset, "dataset"), List.of(), List.of(), List.of());
  }

  /** One input and its labels. */
  public static FitData of(Operand x, Operand y) {
    return of(List.of(x), List.of(y));
  }

  /** The same, with a factor on each example's loss. */
  public static FitData of(Operand x, Operand y, Operand weights) {
    return of(List.of(x), List.of(y), List.of(weights));
  }

  /** The model's inputs, and the labels of each loss. */
  public static FitData of(List<? extends Operand> inputs, List<? extends Operand> labels) {
    return of(inputs, labels, List.of());
  }

  /** The same, with one tensor of weights for all losses, or one for each. */
  public static FitData of(
      List<? extends Operand> inputs,
      List<? extends Operand> labels,
      List<? extends Operand> weights) {
    return new FitData(null, inputs, labels, weights);
  }
}
