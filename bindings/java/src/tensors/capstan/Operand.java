package capstan;

import static capstan.interop.NativeMethods.Capstan_AllAxes;
import static capstan.interop.NativeMethods.Capstan_AxisSize;
import static capstan.interop.NativeMethods.Capstan_MatMul;
import static capstan.interop.NativeMethods.Capstan_Pick;
import static capstan.interop.NativeMethods.Capstan_Size;

import java.util.Arrays;
import java.util.List;
import java.util.function.LongBinaryOperator;

/**
 * A tensor or a variable: what ops take. A variable stands for its value at the time of the call.
 * Operands broadcast as in NumPy and must have the same data type, which a plain number takes on; a
 * floating-point number beside integers is an error. A negative axis counts from the end, and an
 * empty array of axes means no axis. {@link Ops} has the ops that have no method here.
 */
public abstract class Operand extends Handle
    implements TensorValue, ArithmeticMethods, ComparisonMethods, RankingMethods, ReductionMethods {
  Operand(long handle) {
    super(handle);
  }

  /** A handle to the value, valid until {@link #releaseValue}. */
  abstract long acquireValue(long frame);

  abstract void releaseValue(long value);

  /** The type of the elements. */
  @Override
  public abstract DataType dataType();

  /** The shape. Inside a trace it may be only partly known. */
  public abstract Shape shape();

  /** The number of dimensions, which must be known. */
  public final int rank() {
    return shape().rank();
  }

  /** The number of elements, which must be known. */
  public final long elementCount() {
    return shape().elementCount();
  }

  /** The number of elements as an int32 scalar. It also serves where a trace does not know it. */
  public final Tensor size() {
    return size(DataType.INT32);
  }

  /** The number of elements as an int32, int64 or floating-point scalar. */
  public final Tensor size(DataType type) {
    return query(self -> NativeCall.tensorOf(frame -> Capstan_Size(frame, self, type.code())));
  }

  /** One dimension as an int32 scalar. It also serves where a trace does not know it. */
  public final Tensor size(int axis) {
    return size(axis, DataType.INT32);
  }

  /** One dimension as a scalar of a type, as in {@code x.sum().div(x.size(0, x.dataType()))}. */
  public final Tensor size(int axis, DataType type) {
    return query(
        self -> NativeCall.tensorOf(frame -> Capstan_AxisSize(frame, self, axis, type.code())));
  }

  /** The matrix product over the last two axes. Any axes before those broadcast. */
  public final Tensor matMul(Operand other) {
    return matMul(other, false, false);
  }

  /** The same, with the last two axes of either operand swapped first. */
  public final Tensor matMul(Operand other, boolean transposeThis, boolean transposeOther) {
    // As in PreparedOp, since a NativeCall would show in the time of a small product.
    return NativeCall.tensorOf(
        frame -> {
          long left = acquireValue(frame);
          try {
            long right = other.acquireValue(frame);
            try {
              return Capstan_MatMul(frame, left, right, transposeThis, transposeOther);
            } finally {
              other.releaseValue(right);
            }
          } finally {
            releaseValue(left);
          }
        });
  }

  /** The elements converted to another type. */
  public final Tensor cast(DataType type) {
    return Ops.cast(this, type);
  }

  /** The same elements in another shape. One dimension may be -1, for whatever is left. */
  public final Tensor reshape(long... dims) {
    return withConstant(Ops.RESHAPE, Tensor.of(dims));
  }

  /** The same elements in the shape that an integer vector gives. */
  public final Tensor reshape(Operand shape) {
    return Ops.reshape(this, shape);
  }

  /** The same elements with a new axis of size 1. */
  public final Tensor expandDims(int axis) {
    return withConstant(Ops.EXPAND_DIMS, Tensor.scalar(axis));
  }

  /** The same elements without any axis of size 1. */
  public final Tensor squeeze() {
    return Ops.squeeze(this);
  }

  /** The same elements without these axes, which must have size 1. */
  public final Tensor squeeze(int... axes) {
    long[] dims = Arrays.stream(axes).asLongStream().toArray();
    return dims.length == 0
        ? Ops.identity(this)
        : Ops.squeeze(this, new Ops.SqueezeOptions().squeezeDims(dims));
  }

  /** The axes in reverse. */
  public final Tensor transpose() {
    return withConstant(Ops.TRANSPOSE, allAxes(true));
  }

  /** The axes in this order. */
  public final Tensor transpose(int... order) {
    return withConstant(Ops.TRANSPOSE, Tensor.of(order));
  }

  /** Equal parts along the first axis. */
  public final List<Tensor> split(int count) {
    return split(count, 0);
  }

  /** Equal parts along an axis. */
  public final List<Tensor> split(int count, int axis) {
    try (Tensor along = Tensor.scalar(axis)) {
      return Ops.split(along, this, count);
    }
  }

  /** The rows at these indices. For a variable the gradient is sparse. */
  public final Tensor gather(Operand indices) {
    return gather(indices, 0);
  }

  /** The slices at these indices along an axis. */
  public Tensor gather(Operand indices, int axis) {
    try (Tensor along = Tensor.scalar(axis)) {
      return Ops.gatherV2(this, indices, along);
    }
  }

  /** What lies at these positions of the first axes. Negative ones count from the end. */
  public final Tensor get(long... indices) {
    return get(Arrays.stream(indices).mapToObj(Subscript::at).toArray(Subscript[]::new));
  }

  /** What lies at integer positions, or where a bool mask is true, as in NumPy. */
  public final Tensor get(Operand... indices) {
    return get(Arrays.stream(indices).map(Subscript::at).toArray(Subscript[]::new));
  }

  /** A part, as in NumPy's indexing. */
  public final Tensor get(Subscript... subscripts) {
    long[] numbers = Subscript.encode(subscripts);
    try (NativeCall call = new NativeCall()) {
      long value = call.value(this);
      long[] tensors = call.values(Subscript.tensorsIn(subscripts));
      return call.tensor(
          Capstan_Pick(call.frame(), value, numbers, subscripts.length, tensors, tensors.length));
    }
  }

  /** Takes over the {@code Capstan_Result} of a function of the frame and the value. */
  final Tensor apply(LongBinaryOperator function) {
    try (NativeCall call = new NativeCall()) {
      return call.tensor(function.applyAsLong(call.frame(), call.value(this)));
    }
  }

  final Tensor withConstant(OpType op, Tensor constant) {
    try (constant) {
      return op.prepare().call(this, constant);
    }
  }

  final Tensor allAxes(boolean reversed) {
    return query(self -> NativeCall.tensorOf(frame -> Capstan_AllAxes(frame, self, reversed)));
  }
}
