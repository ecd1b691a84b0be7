package capstan;

import static capstan.interop.NativeMethods.Capstan_Subscript;

import java.util.Arrays;

/**
 * A tensor or a variable: what ops take. A variable stands for its value at the time of the call.
 * Operands broadcast as in NumPy and must have the same data type, which a plain number takes on.
 * {@link Ops} has the ops that have no method here.
 */
public abstract class Operand extends Handle {
  Operand(long handle) {
    super(handle);
  }

  /** A handle to the value, valid until {@link #releaseValue}. */
  abstract long acquireValue(long frame);

  abstract void releaseValue(long value);

  /** The type of the elements. */
  public abstract DataType dataType();

  /** The shape. Inside a trace it may be only partly known. */
  public abstract Shape shape();

  /** The number of dimensions, or -1 if that is unknown. */
  public final int rank() {
    return shape().rank();
  }

  /** The number of elements, or -1 if that is unknown. */
  public final long elementCount() {
    return shape().elementCount();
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
    return division().call(this, other);
  }

  /** {@code this / number}. */
  public final Tensor div(double number) {
    return division().callWith(this, number, false);
  }

  /** {@code this / number}. */
  public final Tensor div(long number) {
    return division().callWith(this, number, false);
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
    return division().callWith(this, number, true);
  }

  /** {@code number / this}. */
  public final Tensor divInto(long number) {
    return division().callWith(this, number, true);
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
  public final Tensor clip(double low, double high) {
    try (Tensor capped = minimum(high)) {
      return capped.maximum(low);
    }
  }

  /** The matrix product over the last two axes. Any axes before those broadcast. */
  public final Tensor matMul(Operand other) {
    boolean plain = rank() == 2 && other.rank() == 2;
    return plain ? Ops.matMul(this, other) : Ops.batchMatMulV2(this, other);
  }

  /** The elements converted to another type. */
  public final Tensor cast(DataType type) {
    return Ops.cast(this, type);
  }

  /** The sum over these axes, or over all if none is given. */
  public final Tensor sum(int... axes) {
    return sum(false, axes);
  }

  /** The sum over these axes or all, which {@code keepDims} leaves with size 1. */
  public final Tensor sum(boolean keepDims, int... axes) {
    return reduce(Ops.SUM, keepDims, axes);
  }

  /** The mean over these axes, or over all if none is given. */
  public final Tensor mean(int... axes) {
    return mean(false, axes);
  }

  /** The mean over these axes or all, which {@code keepDims} leaves with size 1. */
  public final Tensor mean(boolean keepDims, int... axes) {
    return reduce(Ops.MEAN, keepDims, axes);
  }

  /** The maximum over these axes, or over all if none is given. */
  public final Tensor max(int... axes) {
    return max(false, axes);
  }

  /** The maximum over these axes or all, which {@code keepDims} leaves with size 1. */
  public final Tensor max(boolean keepDims, int... axes) {
    return reduce(Ops.MAX, keepDims, axes);
  }

  /** The minimum over these axes, or over all if none is given. */
  public final Tensor min(int... axes) {
    return min(false, axes);
  }

  /** The minimum over these axes or all, which {@code keepDims} leaves with size 1. */
  public final Tensor min(boolean keepDims, int... axes) {
    return reduce(Ops.MIN, keepDims, axes);
  }

  /** The product over these axes, or over all if none is given. */
  public final Tensor prod(int... axes) {
    return prod(false, axes);
  }

  /** The product over these axes or all, which {@code keepDims} leaves with size 1. */
  public final Tensor prod(boolean keepDims, int... axes) {
    return reduce(Ops.PROD, keepDims, axes);
  }

  /** The int64 position of the largest element along an axis. */
  public final Tensor argMax(int axis) {
    return withConstant(Ops.ARG_MAX, Tensor.scalar(axis));
  }

  /** The int64 position of the smallest element along an axis. */
  public final Tensor argMin(int axis) {
    return withConstant(Ops.ARG_MIN, Tensor.scalar(axis));
  }

  /** The same elements in another shape. One dimension may be -1, for whatever is left. */
  public final Tensor reshape(long... dims) {
    return withConstant(Ops.RESHAPE, Tensor.of(dims));
  }

  /** The same elements with a new axis of size 1. */
  public final Tensor expandDims(int axis) {
    return withConstant(Ops.EXPAND_DIMS, Tensor.scalar(axis));
  }

  /** The same elements without these axes of size 1, or without all such if none is given. */
  public final Tensor squeeze(int... axes) {
    long[] dims = Arrays.stream(axes).asLongStream().toArray();
    return Ops.squeeze(this, new Ops.SqueezeOptions().squeezeDims(dims));
  }

  /** The axes in this order, or reversed if no order is given. */
  public final Tensor transpose(int... order) {
    return withConstant(Ops.TRANSPOSE, order.length > 0 ? Tensor.of(order) : allAxes(true));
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

  private PreparedOp division() {
    return (dataType().isInteger() ? Ops.DIV : Ops.REAL_DIV).prepare();
  }

  private Tensor withConstant(OpType op, Tensor constant) {
    try (constant) {
      return op.prepare().call(this, constant);
    }
  }

  private Tensor reduce(OpType op, boolean keepDims, int[] axes) {
    try (Tensor along = axes.length > 0 ? Tensor.of(axes) : allAxes(false)) {
      return (keepDims ? op.prepare(new Object[] {true}) : op.prepare()).call(this, along);
    }
  }

  private Tensor allAxes(boolean reversed) {
    int rank = rank();
    if (rank >= 0) {
      int[] axes = new int[rank];
      Arrays.setAll(axes, axis -> reversed ? rank - 1 - axis : axis);
      return Tensor.of(axes);
    }
    // The rank is unknown only inside a trace, whose scope frees these.
    Tensor count = Ops.rank(this);
    Tensor axes = Ops.range(Tensor.scalar(0), count, Tensor.scalar(1));
    return reversed ? count.sub(1).sub(axes) : axes;
  }
}
