package capstan;

/**
 * A penalty on large weights, for {@link Layer#regularize}.
 *
 * @param l1Factor what multiplies the sum of their absolute values
 * @param l2Factor what multiplies the sum of their squares
 */
public record Regularizer(double l1Factor, double l2Factor) {
  /** No penalty, which exempts a layer from that of the model around it. */
  public static final Regularizer NONE = new Regularizer(0, 0);

  /** A penalty on the sum of the absolute values. */
  public static Regularizer l1(double factor) {
    return new Regularizer(factor, 0);
  }

  /** A penalty on the sum of the squares. */
  public static Regularizer l2(double factor) {
    return new Regularizer(0, factor);
  }
}
