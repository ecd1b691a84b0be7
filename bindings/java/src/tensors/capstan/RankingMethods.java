package capstan;

import static capstan.interop.NativeMethods.Capstan_Softmax;
import static capstan.interop.NativeMethods.Capstan_Sort;
import static capstan.interop.NativeMethods.Capstan_TopK;

import java.util.List;

/** The methods of an {@link Operand} that compare the elements along one axis. */
public interface RankingMethods {
  /** The largest elements in descending order, and their int64 positions. */
  record TopK(Tensor values, Tensor indices) {}

  /** The int64 position of the largest element along the last axis. */
  default Tensor argMax() {
    return argMax(-1);
  }

  /** The int64 position of the largest element along an axis. */
  default Tensor argMax(int axis) {
    return self().withConstant(Ops.ARG_MAX, Tensor.scalar(axis));
  }

  /** The int64 position of the smallest element along the last axis. */
  default Tensor argMin() {
    return argMin(-1);
  }

  /** The int64 position of the smallest element along an axis. */
  default Tensor argMin(int axis) {
    return self().withConstant(Ops.ARG_MIN, Tensor.scalar(axis));
  }

  /** The softmax over the last axis. */
  default Tensor softmax() {
    return Ops.softmax(self());
  }

  /** The softmax over an axis. */
  default Tensor softmax(int axis) {
    return self().apply((frame, value) -> Capstan_Softmax(frame, value, axis, false));
  }

  /** The logarithm of the softmax over the last axis. */
  default Tensor logSoftmax() {
    return Ops.logSoftmax(self());
  }

  /** The logarithm of the softmax over an axis. */
  default Tensor logSoftmax(int axis) {
    return self().apply((frame, value) -> Capstan_Softmax(frame, value, axis, true));
  }

  /** The elements in order along the last axis, ascending. */
  default Tensor sort() {
    return sort(-1);
  }

  /** The elements in order along an axis, ascending. */
  default Tensor sort(int axis) {
    return sort(axis, false);
  }

  /** The elements in order along an axis. Ties keep their order, and NaN is the largest. */
  default Tensor sort(int axis, boolean descending) {
    return self().apply((frame, value) -> Capstan_Sort(frame, value, axis, descending, false));
  }

  /** The int64 positions that sort the last axis, ascending. */
  default Tensor argSort() {
    return argSort(-1);
  }

  /** The int64 positions that sort an axis, ascending. */
  default Tensor argSort(int axis) {
    return argSort(axis, false);
  }

  /** The int64 positions that sort an axis. Ties keep their order, and NaN is the largest. */
  default Tensor argSort(int axis, boolean descending) {
    return self().apply((frame, value) -> Capstan_Sort(frame, value, axis, descending, true));
  }

  /** The {@code k} largest elements along the last axis. */
  default TopK topK(int k) {
    return topK(k, -1);
  }

  /** The {@code k} largest elements along an axis. */
  default TopK topK(int k, int axis) {
    try (NativeCall call = new NativeCall()) {
      List<Tensor> both =
          call.tensors(Capstan_TopK(call.frame(), call.value(self()), k, axis, call.status()));
      return new TopK(both.get(0), both.get(1));
    }
  }

  private Operand self() {
    return (Operand) this;
  }
}
