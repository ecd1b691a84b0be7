package capstan;

import static capstan.interop.NativeMethods.CAPSTAN_OPEN;
import static capstan.interop.NativeMethods.CAPSTAN_SUBSCRIPT_ELLIPSIS;
import static capstan.interop.NativeMethods.CAPSTAN_SUBSCRIPT_INDEX;
import static capstan.interop.NativeMethods.CAPSTAN_SUBSCRIPT_NEW_AXIS;
import static capstan.interop.NativeMethods.CAPSTAN_SUBSCRIPT_RANGE;

import java.nio.LongBuffer;

/** What {@link Operand#get(Subscript...)} takes along one axis, as in NumPy's basic indexing. */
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

  private Subscript(int kind, long begin, long end, long stride) {
    this.kind = kind;
    this.begin = begin;
    this.end = end;
    this.stride = stride;
  }

  /** One position, which removes the axis. Negative positions count from the end. */
  public static Subscript at(long index) {
    return new Subscript(CAPSTAN_SUBSCRIPT_INDEX, index, 0, 1);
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
    for (Subscript subscript : subscripts) {
      numbers.put(subscript.kind).put(subscript.begin).put(subscript.end).put(subscript.stride);
    }
    return numbers.array();
  }
}
