package capstan;

import java.util.Objects;

/**
 * The kind of tensor that a function takes.
 *
 * @param dataType the type of its elements
 * @param shape its shape, as far as that is fixed
 */
public record TensorSpec(DataType dataType, Shape shape) {
  /** Checks that neither is null. */
  public TensorSpec {
    Objects.requireNonNull(dataType, "dataType");
    Objects.requireNonNull(shape, "shape");
  }

  /** A spec of these dimensions, of which -1 stands for any size. */
  public static TensorSpec of(DataType dataType, long... dims) {
    return new TensorSpec(dataType, Shape.of(dims));
  }

  /** Text such as {@code float32[?,784]}. */
  @Override
  public String toString() {
    return dataType.toString() + shape;
  }
}
