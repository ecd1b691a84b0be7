import capstan.DataType;
import capstan.Initializer;
import capstan.RandomTensors;
import capstan.Shape;
import capstan.Subscript;
import capstan.Tensor;
import capstan.TensorSpec;
import capstan.TracedFunction;
import capstan.Variable;
import java.util.List;

final class TensorPrograms extends Programs {
  private static final int[] NONE = {};

  private static Tensor reals() {
    return Tensor.of(new float[] {1.5f, -2, 3, 4, 0.25f, 6}, 2, 3);
  }

  private static Tensor integers() {
    return Tensor.of(-7, 0, 7);
  }

  public static void creation() {
    Tensor x = reals();
    Tensor n = integers();
    show(Tensor.zeros(2), Tensor.ones(DataType.BOOL, 1), Tensor.full(DataType.FLOAT16, 0.1, 2));
    show(Tensor.range(3), Tensor.range(DataType.FLOAT64, 0, 1, 0.25));
    show(Tensor.scalar(DataType.UINT64, Long.MAX_VALUE));
    show(Tensor.of("é", "😀"), Tensor.ofByteStrings(new byte[][] {{-1}}));
    show(Tensor.concat(List.of(x, x)), Tensor.concat(List.of(x)), Tensor.stack(List.of(n, n)));
    show(Tensor.where(x.greater(1), x, x.neg()));
    refuse(
        () -> Tensor.of(new float[] {1}, 2),
        () -> Tensor.full(DataType.INT32, 2.0, 1),
        () -> Tensor.full(DataType.BOOL, 2, 1),
        () -> Tensor.scalar(DataType.UINT8, 300),
        () -> Tensor.concat(List.of(x), 2),
        () -> Tensor.stack(List.of(x, n)),
        () -> Tensor.scalar("\ud800"));
  }

  public static void arithmetic() {
    Tensor x = reals();
    Tensor n = integers();
    show(x.add(x), x.sub(1), x.subFrom(1), x.mul(0.1), x.div(3), x.divInto(3), x.div(x), n.div(2));
    show(x.pow(2), x.maximum(2), x.minimum(2));
    show(x.equal(3), x.notEqual(3), x.less(3), x.lessEqual(3), x.greater(3), x.greaterEqual(3));
    show(x.clip(0, 3), x.clip(2, 1), n.clip(-1, 1));
    show(x.abs(), x.square(), x.sqrt(), x.exp(), x.log(), x.sin(), x.cos(), x.tanh(), x.sigmoid());
    show(x.relu(), x.softmax(), x.logSoftmax(), x.cast(DataType.INT8));
    show(x.matMul(x, false, true), x.expandDims(0).matMul(x, true, false));
    refuse(
        () -> x.div(n),
        () -> x.div(x.transpose()),
        () -> n.div(0),
        () -> n.div(2f),
        () -> n.clip(0.5, 1.0),
        () -> x.mul(1e300),
        () -> x.matMul(x),
        () -> n.matMul(n),
        () -> Tensor.scalar("a").div(2));
  }

  public static void axes() {
    Tensor x = reals();
    show(x.sum(), x.sum(true), x.sum(0), x.sum(NONE), x.sum(true, 0, -1));
    show(x.mean(), x.mean(NONE), integers().mean(), x.max(), x.max(NONE), x.min(1), x.min(NONE));
    show(x.prod(), x.prod(NONE), x.argMax(), x.argMin(), x.argMax(0));
    show(x.transpose(), x.transpose(0, 1), x.reshape(-1, 2), x.split(3, 1));
    show(x.expandDims(0).squeeze(), x.expandDims(0).squeeze(NONE), x.gather(Tensor.of(1)));
    show(x.size(), x.size(-1), x.get(1), x.get(Subscript.ALL, Subscript.range(1, 9)));
    show(x.get(Subscript.ELLIPSIS, Subscript.ALL.step(-1)));
    show(x.get(Subscript.NEW_AXIS, Subscript.at(-1)));
    refuse(
        () -> x.sum(2),
        () -> x.transpose(NONE),
        () -> x.reshape(4),
        () -> x.squeeze(0),
        () -> x.split(2, 1),
        () -> x.gather(Tensor.of(2)),
        () -> x.get(2),
        () -> x.size(2));
  }

  public static void shapes() {
    Shape partial = Shape.of(-1, 3);
    show(partial, partial.get(-1), partial.rank(), partial.isKnown(0));
    show(partial.slice(0, 1).concat(Shape.of(5)), Shape.UNKNOWN);
    show(new TensorSpec(DataType.BFLOAT16, partial), reals().elementCount());
    refuse(
        () -> partial.get(0),
        () -> partial.get(2),
        partial::elementCount,
        partial::toArray,
        Shape.UNKNOWN::rank,
        () -> Shape.of(-2));
  }

  public static void copyingOut() {
    Tensor x = reals();
    Tensor n = integers();
    show(n.get(0).toLong(), x.get(1, 0).toInt(), n.get(1).toBoolean());
    try (var function =
        TracedFunction.of(
            symbolic -> {
              refuse(symbolic::toFloatArray, symbolic::toFloat, symbolic::toStrings);
              return symbolic;
            })) {
      function.call(x);
    }
    refuse(
        x::toIntArray,
        x::toFloat,
        n::toBooleanArray,
        x::toStrings,
        Tensor.scalar("a")::toFloat,
        Tensor.ofByteStrings(new byte[][] {{-1}})::toStrings);
  }

  public static void variables() {
    try (var named = new Variable(reals(), "w");
        var counter = new Variable(integers(), null, false)) {
      named.assignAdd(reals());
      counter.assignSub(integers().mul(2));
      show(named, counter, named.isTrainable(), counter.isTrainable(), named.sum());
      show(named.gather(Tensor.of(1, 1)));
      refuse(
          () -> named.assign(integers()),
          () -> named.assign(reals().get(0)),
          () -> counter.setTrainable(true));
    }
  }

  public static void randomNumbers() {
    show(RandomTensors.uniform(3), RandomTensors.normal(3), RandomTensors.truncatedNormal(3));
    show(RandomTensors.uniform(DataType.FLOAT64, -1, 5, 2));
    show(RandomTensors.integers(DataType.INT32, 2, 9, 3));
    show(RandomTensors.permutation(5), Initializer.HE_NORMAL.create(2, 2));
    refuse(
        () -> RandomTensors.uniform(DataType.INT32, 0, 1, 1),
        () -> RandomTensors.integers(DataType.INT32, 2, 2, 1));
  }
}
