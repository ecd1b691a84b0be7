package capstan;

import static capstan.interop.NativeMethods.Capstan_DenseGradient;

import java.util.Objects;

/** A gradient that may be sparse: some rows of its source, as a gather or an embedding gives. */
public final class Gradient implements AutoCloseable {
  private final Tensor values;
  private final Tensor rowIndices;
  private final Operand source;

  Gradient(Tensor values, Tensor rowIndices, Operand source) {
    this.values = Objects.requireNonNull(values, "values");
    this.rowIndices = rowIndices;
    this.source = source;
  }

  /** A dense gradient. */
  public static Gradient dense(Tensor values) {
    return new Gradient(values, null, null);
  }

  /** A gradient of {@code source} with one row of {@code values} for each of {@code rowIndices}. */
  public static Gradient sparse(Tensor values, Tensor rowIndices, Operand source) {
    return new Gradient(values, Objects.requireNonNull(rowIndices), Objects.requireNonNull(source));
  }

  /** The whole gradient, or if it is sparse its rows. */
  public Tensor values() {
    return values;
  }

  /** The row of the source that each row of values belongs to, or null. Repeated rows add up. */
  public Tensor rowIndices() {
    return rowIndices;
  }

  /** Whether it holds only some rows. */
  public boolean isSparse() {
    return rowIndices != null;
  }

  /** A new tensor of the source's shape. */
  public Tensor toDense() {
    if (!isSparse()) {
      return Ops.identity(values);
    }
    try (NativeCall call = new NativeCall()) {
      long rows = call.pointer(values);
      long indices = call.pointer(rowIndices);
      long like = call.pointer(source);
      return Tensor.adopt(
          call.check(Capstan_DenseGradient(call.frame(), rows, indices, like, call.status())));
    }
  }

  /** Closes its tensors, which their scope would do too. */
  @Override
  public void close() {
    values.close();
    if (rowIndices != null) {
      rowIndices.close();
    }
  }
}
