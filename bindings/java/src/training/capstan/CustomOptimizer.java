package capstan;

import java.util.List;

/**
 * An update rule of your own. It has clipping, schedules, tracing and checkpoints as the built-in
 * ones do.
 */
public abstract class CustomOptimizer extends Optimizer {
  /** An optimizer that keeps the named slots for each variable. They start as zeros. */
  protected CustomOptimizer(double learningRate, String... slots) {
    super(learningRate, List.of(slots));
  }

  /**
   * What one variable's step is computed from.
   *
   * @param name the variable's path in its layer, or else its name
   * @param learningRate the scheduled rate, in the variable's type
   * @param step the int64 number of earlier steps
   * @param gradient the gradient, which is finite, clipped and dense
   * @param value the variable's value
   * @param slots the values of its slots
   */
  public record Update(
      String name,
      Tensor learningRate,
      Tensor step,
      Tensor gradient,
      Tensor value,
      List<Tensor> slots) {}

  /**
   * Returns the variable's new value, and then each slot's. It assigns nothing: the library does,
   * once every variable's update has succeeded. In a traced step it runs only while that is traced.
   */
  protected abstract List<? extends Operand> update(Update update);

  final List<? extends Operand> run(List<Tensor> x) {
    String name = x.get(0).toStrings()[0];
    return update(new Update(name, x.get(1), x.get(2), x.get(3), x.get(4), x.subList(5, x.size())));
  }
}
