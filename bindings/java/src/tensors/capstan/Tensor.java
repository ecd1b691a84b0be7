package capstan;

import static capstan.interop.NativeMethods.Capstan_Eye;
import static capstan.interop.NativeMethods.Capstan_FormatTensor;
import static capstan.interop.NativeMethods.Capstan_LinSpace;
import static capstan.interop.NativeMethods.Capstan_NewFloatScalar;
import static capstan.interop.NativeMethods.Capstan_NewIntegerScalar;
import static capstan.interop.NativeMethods.Capstan_TensorByteSize;
import static capstan.interop.NativeMethods.Capstan_TensorIsSymbolic;
import static capstan.interop.NativeMethods.Capstan_TensorShape;
import static capstan.interop.NativeMethods.TFE_DeleteTensorHandle;
import static capstan.interop.NativeMethods.TFE_TensorHandleDataType;

import capstan.interop.NativeMethods;
import java.nio.Buffer;
import java.nio.DoubleBuffer;
import java.nio.FloatBuffer;
import java.nio.IntBuffer;
import java.nio.LongBuffer;
import java.util.List;
import java.util.Objects;

/**
 * An immutable array of any rank, or inside a trace a stand-in for one. Threads may share it.
 *
 * <p>A new tensor belongs to this thread's innermost {@link TensorScope}, and is closed with it.
 * With no scope open, it lasts until it is closed or collected. Elements go in and out in row-major
 * order. Copying out as a floating-point type may round; any other element that the type cannot
 * hold is an error, and {@link #cast} converts at a loss.
 *
 * <p>{@link #equal} compares elements. As for arrays, {@code equals} says whether two references
 * are to one object.
 */
public final class Tensor extends Operand implements ReadingMethods {
  /** Its owner, or null. */
  TensorScope scope;

  // Read from the library when first needed.
  private DataType dataType;
  private Shape shape;

  private Tensor(long handle) {
    super(handle);
  }

  /** Takes over a {@code TFE_TensorHandle}. For 0 it gives null. */
  static Tensor adopt(long handle) {
    return adopt(ThreadState.current(), handle);
  }

  static Tensor adopt(ThreadState state, long handle) {
    if (handle == 0) {
      return null;
    }
    Tensor tensor = new Tensor(handle);
    TensorScope scope = state.scope();
    if (scope == null) {
      tensor.leaveToCollector(handle);
    } else {
      scope.add(tensor);
    }
    return tensor;
  }

  /** A float32 vector. */
  public static Tensor of(float... elements) {
    return of(elements, new long[] {elements.length});
  }

  /** A float32 tensor of these dimensions. */
  public static Tensor of(float[] elements, long... dims) {
    return Elements.toTensor(DataType.FLOAT32, FloatBuffer.wrap(elements), dims);
  }

  /** A float64 vector. */
  public static Tensor of(double... elements) {
    return of(elements, new long[] {elements.length});
  }

  /** A float64 tensor of these dimensions. */
  public static Tensor of(double[] elements, long... dims) {
    return Elements.toTensor(DataType.FLOAT64, DoubleBuffer.wrap(elements), dims);
  }

  /** An int32 vector. */
  public static Tensor of(int... elements) {
    return of(elements, new long[] {elements.length});
  }

  /** An int32 tensor of these dimensions. */
  public static Tensor of(int[] elements, long... dims) {
    return Elements.toTensor(DataType.INT32, IntBuffer.wrap(elements), dims);
  }

  /** An int64 vector. */
  public static Tensor of(long... elements) {
    return of(elements, new long[] {elements.length});
  }

  /** An int64 tensor of these dimensions. */
  public static Tensor of(long[] elements, long... dims) {
    return Elements.toTensor(DataType.INT64, LongBuffer.wrap(elements), dims);
  }

  /** A bool vector. */
  public static Tensor of(boolean... elements) {
    return of(elements, new long[] {elements.length});
  }

  /** A bool tensor of these dimensions. */
  public static Tensor of(boolean[] elements, long... dims) {
    return Elements.toTensor(DataType.BOOL, Elements.bytesOf(elements), dims);
  }

  /** A string vector, in UTF-8. */
  public static Tensor of(String... elements) {
    return of(elements, new long[] {elements.length});
  }

  /** A string tensor of these dimensions, in UTF-8. */
  public static Tensor of(String[] elements, long... dims) {
    return ofByteStrings(Elements.utf8(elements), dims);
  }

  /** A vector of a buffer's remaining elements, of its own type. */
  public static Tensor of(Buffer elements) {
    return of(elements, elements.remaining());
  }

  /** A tensor of these dimensions from a buffer's remaining elements, of its own type. */
  public static Tensor of(Buffer elements, long... dims) {
    return Elements.toTensor(Elements.typeOf(elements), elements, dims);
  }

  /**
   * A tensor whose elements have the bits of what remains in a buffer: pixels as uint8, say, or
   * pairs of floats as complex64. With no dimensions it is a scalar.
   */
  public static Tensor of(DataType type, Buffer bits, long... dims) {
    Elements.requireNativeOrder(Objects.requireNonNull(bits), type);
    return Elements.toTensor(type, bits, dims);
  }

  /** A tensor of a rectangular array of any depth, such as a {@code float[][]}. */
  public static Tensor ofNested(Object array) {
    return NestedArrays.toTensor(array);
  }

  /** A string vector of arbitrary bytes. */
  public static Tensor ofByteStrings(byte[][] elements) {
    return ofByteStrings(elements, elements.length);
  }

  /** A string tensor of these dimensions, of arbitrary bytes. */
  public static Tensor ofByteStrings(byte[][] elements, long... dims) {
    return Elements.toTensor(elements, dims);
  }

  /** A float32 scalar. */
  public static Tensor scalar(float value) {
    return scalar(DataType.FLOAT32, value);
  }

  /** A float64 scalar. */
  public static Tensor scalar(double value) {
    return scalar(DataType.FLOAT64, value);
  }

  /** An int32 scalar. */
  public static Tensor scalar(int value) {
    return scalar(DataType.INT32, value);
  }

  /** An int64 scalar. */
  public static Tensor scalar(long value) {
    return of(new long[] {value}, Shape.SCALAR.dims());
  }

  /** A bool scalar. */
  public static Tensor scalar(boolean value) {
    return of(new boolean[] {value}, Shape.SCALAR.dims());
  }

  /** A string scalar. */
  public static Tensor scalar(String value) {
    return of(new String[] {value}, Shape.SCALAR.dims());
  }

  /** A scalar of a floating-point or complex type. */
  public static Tensor scalar(DataType type, double value) {
    return NativeCall.tensorOf(frame -> Capstan_NewFloatScalar(frame, type.code(), value));
  }

  /** A scalar of any numeric type that can hold the value. */
  public static Tensor scalar(DataType type, long value) {
    return NativeCall.tensorOf(frame -> Capstan_NewIntegerScalar(frame, type.code(), value));
  }

  /** A float32 tensor of zeros. */
  public static Tensor zeros(long... dims) {
    return zeros(DataType.FLOAT32, dims);
  }

  /** A tensor of zeros. */
  public static Tensor zeros(DataType type, long... dims) {
    return full(type, 0, dims);
  }

  /** A float32 tensor of ones. */
  public static Tensor ones(long... dims) {
    return ones(DataType.FLOAT32, dims);
  }

  /** A tensor of ones. */
  public static Tensor ones(DataType type, long... dims) {
    return full(type, 1, dims);
  }

  /** A tensor with the same value everywhere. */
  public static Tensor full(DataType type, double value, long... dims) {
    return filled(scalar(type, value), dims);
  }

  /** A tensor with the same value everywhere. */
  public static Tensor full(DataType type, long value, long... dims) {
    return filled(scalar(type, value), dims);
  }

  private static Tensor filled(Tensor element, long[] dims) {
    try (element;
        Tensor shape = of(dims)) {
      return Ops.fill(shape, element);
    }
  }

  /** The int32 numbers from 0 up to but without {@code limit}. */
  public static Tensor range(int limit) {
    return range(DataType.INT32, 0, limit, 1);
  }

  /** The numbers from {@code start} in steps, up to but without {@code limit}. */
  public static Tensor range(DataType type, double start, double limit, double step) {
    try (Tensor first = scalar(type, start);
        Tensor end = scalar(type, limit);
        Tensor delta = scalar(type, step)) {
      return Ops.range(first, end, delta);
    }
  }

  /** The numbers from {@code start} in steps, up to but without {@code limit}. */
  public static Tensor range(DataType type, long start, long limit, long step) {
    try (Tensor first = scalar(type, start);
        Tensor end = scalar(type, limit);
        Tensor delta = scalar(type, step)) {
      return Ops.range(first, end, delta);
    }
  }

  /** Evenly spaced float32 numbers, of which the last is {@code stop}. */
  public static Tensor linSpace(double start, double stop, int count) {
    return linSpace(DataType.FLOAT32, start, stop, count);
  }

  /** Evenly spaced floating-point numbers, of which the last is {@code stop}. */
  public static Tensor linSpace(DataType type, double start, double stop, int count) {
    return NativeCall.tensorOf(frame -> Capstan_LinSpace(frame, start, stop, count, type.code()));
  }

  /** A float32 identity matrix. */
  public static Tensor eye(int size) {
    return eye(DataType.FLOAT32, size, size);
  }

  /** A matrix with ones on its diagonal, and zeros elsewhere. */
  public static Tensor eye(DataType type, int rows, int columns) {
    return NativeCall.tensorOf(frame -> Capstan_Eye(frame, rows, columns, type.code()));
  }

  /** Joins the parts along their first axis. */
  public static Tensor concat(List<? extends Operand> parts) {
    return concat(parts, 0);
  }

  /** Joins the parts along an axis that they have. */
  public static Tensor concat(List<? extends Operand> parts, int axis) {
    try (Tensor along = scalar(axis)) {
      // The op needs two parts. A split into one checks the axis too.
      return parts.size() == 1
          ? Ops.split(along, parts.get(0), 1).get(0)
          : Ops.concatV2(parts, along);
    }
  }

  /** Joins parts of one shape along a new first axis. */
  public static Tensor stack(List<? extends Operand> parts) {
    return stack(parts, 0);
  }

  /** Joins parts of one shape along a new axis. */
  public static Tensor stack(List<? extends Operand> parts, int axis) {
    return Ops.pack(parts, new Ops.PackOptions().axis(axis));
  }

  /** The elements of {@code ifTrue} where the condition holds, and elsewhere of {@code ifFalse}. */
  public static Tensor where(Operand condition, Operand ifTrue, Operand ifFalse) {
    return Ops.selectV2(condition, ifTrue, ifFalse);
  }

  @Override
  public DataType dataType() {
    requireOpen();
    DataType known = dataType;
    if (known == null) {
      known = query(handle -> DataType.fromCode(TFE_TensorHandleDataType(handle)));
      dataType = known;
    }
    return known;
  }

  @Override
  public Shape shape() {
    requireOpen();
    Shape known = shape;
    if (known == null) {
      known = query(handle -> Shape.read(dims -> Capstan_TensorShape(handle, dims, dims.length)));
      shape = known;
    }
    return known;
  }

  /** Whether it stands for a value inside a trace, and so has no elements to read. */
  public boolean isSymbolic() {
    return query(NativeMethods::Capstan_TensorIsSymbolic);
  }

  /** Takes this tensor out of its scope, so that it lasts until it is closed or collected. */
  public Tensor keep() {
    long handle = pin();
    try {
      leaveToCollector(handle);
      return this;
    } finally {
      unpin();
    }
  }

  /** Hands this tensor to the scope around its own. If there is none, it is kept. */
  public Tensor moveToOuterScope() {
    requireOpen();
    TensorScope owner = scope;
    TensorScope outer = owner == null ? null : owner.openOuter();
    if (outer == null) {
      return keep();
    }
    outer.add(this);
    return this;
  }

  /**
   * The mask that a padded sequence carries, or null: bools [batch, time] that are true at its real
   * steps.
   *
   * @throws InvalidArgumentException if an op that moved the steps has lost the mask
   */
  public Tensor getMask() {
    return adopt(NativeCall.get(this, NativeMethods::Capstan_TensorMask));
  }

  /**
   * The same values with a mask, which layers then heed: bools with this tensor's leading
   * dimensions, true at its real steps. Null is none.
   */
  public Tensor withMask(Operand mask) {
    try (NativeCall call = new NativeCall()) {
      return call.tensor(
          NativeMethods.Capstan_WithMask(
              call.frame(), call.pointer(this), call.optionalValue(mask)));
    }
  }

  /** The same values with no mask, so that padding counts as data. */
  public Tensor withoutMask() {
    return withMask(null);
  }

  /** Text such as {@code float32[2] [12, 30]}, with a line for each row. It may be abridged. */
  @Override
  public String toString() {
    return isClosed()
        ? "closed tensor"
        : Results.text(NativeCall.get(this, NativeMethods::Capstan_FormatTensor));
  }

  @Override
  long acquireValue(long frame) {
    return pin();
  }

  @Override
  void releaseValue(long value) {
    unpin();
  }

  private void leaveToCollector(long handle) {
    synchronized (this) {
      scope = null;
      freeWhenUnreachable(NativeMethods::TFE_DeleteTensorHandle);
    }
    Collector.account(Capstan_TensorByteSize(handle));
  }
}
