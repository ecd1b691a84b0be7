package capstan;

import java.util.List;
import java.util.Objects;

/** What one of a model's several outputs is judged by. */
public final class Objective {
  final String name;
  final Loss loss;
  double weight = 1;
  List<Metric> metrics = List.of();
  double[] classWeights = {};

  /** The names of its figures start with {@code name}, as in {@code price_loss}. */
  public Objective(String name, Loss loss) {
    this.name = Objects.requireNonNull(name, "name");
    this.loss = Objects.requireNonNull(loss, "loss");
  }

  /** The factor on its loss in the total; 1 by default. */
  public Objective weight(double weight) {
    this.weight = weight;
    return this;
  }

  /** See {@link FitOptions#metrics}. */
  public Objective metrics(Metric... metrics) {
    this.metrics = List.of(metrics);
    return this;
  }

  /** See {@link FitOptions#classWeights}. */
  public Objective classWeights(double... weights) {
    classWeights = weights.clone();
    return this;
  }
}
