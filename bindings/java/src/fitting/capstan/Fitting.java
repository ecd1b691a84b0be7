package capstan;

import java.util.List;
import java.util.Map;

/** The loops of {@link Layer}, which is the only class to have them. */
abstract class Fitting {
  /**
   * Trains the layer, building it first if need be. It prints nothing unless the options ask. Under
   * mpirun every rank calls it, and they share out the batches.
   *
   * @throws CancelledException if the thread is interrupted. The steps so far stay taken.
   */
  public History fit(FitData data, Optimizer optimizer, Loss loss, FitOptions options) {
    return new NativeFit((Layer) this, data, loss, options).train(optimizer);
  }

  /** The same, on a dataset. */
  public History fit(Dataset data, Optimizer optimizer, Loss loss, FitOptions options) {
    return fit(FitData.of(data), optimizer, loss, options);
  }

  /** The same, on tensors with an example in each row. */
  public History fit(Operand x, Operand y, Optimizer optimizer, Loss loss, FitOptions options) {
    return fit(FitData.of(x, y), optimizer, loss, options);
  }

  /** Trains a layer with several outputs, which have an objective each, in order. */
  public History fit(
      FitData data, Optimizer optimizer, List<Objective> objectives, FitOptions options) {
    return new NativeFit((Layer) this, data, objectives, options).train(optimizer);
  }

  /** The loss and the options' metrics over all of the examples, by name. */
  public Map<String, Double> evaluate(FitData data, Loss loss, FitOptions options) {
    return new NativeFit((Layer) this, data, loss, options).evaluate();
  }

  /** The same, on a dataset of batches. */
  public Map<String, Double> evaluate(Dataset data, Loss loss, Metric... metrics) {
    return evaluate(FitData.of(data), loss, new FitOptions().metrics(metrics));
  }

  /** The same, on tensors with an example in each row. */
  public Map<String, Double> evaluate(Operand x, Operand y, Loss loss, Metric... metrics) {
    return evaluate(FitData.of(x, y), loss, new FitOptions().metrics(metrics));
  }

  /** The total loss, and each objective's loss and metrics, by name. */
  public Map<String, Double> evaluate(
      FitData data, List<Objective> objectives, FitOptions options) {
    return new NativeFit((Layer) this, data, objectives, options).evaluate();
  }

  /** The first output for each row, computed batch by batch. */
  public Tensor predict(Operand x, FitOptions options) {
    return Results.first(predictAll(FitData.of(List.of(x), List.of()), options));
  }

  /** The same, in batches of 32. */
  public Tensor predict(Operand x) {
    return predict(x, new FitOptions());
  }

  /** The first output for each example. Labels at the end of the elements are left out. */
  public Tensor predict(Dataset data, FitOptions options) {
    return Results.first(predictAll(FitData.of(data), options));
  }

  /** The same, for a dataset of batches. */
  public Tensor predict(Dataset data) {
    return predict(data, new FitOptions());
  }

  /** Every output for each example, from any number of inputs. */
  public List<Tensor> predictAll(FitData data, FitOptions options) {
    return new NativeFit((Layer) this, data, options).predict();
  }
}
