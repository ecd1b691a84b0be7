package capstan.tests;

import static capstan.tests.Checks.assertFails;
import static capstan.tests.Checks.assertValues;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;

import capstan.Activation;
import capstan.Adam;
import capstan.AdamW;
import capstan.AveragePool2D;
import capstan.BatchNormalization;
import capstan.Batches;
import capstan.CapstanRuntime;
import capstan.Clipping;
import capstan.Conv2D;
import capstan.DataType;
import capstan.Dense;
import capstan.Dropout;
import capstan.Embedding;
import capstan.GlobalAveragePool;
import capstan.GradientTape;
import capstan.Initializer;
import capstan.InvalidArgumentException;
import capstan.Layer;
import capstan.LayerNormalization;
import capstan.LearningRateSchedule;
import capstan.Losses;
import capstan.Lstm;
import capstan.MaxPool2D;
import capstan.MultiHeadAttention;
import capstan.Optimization;
import capstan.Optimizer;
import capstan.Padding;
import capstan.RandomTensors;
import capstan.Reduction;
import capstan.RmsProp;
import capstan.Sequential;
import capstan.Sgd;
import capstan.StatusCode;
import capstan.Subscript;
import capstan.Tensor;
import capstan.TensorScope;
import capstan.TensorSpec;
import capstan.Unconnected;
import capstan.Variable;
import capstan.Window;
import capstan.interop.NativeMethods;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashSet;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Set;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;

class TrainingTest extends ScopedTest {
  private static final class Residual extends Layer {
    private final Dense inner = add("inner", new Dense(2, Activation.TANH));
    private final Variable scale = add("scale", Initializer.ONES, 2);

    @Override
    protected Tensor forward(Tensor input, boolean training) {
      return input.add(inner.call(input, training).mul(scale));
    }
  }

  private static float step(Layer model, Optimizer optimizer, Tensor inputs, Tensor labels) {
    try (var scope = new TensorScope();
        var tape = new GradientTape()) {
      Tensor loss = Losses.sparseCategoricalCrossEntropy(labels, model.call(inputs, true));
      optimizer.minimize(tape, loss, model.trainableVariables());
      return loss.toFloat();
    }
  }

  /** The variable after each of some steps on the loss 4w, from 1. */
  private Tensor descend(Optimizer optimizer, int steps) {
    Variable w = variable(1);
    List<Tensor> path = new ArrayList<>();
    for (int i = 0; i < steps; i++) {
      optimizer.apply(List.of(Tensor.scalar(4f)), List.of(w));
      path.add(w.read());
    }
    return Tensor.stack(path, 0);
  }

  @Test
  void trainingLearnsAndHoldsNoMoreMemoryAsItGoes() {
    RandomTensors.setSeed(1);
    Tensor inputs = Tensor.of(new float[] {0, 0, 0, 1, 1, 0, 1, 1}, 4, 2);
    Tensor labels = Tensor.of(0, 1, 1, 0);
    long bytesAtStart = CapstanRuntime.liveBytes();
    try (var model = new Sequential(new Residual(), new Dense(16, Activation.TANH), new Dense(2));
        var optimizer = new Adam(0.05)) {
      assertTrue(step(model, optimizer, inputs, labels) > 0.3);
      long bytes = CapstanRuntime.liveBytes();
      for (int i = 0; i < 200; i++) {
        step(model, optimizer, inputs, labels);
      }
      assertTrue(step(model, optimizer, inputs, labels) < 0.01);
      assertEquals(bytes, CapstanRuntime.liveBytes());
    }
    assertEquals(bytesAtStart, CapstanRuntime.liveBytes());
  }

  @Test
  void layersListEachVariableOnceByPath() {
    Layer shared = new Residual();
    Layer model = own(new Sequential(shared, new BatchNormalization(), shared));
    assertFalse(model.isBuilt());
    model.build(TensorSpec.of(DataType.FLOAT32, -1, 2));
    assertTrue(model.isBuilt());
    assertEquals(
        "[0/inner/kernel, 0/inner/bias, 0/scale, 1/gamma, 1/beta, 1/moving_mean,"
            + " 1/moving_variance]",
        model.namedVariables().keySet().toString());
    assertEquals(5, model.trainableVariables().size());
    model.variables().get(0).setTrainable(false);
    assertEquals(4, model.trainableVariables().size());
  }

  @Test
  void layersPassTheirArgumentsOn() {
    Tensor image = Tensor.range(DataType.FLOAT32, 0, 8, 1).reshape(1, 2, 4, 1);
    var wide = new Window(1, 2, 1, 2, Padding.VALID);
    assertValues(own(new MaxPool2D(wide)).call(image), 1, 3, 5, 7);
    assertValues(own(new AveragePool2D(wide)).call(image), 0.5, 2.5, 4.5, 6.5);
    assertValues(own(new GlobalAveragePool()).call(image), 3.5);
    var sums = new Conv2D(1, wide, Activation.RELU6, false, Initializer.ONES);
    assertValues(own(sums).call(image), 1, 5, 6, 6);
    assertValues(own(new LayerNormalization(3)).call(Tensor.of(1f, 3f)), -0.5, 0.5);
    Dropout dropout = own(new Dropout(0.5));
    assertValues(dropout.call(Tensor.ones(200)).max(), 1);
    assertValues(dropout.call(Tensor.ones(200), true).max(), 2);
    assertFails(InvalidArgumentException.class, () -> new Dense(-1), "-1");
  }

  @Test
  void sequenceLayersTakeStatesAndMasks() {
    Tensor embedded = own(new Embedding(5, 4)).call(Tensor.of(new int[] {1, 2, 3}, 1, 3));
    Lstm lstm = own(new Lstm(2));
    Lstm.Result start =
        lstm.callWithState(embedded.get(Subscript.ALL, Subscript.until(1)), null, null);
    Tensor rest = embedded.get(Subscript.ALL, Subscript.from(1));
    Lstm.Result end = lstm.callWithState(rest, start.hidden(), start.cell());
    assertValues(end.output(), lstm.call(embedded).toDoubleArray());

    MultiHeadAttention attention = own(new MultiHeadAttention(2, 3));
    Tensor masked = attention.attend(embedded, null, null, Tensor.of(false, true, true), false);
    assertValues(masked, attention.attend(embedded, rest, null, null, false).toDoubleArray());
  }

  @Test
  void enumsHaveTheValuesOfTheirNativeConstants() throws Exception {
    for (Class<? extends Enum<?>> type :
        List.of(Optimization.class, StatusCode.class, Unconnected.class)) {
      String prefix = type == StatusCode.class ? "TF" : "CAPSTAN_" + type.getSimpleName();
      for (Enum<?> value : type.getEnumConstants()) {
        String name = prefix.toUpperCase(Locale.ROOT) + "_" + value.name();
        assertEquals(NativeMethods.class.getField(name).getInt(null), value.ordinal(), name);
      }
    }
  }

  @Test
  void optimizersTakeTheirSettings() {
    assertValues(descend(own(new Sgd(0.25, 0.5, false)), 2), 0, -1.5);
    assertValues(descend(own(new AdamW(0.5, 0.2)), 1), 0.4);
    assertValues(descend(own(new RmsProp(0.5, 0.75, 0, 0, false)), 1), 0);
    Sgd clipped = own(new Sgd(1));
    clipped.setClipping(Clipping.GLOBAL_NORM, 2);
    clipped.setLearningRate(0.25);
    assertValues(descend(clipped, 1), 0.5);
    assertEquals(0.25, clipped.learningRate());
    assertEquals(1, clipped.iterations());
    assertFails(
        IllegalArgumentException.class, () -> clipped.apply(List.of(), List.of(variable(1))), "0");
  }

  @Test
  void schedulesScaleTheRate() {
    Map<LearningRateSchedule, double[]> paths =
        Map.of(
            LearningRateSchedule.constant(), new double[] {0, -1, -2},
            LearningRateSchedule.exponential(2, 0.5, true), new double[] {0, -1, -1.5},
            LearningRateSchedule.piecewise(new long[] {0}, new double[] {1, 2}),
                new double[] {0, -2, -4},
            LearningRateSchedule.cosine(2, 1, 0), new double[] {1, 0, -0.5});
    paths.forEach(
        (schedule, path) -> {
          Sgd optimizer = own(new Sgd(0.25));
          optimizer.setSchedule(schedule);
          assertValues(descend(optimizer, 3), path);
        });
  }

  @Test
  void lossesFollowTheirFormulas() {
    Tensor labels = Tensor.of(new float[] {1, 0, 0, 1}, 2, 2);
    Tensor outputs = Tensor.of(new float[] {0, 0, 3, 3}, 2, 2);
    assertValues(Losses.meanSquaredError(labels, outputs, Reduction.NONE), 0.5, 6.5);
    assertValues(Losses.meanAbsoluteError(labels, outputs, Reduction.SUM), 3);
    assertValues(Losses.huber(labels, outputs, 2), 1.625);
    assertValues(Losses.categoricalCrossEntropy(labels, outputs), Math.log(2));
    assertValues(Losses.binaryCrossEntropy(labels, Tensor.zeros(2, 2)), Math.log(2));
  }

  @Test
  void shuffledBatchesKeepRowsTogetherAndCoverEachOnce() {
    RandomTensors.setSeed(3);
    Batches batches = Batches.shuffled(8, Tensor.range(20), Tensor.range(20).neg());
    assertEquals(3, batches.count());
    Set<List<Integer>> orders = new HashSet<>();
    for (int pass = 0; pass < 2; pass++) {
      List<Integer> order = new ArrayList<>();
      for (Batches.Batch batch : batches) {
        assertValues(batch.get(1).neg(), batch.get(0).toDoubleArray());
        Arrays.stream(batch.get(0).toIntArray()).forEach(order::add);
      }
      assertEquals(IntStream.range(0, 20).boxed().toList(), order.stream().sorted().toList());
      orders.add(order);
    }
    assertEquals(2, orders.size());
    assertFails(
        IllegalArgumentException.class,
        () -> Batches.inOrder(2, Tensor.range(3), Tensor.range(4)),
        "[[3], [4]]");
  }

  @Test
  void buildingNeedsOnlyTheDimensionsThatTheWeightsDependOn() {
    Conv2D convolution = own(new Conv2D(2, 3, Activation.RELU));
    convolution.build(TensorSpec.of(DataType.FLOAT32, -1, -1, -1, 3));
    assertEquals(3 * 3 * 3 * 2, convolution.variables().get(0).elementCount());
    TensorSpec unknownWidth = TensorSpec.of(DataType.FLOAT32, -1, -1);
    assertFails(InvalidArgumentException.class, () -> own(new Dense(2)).build(unknownWidth));
  }
}
