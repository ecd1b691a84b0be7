package capstan;

import static capstan.interop.NativeMethods.Capstan_Variance;

/** The methods of an {@link Operand} that reduce any of its axes. */
public interface ReductionMethods {
  /** The sum of all elements. */
  default Tensor sum() {
    return sum(false);
  }

  /** The sum of all elements. With {@code keepDims}, every axis stays with size 1. */
  default Tensor sum(boolean keepDims) {
    return reduce(Ops.SUM, keepDims, self().allAxes(false));
  }

  /** The sum over these axes. */
  default Tensor sum(int... axes) {
    return sum(false, axes);
  }

  /** The sum over these axes, which {@code keepDims} leaves with size 1. */
  default Tensor sum(boolean keepDims, int... axes) {
    return reduce(Ops.SUM, keepDims, Tensor.of(axes));
  }

  /** The mean of all elements. */
  default Tensor mean() {
    return mean(false);
  }

  /** The mean of all elements. With {@code keepDims}, every axis stays with size 1. */
  default Tensor mean(boolean keepDims) {
    return reduce(Ops.MEAN, keepDims, self().allAxes(false));
  }

  /** The mean over these axes. */
  default Tensor mean(int... axes) {
    return mean(false, axes);
  }

  /** The mean over these axes, which {@code keepDims} leaves with size 1. */
  default Tensor mean(boolean keepDims, int... axes) {
    return reduce(Ops.MEAN, keepDims, Tensor.of(axes));
  }

  /** The maximum of all elements. */
  default Tensor max() {
    return max(false);
  }

  /** The maximum of all elements. With {@code keepDims}, every axis stays with size 1. */
  default Tensor max(boolean keepDims) {
    return reduce(Ops.MAX, keepDims, self().allAxes(false));
  }

  /** The maximum over these axes. */
  default Tensor max(int... axes) {
    return max(false, axes);
  }

  /** The maximum over these axes, which {@code keepDims} leaves with size 1. */
  default Tensor max(boolean keepDims, int... axes) {
    return reduce(Ops.MAX, keepDims, Tensor.of(axes));
  }

  /** The minimum of all elements. */
  default Tensor min() {
    return min(false);
  }

  /** The minimum of all elements. With {@code keepDims}, every axis stays with size 1. */
  default Tensor min(boolean keepDims) {
    return reduce(Ops.MIN, keepDims, self().allAxes(false));
  }

  /** The minimum over these axes. */
  default Tensor min(int... axes) {
    return min(false, axes);
  }

  /** The minimum over these axes, which {@code keepDims} leaves with size 1. */
  default Tensor min(boolean keepDims, int... axes) {
    return reduce(Ops.MIN, keepDims, Tensor.of(axes));
  }

  /** The product of all elements. */
  default Tensor prod() {
    return prod(false);
  }

  /** The product of all elements. With {@code keepDims}, every axis stays with size 1. */
  default Tensor prod(boolean keepDims) {
    return reduce(Ops.PROD, keepDims, self().allAxes(false));
  }

  /** The product over these axes. */
  default Tensor prod(int... axes) {
    return prod(false, axes);
  }

  /** The product over these axes, which {@code keepDims} leaves with size 1. */
  default Tensor prod(boolean keepDims, int... axes) {
    return reduce(Ops.PROD, keepDims, Tensor.of(axes));
  }

  /** The variance, of all elements. */
  default Tensor variance() {
    return spread(self().allAxes(false), false, 0, false);
  }

  /** The variance, over these axes. */
  default Tensor variance(int... axes) {
    return variance(false, axes);
  }

  /** The variance, of all elements. {@code keepDims} leaves every axis with size 1. */
  default Tensor variance(boolean keepDims) {
    return spread(self().allAxes(false), keepDims, 0, false);
  }

  /** The variance, over these axes, which {@code keepDims} leaves with size 1. */
  default Tensor variance(boolean keepDims, int... axes) {
    return spread(Tensor.of(axes), keepDims, 0, false);
  }

  /** The same, with the squares divided by their number less {@code ddof}: 1 for a sample. */
  default Tensor variance(int ddof, boolean keepDims, int... axes) {
    return spread(Tensor.of(axes), keepDims, ddof, false);
  }

  /** The standard deviation, of all elements. */
  default Tensor std() {
    return spread(self().allAxes(false), false, 0, true);
  }

  /** The standard deviation, over these axes. */
  default Tensor std(int... axes) {
    return std(false, axes);
  }

  /** The standard deviation, of all elements. {@code keepDims} leaves every axis with size 1. */
  default Tensor std(boolean keepDims) {
    return spread(self().allAxes(false), keepDims, 0, true);
  }

  /** The standard deviation, over these axes, which {@code keepDims} leaves with size 1. */
  default Tensor std(boolean keepDims, int... axes) {
    return spread(Tensor.of(axes), keepDims, 0, true);
  }

  /** The same, with the squares divided by their number less {@code ddof}: 1 for a sample. */
  default Tensor std(int ddof, boolean keepDims, int... axes) {
    return spread(Tensor.of(axes), keepDims, ddof, true);
  }

  /** Whether any is true, of all elements. */
  default Tensor any() {
    return reduce(Ops.ANY, false, self().allAxes(false));
  }

  /** Whether any is true, over these axes. */
  default Tensor any(int... axes) {
    return any(false, axes);
  }

  /** Whether any is true, of all elements. {@code keepDims} leaves every axis with size 1. */
  default Tensor any(boolean keepDims) {
    return reduce(Ops.ANY, keepDims, self().allAxes(false));
  }

  /** Whether any is true, over these axes, which {@code keepDims} leaves with size 1. */
  default Tensor any(boolean keepDims, int... axes) {
    return reduce(Ops.ANY, keepDims, Tensor.of(axes));
  }

  /** Whether all are true, of all elements. */
  default Tensor all() {
    return reduce(Ops.ALL, false, self().allAxes(false));
  }

  /** Whether all are true, over these axes. */
  default Tensor all(int... axes) {
    return all(false, axes);
  }

  /** Whether all are true, of all elements. {@code keepDims} leaves every axis with size 1. */
  default Tensor all(boolean keepDims) {
    return reduce(Ops.ALL, keepDims, self().allAxes(false));
  }

  /** Whether all are true, over these axes, which {@code keepDims} leaves with size 1. */
  default Tensor all(boolean keepDims, int... axes) {
    return reduce(Ops.ALL, keepDims, Tensor.of(axes));
  }

  private Tensor reduce(OpType op, boolean keepDims, Tensor axes) {
    try (axes) {
      return (keepDims ? op.prepare(new Object[] {true}) : op.prepare()).call(self(), axes);
    }
  }

  private Tensor spread(Tensor axes, boolean keepDims, int ddof, boolean root) {
    try (axes;
        NativeCall call = new NativeCall()) {
      long value = call.value(self());
      return call.tensor(
          Capstan_Variance(call.frame(), value, call.pointer(axes), keepDims, ddof, root));
    }
  }

  private Operand self() {
    return (Operand) this;
  }
}
