package capstan;

import static capstan.interop.NativeMethods.CAPSTAN_OPEN;
import static capstan.interop.NativeMethods.CAPSTAN_SUBSCRIPT_ELLIPSIS;
import static capstan.interop.NativeMethods.CAPSTAN_SUBSCRIPT_INDEX;
import static capstan.interop.NativeMethods.CAPSTAN_SUBSCRIPT_NEW_AXIS;
import static capstan.interop.NativeMethods.CAPSTAN_SUBSCRIPT_RANGE;
import static capstan.interop.NativeMethods.CAPSTAN_SUBSCRIPT_TENSOR;

import java.nio.LongBuffer;
import java.util.ArrayList;
import java.util.List;
import java.util.Objects;

/** What {@link Operand#get(Subscript...)} takes along one axis, as in NumPy's indexing. */
public final class Subscript {
  /** The whole axis: NumPy's {@code :}. */
  public static final Subscript ALL = range(CAPSTAN_OPEN, CAPSTAN_OPEN);

  /** A new axis of size 1. */
  public static final Subscript NEW_AXIS = new Subscript(CAPSTAN_SUBSCRIPT_NEW_AXIS, 0, 0, 1);

  /** All the axes that the other subscripts leave: NumPy's {@code ...}. */
  public static final Subscript ELLIPSIS = new Subscript(CAPSTAN_SUBSCRIPT_ELLIPSIS, 0, 0, 1);

  private final int kind;
  private final long begin;
  private final long end;
  private final long stride;
  private final Operand tensor;

  private Subscript(int kind, long begin, long end, long stride) {
    this(kind, begin, end, stride, null);
  }

  private Subscript(int kind, long begin, long end, long stride, Operand tensor) {
    this.tensor = tensor;
    this.kind = kind;
    this.begin = begin;
    this.end = end;
    this.stride = stride;
  }

  /** One position, which removes the axis. Negative positions count from the end. */
  public static Subscript at(long index) {
    return new Subscript(CAPSTAN_SUBSCRIPT_INDEX, index, 0, 1);
  }

  /** The positions that integers give, or those where a bool mask of any rank is true. */
  public static Subscript at(Operand indices) {
    return new Subscript(CAPSTAN_SUBSCRIPT_TENSOR, 0, 0, 1, Objects.requireNonNull(indices));
  }

  /** The positions from {@code begin} up to but without {@code end}. */
  public static Subscript range(long begin, long end) {
    return new Subscript(CAPSTAN_SUBSCRIPT_RANGE, begin, end, 1);
  }

  /** The positions from {@code begin} on. */
  public static Subscript from(long begin) {
    return range(begin, CAPSTAN_OPEN);
  }

  /** The positions before {@code end}. */
  public static Subscript until(long end) {
    return range(CAPSTAN_OPEN, end);
  }

  /** This range with another stride. {@code ALL.step(-1)} reverses an axis. */
  public Subscript step(long stride) {
    if (kind != CAPSTAN_SUBSCRIPT_RANGE) {
      throw new IllegalStateException("only a range has a step");
    }
    return new Subscript(kind, begin, end, stride);
  }

  static long[] encode(Subscript[] subscripts) {
    LongBuffer numbers = LongBuffer.allocate(4 * subscripts.length);
    int tensors = 0;
    for (Subscript subscript : subscripts) {
      long begin = subscript.tensor == null ? subscript.begin : tensors++;
      numbers.put(subscript.kind).put(begin).put(subscript.end).put(subscript.stride);
    }
    return numbers.array();
  }

  static List<Operand> tensorsIn(Subscript[] subscripts) {
    List<Operand> tensors = new ArrayList<>();
    for (Subscript subscript : subscripts) {
      if (subscript.tensor != null) {
        tensors.add(subscript.tensor);
      }
    }
    return tensors;
  }
}
