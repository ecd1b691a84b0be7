package capstan;

import java.util.Arrays;
import java.util.Objects;
import java.util.function.ToIntFunction;
import java.util.stream.LongStream;

/**
 * A tensor's dimensions. In a trace or a signature, some of them or even the rank may be unknown.
 * Asking for such a one as a number throws {@link IllegalStateException}; {@link Operand#size(int,
 * DataType)} gives a tensor.
 */
public final class Shape {
  /** What to write for a dimension that is not known. */
  public static final long UNKNOWN_SIZE = -1;

  /** The shape of unknown rank. */
  public static final Shape UNKNOWN = new Shape(null);

  /** The shape with no dimensions. */
  public static final Shape SCALAR = new Shape(new long[0]);

  private final long[] dims;

  private Shape(long[] dims) {
    this.dims = dims;
  }

  /** A shape of these sizes, each of which may be {@link #UNKNOWN_SIZE}. */
  public static Shape of(long... dims) {
    Shape shape = new Shape(dims.clone());
    for (long dim : shape.dims) {
      if (dim < UNKNOWN_SIZE) {
        throw new IllegalArgumentException(
            "a dimension cannot be " + dim + "; an unknown one is -1");
      }
    }
    return shape;
  }

  /** Reads a shape from a function that fills in what fits of it and returns the rank. */
  static Shape read(ToIntFunction<long[]> fill) {
    long[] dims = new long[6];
    int rank = fill.applyAsInt(dims);
    if (rank > dims.length) {
      dims = new long[rank];
      fill.applyAsInt(dims);
    }
    return rank < 0 ? UNKNOWN : new Shape(Arrays.copyOf(dims, rank));
  }

  /** Whether the number of dimensions is known. */
  public boolean hasRank() {
    return dims != null;
  }

  /** Whether the rank and every dimension are known. */
  public boolean isKnown() {
    if (dims == null) {
      return false;
    }
    for (long dim : dims) {
      if (dim < 0) {
        return false;
      }
    }
    return true;
  }

  /** Whether one dimension is known. A negative axis counts from the end. */
  public boolean isKnown(int axis) {
    return rawDimension(axis) >= 0;
  }

  /** The number of dimensions, which must be known. */
  public int rank() {
    if (dims == null) {
      throw notKnown("the rank", "Ops.rank(x)");
    }
    return dims.length;
  }

  /** One dimension, which must be known. A negative axis counts from the end. */
  public long get(int axis) {
    long dim = rawDimension(axis);
    if (dim < 0) {
      throw notKnown("dimension " + axis, "x.size(" + axis + ", x.dataType())");
    }
    return dim;
  }

  /** The number of elements, which must be known. */
  public long elementCount() {
    if (!isKnown()) {
      throw notKnown("the element count", "x.size(x.dataType())");
    }
    long count = 1;
    for (long dim : dims) {
      count = Math.multiplyExact(count, dim);
    }
    return count;
  }

  /** A copy of the dimensions, which must all be known. */
  public long[] toArray() {
    if (!isKnown()) {
      throw notKnown("a dimension", "Ops.shape(x)");
    }
    return dims.clone();
  }

  /** The dimensions from {@code begin} up to but without {@code end}, known or not. */
  public Shape slice(int begin, int end) {
    if (dims == null) {
      return UNKNOWN;
    }
    Objects.checkFromToIndex(begin, end, dims.length);
    return new Shape(Arrays.copyOfRange(dims, begin, end));
  }

  /** These dimensions and then another shape's, known or not. */
  public Shape concat(Shape other) {
    return dims == null || other.dims == null
        ? UNKNOWN
        : new Shape(LongStream.concat(Arrays.stream(dims), Arrays.stream(other.dims)).toArray());
  }

  /** The rank as the library takes it: -1 if it is unknown. */
  int rawRank() {
    return dims == null ? -1 : dims.length;
  }

  /** As the library takes them: -1 if unknown, and null for an unknown rank. Not to be changed. */
  long[] dims() {
    return dims;
  }

  @Override
  public boolean equals(Object other) {
    return other instanceof Shape shape && Arrays.equals(dims, shape.dims);
  }

  @Override
  public int hashCode() {
    return Arrays.hashCode(dims);
  }

  /** Text such as {@code [?,28,28]}, or {@code [*]} for an unknown rank. */
  @Override
  public String toString() {
    return dims == null ? "[*]" : Arrays.toString(dims).replace("-1", "?").replace(" ", "");
  }

  private long rawDimension(int axis) {
    if (dims == null) {
      return UNKNOWN_SIZE;
    }
    if (axis < -dims.length || axis >= dims.length) {
      throw new IndexOutOfBoundsException("the shape " + this + " has no axis " + axis);
    }
    return dims[axis < 0 ? axis + dims.length : axis];
  }

  private IllegalStateException notKnown(String what, String cure) {
    return new IllegalStateException(
        ("%s of the shape %s is not known until the function runs; for a tensor x, %s gives it as"
                + " a tensor")
            .formatted(what, this, cure));
  }
}
