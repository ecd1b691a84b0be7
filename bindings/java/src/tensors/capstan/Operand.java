package capstan;

import static capstan.interop.NativeMethods.Capstan_AllAxes;
import static capstan.interop.NativeMethods.Capstan_AxisSize;
import static capstan.interop.NativeMethods.Capstan_MatMul;
import static capstan.interop.NativeMethods.Capstan_Size;
import static capstan.interop.NativeMethods.Capstan_Subscript;

import java.util.Arrays;
import java.util.List;

/**
 * A tensor or a variable: what ops take. A variable stands for its value at the time of the call.
 * Operands broadcast as in NumPy and must have the same data type, which a plain number takes on; a
 * floating-point number beside integers is an error. A negative axis counts from the end, and an
 * empty array of axes means no axis. {@link Ops} has the ops that have no method here.
 */
public abstract class Operand extends Handle implements TensorValue {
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

  /** {@code this + other}. */
  public final Tensor add(Operand other) {
    return Ops.addV2(this, other);
  }

  /** {@code this + number}. */
  public final Tensor add(double number) {
    return Ops.ADD_V2.prepare().callWith(this, number, false);
  }

  /** {@code this + number}. */
  public final Tensor add(long number) {
    return Ops.ADD_V2.prepare().callWith(this, number, false);
  }

  /** {@code this - other}. */
  public final Tensor sub(Operand other) {
    return Ops.sub(this, other);
  }

  /** {@code this - number}. */
  public final Tensor sub(double number) {
    return Ops.SUB.prepare().callWith(this, number, false);
  }

  /** {@code this - number}. */
  public final Tensor sub(long number) {
    return Ops.SUB.prepare().callWith(this, number, false);
  }

  /** {@code this * other}. */
  public final Tensor mul(Operand other) {
    return Ops.mul(this, other);
  }

  /** {@code this * number}. */
  public final Tensor mul(double number) {
    return Ops.MUL.prepare().callWith(this, number, false);
  }

  /** {@code this * number}. */
  public final Tensor mul(long number) {
    return Ops.MUL.prepare().callWith(this, number, false);
  }

  /** {@code this / other}. For integers it rounds towards zero, as in Java. */
  public final Tensor div(Operand other) {
    return Ops.div(this, other);
  }

  /** {@code this / number}. */
  public final Tensor div(double number) {
    return Ops.DIV.prepare().callWith(this, number, false);
  }

  /** {@code this / number}. */
  public final Tensor div(long number) {
    return Ops.DIV.prepare().callWith(this, number, false);
  }

  /** {@code number - this}. */
  public final Tensor subFrom(double number) {
    return Ops.SUB.prepare().callWith(this, number, true);
  }

  /** {@code number - this}. */
  public final Tensor subFrom(long number) {
    return Ops.SUB.prepare().callWith(this, number, true);
  }

  /** {@code number / this}. */
  public final Tensor divInto(double number) {
    return Ops.DIV.prepare().callWith(this, number, true);
  }

  /** {@code number / this}. */
  public final Tensor divInto(long number) {
    return Ops.DIV.prepare().callWith(this, number, true);
  }

  /** Each element to the power of {@code other}. */
  public final Tensor pow(Operand other) {
    return Ops.pow(this, other);
  }

  /** Each element to the power of {@code other}. */
  public final Tensor pow(double other) {
    return Ops.POW.prepare().callWith(this, other, false);
  }

  /** Each element to the power of {@code other}. */
  public final Tensor pow(long other) {
    return Ops.POW.prepare().callWith(this, other, false);
  }

  /** The larger of this and {@code other}, element by element. */
  public final Tensor maximum(Operand other) {
    return Ops.maximum(this, other);
  }

  /** The larger of this and {@code other}, element by element. */
  public final Tensor maximum(double other) {
    return Ops.MAXIMUM.prepare().callWith(this, other, false);
  }

  /** The larger of this and {@code other}, element by element. */
  public final Tensor maximum(long other) {
    return Ops.MAXIMUM.prepare().callWith(this, other, false);
  }

  /** The smaller of this and {@code other}, element by element. */
  public final Tensor minimum(Operand other) {
    return Ops.minimum(this, other);
  }

  /** The smaller of this and {@code other}, element by element. */
  public final Tensor minimum(double other) {
    return Ops.MINIMUM.prepare().callWith(this, other, false);
  }

  /** The smaller of this and {@code other}, element by element. */
  public final Tensor minimum(long other) {
    return Ops.MINIMUM.prepare().callWith(this, other, false);
  }

  /** Where {@code this == other}. */
  public final Tensor equal(Operand other) {
    return Ops.equal(this, other);
  }

  /** Where {@code this == other}. */
  public final Tensor equal(double other) {
    return Ops.EQUAL.prepare().callWith(this, other, false);
  }

  /** Where {@code this == other}. */
  public final Tensor equal(long other) {
    return Ops.EQUAL.prepare().callWith(this, other, false);
  }

  /** Where {@code this != other}. */
  public final Tensor notEqual(Operand other) {
    return Ops.notEqual(this, other);
  }

  /** Where {@code this != other}. */
  public final Tensor notEqual(double other) {
    return Ops.NOT_EQUAL.prepare().callWith(this, other, false);
  }

  /** Where {@code this != other}. */
  public final Tensor notEqual(long other) {
    return Ops.NOT_EQUAL.prepare().callWith(this, other, false);
  }

  /** Where {@code this > other}. */
  public final Tensor greater(Operand other) {
    return Ops.greater(this, other);
  }

  /** Where {@code this > other}. */
  public final Tensor greater(double other) {
    return Ops.GREATER.prepare().callWith(this, other, false);
  }

  /** Where {@code this > other}. */
  public final Tensor greater(long other) {
    return Ops.GREATER.prepare().callWith(this, other, false);
  }

  /** Where {@code this >= other}. */
  public final Tensor greaterEqual(Operand other) {
    return Ops.greaterEqual(this, other);
  }

  /** Where {@code this >= other}. */
  public final Tensor greaterEqual(double other) {
    return Ops.GREATER_EQUAL.prepare().callWith(this, other, false);
  }

  /** Where {@code this >= other}. */
  public final Tensor greaterEqual(long other) {
    return Ops.GREATER_EQUAL.prepare().callWith(this, other, false);
  }

  /** Where {@code this < other}. */
  public final Tensor less(Operand other) {
    return Ops.less(this, other);
  }

  /** Where {@code this < other}. */
  public final Tensor less(double other) {
    return Ops.LESS.prepare().callWith(this, other, false);
  }

  /** Where {@code this < other}. */
  public final Tensor less(long other) {
    return Ops.LESS.prepare().callWith(this, other, false);
  }

  /** Where {@code this <= other}. */
  public final Tensor lessEqual(Operand other) {
    return Ops.lessEqual(this, other);
  }

  /** Where {@code this <= other}. */
  public final Tensor lessEqual(double other) {
    return Ops.LESS_EQUAL.prepare().callWith(this, other, false);
  }

  /** Where {@code this <= other}. */
  public final Tensor lessEqual(long other) {
    return Ops.LESS_EQUAL.prepare().callWith(this, other, false);
  }

  /** {@code -this}. */
  public final Tensor neg() {
    return Ops.neg(this);
  }

  /** The absolute value of each real element. */
  public final Tensor abs() {
    return Ops.abs(this);
  }

  /** The square of each element. */
  public final Tensor square() {
    return Ops.square(this);
  }

  /** The square root of each element. */
  public final Tensor sqrt() {
    return Ops.sqrt(this);
  }

  /** The exponential of each element. */
  public final Tensor exp() {
    return Ops.exp(this);
  }

  /** The natural logarithm of each element. */
  public final Tensor log() {
    return Ops.log(this);
  }

  /** The sine of each element. */
  public final Tensor sin() {
    return Ops.sin(this);
  }

  /** The cosine of each element. */
  public final Tensor cos() {
    return Ops.cos(this);
  }

  /** The hyperbolic tangent of each element. */
  public final Tensor tanh() {
    return Ops.tanh(this);
  }

  /** The logistic function of each element. */
  public final Tensor sigmoid() {
    return Ops.sigmoid(this);
  }

  /** Each element, or 0 where it is negative. */
  public final Tensor relu() {
    return Ops.relu(this);
  }

  /** The softmax over the last axis. */
  public final Tensor softmax() {
    return Ops.softmax(this);
  }

  /** The logarithm of the softmax over the last axis. */
  public final Tensor logSoftmax() {
    return Ops.logSoftmax(this);
  }

  /** The same value, through which no gradient passes. */
  public final Tensor stopGradient() {
    return Ops.stopGradient(this);
  }

  /** Each element, limited to the range from {@code low} to {@code high}. */
  public final Tensor clip(Operand low, Operand high) {
    return Ops.clipByValue(this, low, high);
  }

  /** Each element, limited to the range from {@code low} to {@code high}. */
  public final Tensor clip(double low, double high) {
    try (Tensor least = Tensor.scalar(dataType(), low);
        Tensor most = Tensor.scalar(dataType(), high)) {
      return clip(least, most);
    }
  }

  /** Each element, limited to the range from {@code low} to {@code high}. */
  public final Tensor clip(long low, long high) {
    try (Tensor least = Tensor.scalar(dataType(), low);
        Tensor most = Tensor.scalar(dataType(), high)) {
      return clip(least, most);
    }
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

  /** The sum of all elements. */
  public final Tensor sum() {
    return sum(false);
  }

  /** The sum of all elements. With {@code keepDims}, every axis stays with size 1. */
  public final Tensor sum(boolean keepDims) {
    return reduce(Ops.SUM, keepDims, allAxes(false));
  }

  /** The sum over these axes. */
  public final Tensor sum(int... axes) {
    return sum(false, axes);
  }

  /** The sum over these axes, which {@code keepDims} leaves with size 1. */
  public final Tensor sum(boolean keepDims, int... axes) {
    return reduce(Ops.SUM, keepDims, Tensor.of(axes));
  }

  /** The mean of all elements. */
  public final Tensor mean() {
    return mean(false);
  }

  /** The mean of all elements. With {@code keepDims}, every axis stays with size 1. */
  public final Tensor mean(boolean keepDims) {
    return reduce(Ops.MEAN, keepDims, allAxes(false));
  }

  /** The mean over these axes. */
  public final Tensor mean(int... axes) {
    return mean(false, axes);
  }

  /** The mean over these axes, which {@code keepDims} leaves with size 1. */
  public final Tensor mean(boolean keepDims, int... axes) {
    return reduce(Ops.MEAN, keepDims, Tensor.of(axes));
  }

  /** The maximum of all elements. */
  public final Tensor max() {
    return max(false);
  }

  /** The maximum of all elements. With {@code keepDims}, every axis stays with size 1. */
  public final Tensor max(boolean keepDims) {
    return reduce(Ops.MAX, keepDims, allAxes(false));
  }

  /** The maximum over these axes. */
  public final Tensor max(int... axes) {
    return max(false, axes);
  }

  /** The maximum over these axes, which {@code keepDims} leaves with size 1. */
  public final Tensor max(boolean keepDims, int... axes) {
    return reduce(Ops.MAX, keepDims, Tensor.of(axes));
  }

  /** The minimum of all elements. */
  public final Tensor min() {
    return min(false);
  }

  /** The minimum of all elements. With {@code keepDims}, every axis stays with size 1. */
  public final Tensor min(boolean keepDims) {
    return reduce(Ops.MIN, keepDims, allAxes(false));
  }

  /** The minimum over these axes. */
  public final Tensor min(int... axes) {
    return min(false, axes);
  }

  /** The minimum over these axes, which {@code keepDims} leaves with size 1. */
  public final Tensor min(boolean keepDims, int... axes) {
    return reduce(Ops.MIN, keepDims, Tensor.of(axes));
  }

  /** The product of all elements. */
  public final Tensor prod() {
    return prod(false);
  }

  /** The product of all elements. With {@code keepDims}, every axis stays with size 1. */
  public final Tensor prod(boolean keepDims) {
    return reduce(Ops.PROD, keepDims, allAxes(false));
  }

  /** The product over these axes. */
  public final Tensor prod(int... axes) {
    return prod(false, axes);
  }

  /** The product over these axes, which {@code keepDims} leaves with size 1. */
  public final Tensor prod(boolean keepDims, int... axes) {
    return reduce(Ops.PROD, keepDims, Tensor.of(axes));
  }

  /** The int64 position of the largest element along the last axis. */
  public final Tensor argMax() {
    return argMax(-1);
  }

  /** The int64 position of the largest element along an axis. */
  public final Tensor argMax(int axis) {
    return withConstant(Ops.ARG_MAX, Tensor.scalar(axis));
  }

  /** The int64 position of the smallest element along the last axis. */
  public final Tensor argMin() {
    return argMin(-1);
  }

  /** The int64 position of the smallest element along an axis. */
  public final Tensor argMin(int axis) {
    return withConstant(Ops.ARG_MIN, Tensor.scalar(axis));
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

  /** A slice, as in NumPy's basic indexing. */
  public final Tensor get(Subscript... subscripts) {
    long[] numbers = Subscript.encode(subscripts);
    try (NativeCall call = new NativeCall()) {
      return call.tensor(
          Capstan_Subscript(call.frame(), call.value(this), numbers, subscripts.length));
    }
  }

  private Tensor withConstant(OpType op, Tensor constant) {
    try (constant) {
      return op.prepare().call(this, constant);
    }
  }

  private Tensor reduce(OpType op, boolean keepDims, Tensor axes) {
    try (axes) {
      return (keepDims ? op.prepare(new Object[] {true}) : op.prepare()).call(this, axes);
    }
  }

  private Tensor allAxes(boolean reversed) {
    return query(self -> NativeCall.tensorOf(frame -> Capstan_AllAxes(frame, self, reversed)));
  }
}
