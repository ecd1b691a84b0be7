package capstan;

import java.util.Arrays;
import java.util.function.ToIntFunction;

/**
 * A tensor's dimensions. In a trace or a signature, some of them or even the rank may be unknown.
 */
public final class Shape {
  /** The size of a dimension that is not known. */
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
        throw new IllegalArgumentException("a negative dimension in " + Arrays.toString(dims));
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

  /** The number of dimensions, or -1 if that is unknown. */
  public int rank() {
    return dims == null ? -1 : dims.length;
  }

  /** The size along an axis, or {@link #UNKNOWN_SIZE}. A negative axis counts from the end. */
  public long get(int axis) {
    if (dims == null) {
      return UNKNOWN_SIZE;
    }
    if (axis < -dims.length || axis >= dims.length) {
      throw new IndexOutOfBoundsException("the shape " + this + " has no axis " + axis);
    }
    return dims[axis < 0 ? axis + dims.length : axis];
  }

  /** Whether the rank and every dimension are known. */
  public boolean isKnown() {
    return elementCount() >= 0;
  }

  /** The product of the dimensions, or -1 if any is unknown. */
  public long elementCount() {
    if (dims == null) {
      return UNKNOWN_SIZE;
    }
    long count = 1;
    for (long dim : dims) {
      if (dim < 0) {
        return UNKNOWN_SIZE;
      }
      count = Math.multiplyExact(count, dim);
    }
    return count;
  }

  /** A copy of the dimensions. The rank must be known. */
  public long[] toArray() {
    if (dims == null) {
      throw new IllegalStateException("the rank of this shape is unknown");
    }
    return dims.clone();
  }

  /** Null for an unknown rank. Not to be changed. */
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

  /** Text such as {@code [?,28,28]}, or {@code [...]} for an unknown rank. */
  @Override
  public String toString() {
    return dims == null ? "[...]" : Arrays.toString(dims).replace("-1", "?").replace(" ", "");
  }
}
