package capstan;

import java.util.List;
import java.util.Objects;

/**
 * A tensor of which only some elements are stored, each with its index. Its three tensors belong to
 * their scopes as any others do. Closing it closes them.
 */
public final class SparseTensor implements TensorValue, AutoCloseable {
  private final List<Tensor> tensors;

  SparseTensor(List<Tensor> tensors) {
    this.tensors = tensors;
  }

  /**
   * Makes one of its parts, which must fit each other.
   *
   * @param indices an int64 matrix with a row for each value, in any order, and a column for each
   *     axis
   * @param values a vector
   * @param denseShape the dimensions, as an int64 vector
   */
  public static SparseTensor of(Tensor indices, Tensor values, Tensor denseShape) {
    SparseTensor sparse = new SparseTensor(List.of(indices, values, denseShape));
    sparse.parts().check();
    return sparse;
  }

  /** The same from arrays: {@code of(new long[][] {{0, 3}, {1, 0}}, Tensor.of(1f, 2f), 2, 5)}. */
  public static SparseTensor of(long[][] indices, Tensor values, long... dims) {
    Tensor matrix =
        indices.length == 0 ? Tensor.of(new long[0], 0, dims.length) : Tensor.ofNested(indices);
    return of(matrix, values, Tensor.of(dims));
  }

  /** The elements of a tensor that are not zero, or the empty string. */
  public static SparseTensor ofDense(Operand dense) {
    return Parts.of(dense).toSparse();
  }

  /** The index of each value, as the rows of an int64 matrix. */
  public Tensor indices() {
    return tensors.get(0);
  }

  /** The stored elements, as a vector. */
  public Tensor values() {
    return tensors.get(1);
  }

  /** The dimensions, as an int64 vector. */
  public Tensor denseShape() {
    return tensors.get(2);
  }

  @Override
  public DataType dataType() {
    return values().dataType();
  }

  /** Every element, with zero or the empty string for those not stored. No index may repeat. */
  public Tensor toDense() {
    return parts().toDense(null);
  }

  /** Every element, with a scalar for those that are not stored. */
  public Tensor toDense(Operand filler) {
    return parts().toDense(Objects.requireNonNull(filler, "filler"));
  }

  /** Closes its three tensors. */
  @Override
  public void close() {
    tensors.forEach(Tensor::close);
  }

  /** Text that shows its three tensors. */
  @Override
  public String toString() {
    return "sparse tensor of indices %s, values %s, shape %s".formatted(tensors.toArray());
  }

  Parts parts() {
    return new Parts(Parts.SPARSE, tensors);
  }
}
