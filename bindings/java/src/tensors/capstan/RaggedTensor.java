package capstan;

import static capstan.interop.NativeMethods.Capstan_RowSplits;

import java.lang.reflect.Array;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Objects;
import java.util.stream.Collectors;
import java.util.stream.IntStream;

/**
 * A tensor whose rows differ in length: its values end to end, and the places where rows begin. Its
 * tensors belong to their scopes as any others do. Closing it closes them.
 */
public final class RaggedTensor implements TensorValue, AutoCloseable {
  private final List<Tensor> tensors;

  RaggedTensor(List<Tensor> tensors) {
    this.tensors = tensors;
  }

  /**
   * Makes one of its parts, which must fit each other.
   *
   * @param values the values of every row in turn, along the first axis
   * @param rowSplits where each row begins, and then where the last one ends: int64 or int32
   * @param innerRowSplits the same for each further ragged dimension, of which the last cuts the
   *     values
   */
  public static RaggedTensor of(Tensor values, Tensor rowSplits, Tensor... innerRowSplits) {
    List<Tensor> parts = new ArrayList<>(List.of(values, rowSplits));
    parts.addAll(Arrays.asList(innerRowSplits));
    RaggedTensor ragged = new RaggedTensor(List.copyOf(parts));
    ragged.parts().check();
    return ragged;
  }

  /** Copies rows of primitives or strings: {@code ofRows(new float[][] {{1, 2}, {}, {3}})}. */
  public static RaggedTensor ofRows(Object[] rows) {
    Class<?> type = rows.getClass().getComponentType().getComponentType();
    if (type == null) {
      throw new IllegalArgumentException("not an array of rows: " + rows.getClass().getTypeName());
    }
    long[] lengths = Arrays.stream(rows).mapToLong(Array::getLength).toArray();
    Object flat = Array.newInstance(type, Math.toIntExact(Arrays.stream(lengths).sum()));
    int position = 0;
    for (Object row : rows) {
      System.arraycopy(row, 0, flat, position, Array.getLength(row));
      position += Array.getLength(row);
    }
    try (Tensor given = Tensor.of(lengths)) {
      return ofRowLengths(Tensor.ofNested(flat), given);
    }
  }

  /** Cuts values into rows of these lengths. */
  public static RaggedTensor ofRowLengths(Tensor values, Operand lengths) {
    try (NativeCall call = new NativeCall()) {
      return of(values, call.tensor(Capstan_RowSplits(call.frame(), call.value(lengths))));
    }
  }

  /** The values of every innermost row in turn. */
  public Tensor values() {
    return tensors.get(0);
  }

  /** The row splits of each ragged dimension, from the outermost. */
  public List<Tensor> rowSplits() {
    return tensors.subList(1, tensors.size());
  }

  @Override
  public DataType dataType() {
    return values().dataType();
  }

  /** Each innermost row as a tensor. */
  public List<Tensor> toRows() {
    long[] splits = tensors.get(tensors.size() - 1).toLongArray();
    return IntStream.range(1, splits.length)
        .mapToObj(end -> values().get(Subscript.range(splits[end - 1], splits[end])))
        .toList();
  }

  /** The rows, padded to the longest with zero or the empty string. */
  public Tensor toDense() {
    return parts().toDense(null);
  }

  /** The rows, padded to the longest with a scalar. */
  public Tensor toDense(Operand filler) {
    return parts().toDense(Objects.requireNonNull(filler, "filler"));
  }

  /** Each value with its index. */
  public SparseTensor toSparse() {
    return parts().toSparse();
  }

  /** Closes its tensors. */
  @Override
  public void close() {
    tensors.forEach(Tensor::close);
  }

  /** Text that shows its tensors. */
  @Override
  public String toString() {
    String splits = rowSplits().stream().map(Tensor::toString).collect(Collectors.joining(", "));
    return "ragged tensor of values " + values() + ", row splits " + splits;
  }

  Parts parts() {
    return new Parts(tensors.size() - 1, tensors);
  }
}
