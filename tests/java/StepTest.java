package capstan.tests;

import static capstan.tests.Checks.assertFails;
import static capstan.tests.Checks.assertValues;
import static capstan.tests.TreeTest.contents;
import static capstan.tests.TreeTest.pair;
import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import capstan.Activation;
import capstan.Adam;
import capstan.BatchNormalization;
import capstan.Batches;
import capstan.CapstanRuntime;
import capstan.Checkpoint;
import capstan.Clipping;
import capstan.CustomOptimizer;
import capstan.Dense;
import capstan.Dropout;
import capstan.GradientTape;
import capstan.Initializer;
import capstan.InvalidArgumentException;
import capstan.Layer;
import capstan.LearningRateSchedule;
import capstan.Losses;
import capstan.Optimizer;
import capstan.RandomTensors;
import capstan.Reduction;
import capstan.SavedModel;
import capstan.Sequential;
import capstan.Sgd;
import capstan.Tensor;
import capstan.TensorScope;
import capstan.TracedFunction;
import capstan.Variable;
import java.nio.file.Path;
import java.util.List;
import java.util.function.Supplier;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** Training steps: traces, failures, losses and resuming, as in StepTests.cs. */
class StepTest extends ScopedTest {
  @TempDir Path directory;

  /** Steps by the sum of all gradients so far. */
  private static final class Summing extends CustomOptimizer {
    private String refused;

    Summing() {
      super(1.0 / 16, "total");
    }

    @Override
    protected List<Tensor> update(Update update) {
      if (update.name().equals(refused)) {
        throw new ArithmeticException("refused");
      }
      Tensor total = update.slots().get(0).add(update.gradient());
      return List.of(update.value().sub(update.learningRate().mul(total)), total);
    }
  }

  private static Layer unit() {
    return new Dense(1, Activation.NONE, false, Initializer.ONES);
  }

  private static Tensor step(Layer model, Optimizer optimizer, Tensor x) {
    return step(model, optimizer, x, Tensor.scalar(1f));
  }

  private static Tensor step(Layer model, Optimizer optimizer, Tensor x, Tensor factor) {
    try (var tape = new GradientTape()) {
      Tensor loss = model.call(x, true).sum().mul(factor);
      optimizer.minimize(tape, loss, model.trainableVariables());
      return loss;
    }
  }

  @Test
  void tracedStepsFollowLaterFreezingClippingAndSchedules() {
    Sequential model = own(new Sequential(unit(), unit()));
    Sgd optimizer = own(new Sgd(1));
    TracedFunction traced = own(TracedFunction.of(x -> step(model, optimizer, x)));
    model.call(pair());
    Supplier<Tensor> fromOnes =
        () -> {
          model.variables().forEach(variable -> variable.assign(Tensor.ones(1, 1)));
          traced.call(pair());
          return Tensor.stack(model.variables(), 0);
        };
    assertValues(fromOnes.get(), -7, -7);
    model.layers().get(0).setTrainable(false);
    assertValues(fromOnes.get(), 1, -7);
    model.setTrainable(true);
    assertValues(fromOnes.get(), -7, -7);
    assertEquals(2, traced.traceCount());
    optimizer.setClipping(Clipping.VALUE, 4);
    assertValues(fromOnes.get(), -3, -3);
    optimizer.setSchedule(LearningRateSchedule.piecewise(new long[0], new double[] {0.5}));
    assertValues(fromOnes.get(), -1, -1);
  }

  @Test
  void stepsWithBadGradientsNameTheVariableAndChangeNothing() {
    Layer model = own(new Sequential(new BatchNormalization(), unit()));
    Adam optimizer = own(new Adam());
    TracedFunction traced = own(TracedFunction.of((x, k) -> step(model, optimizer, x, k)));
    model.call(pair());
    List<String> before = contents(model);
    Tensor broken = Tensor.of(new float[] {1, Float.NaN}, 2, 1);
    for (Runnable run :
        List.<Runnable>of(
            () -> step(model, optimizer, broken),
            () -> traced.call(broken, Tensor.scalar(1f)),
            () -> traced.call(pair(), Tensor.scalar(Float.POSITIVE_INFINITY)))) {
      assertFails(InvalidArgumentException.class, run, "variable 0 ('0/gamma')");
      assertEquals(before, contents(model));
    }
    assertEquals(0, optimizer.iterations());
  }

  @Test
  void minimizingWithNoListStepsWhatTheTapeWatches() {
    Variable w = variable(3);
    try (var tape = new GradientTape()) {
      own(new Sgd(0.25)).minimize(tape, w.square());
    }
    assertValues(w, 1.5);
  }

  @Test
  void clippingByNormShortensHugeGradients() {
    Variable w = own(new Variable(Tensor.zeros(2)));
    Sgd optimizer = own(new Sgd(1));
    optimizer.setClipping(Clipping.NORM, 5);
    optimizer.apply(List.of(Tensor.of(3e30f, 4e30f)), List.of(w));
    assertValues(w, -3, -4);
  }

  @Test
  void scenario17SlotsThatCheckpointsNeverHadStartFresh() {
    Sequential saved = own(new Sequential(unit(), unit()));
    Adam first = own(new Adam());
    saved.layers().get(0).setTrainable(false);
    step(saved, first, pair());
    new Checkpoint().add("model", saved).add("adam", first, saved).save(directory.resolve("head"));

    Layer model = own(new Sequential(unit(), unit()));
    Adam second = own(new Adam());
    step(model, second, pair().mul(3));
    var checkpoint = new Checkpoint().add("model", model).add("adam", second, model);
    checkpoint.restore(directory.resolve("head"));
    checkpoint.save(directory.resolve("all"));
    assertValues(Checkpoint.read(directory.resolve("all"), "adam/0/kernel/m"), 0);
    assertValues(Checkpoint.read(directory.resolve("all"), "adam/1/kernel/m"), 0.8);
  }

  @Test
  void optimizersLetGoOfTheSlotsOfVariablesThatAreGone() {
    Adam optimizer = own(new Adam());
    long before = CapstanRuntime.liveBytes();
    try (var scope = new TensorScope();
        var model = new Dense(100)) {
      step(model, optimizer, pair());
    }
    assertEquals(before, CapstanRuntime.liveBytes());
  }

  @Test
  void customOptimizersHaveSlotsThatAreSavedAndFailWhole() {
    Layer model = own(new Sequential(unit(), unit()));
    Summing first = own(new Summing());
    own(TracedFunction.of(x -> step(model, first, x))).call(pair());
    assertValues(model.variables().get(0), 0.5);
    Path prefix = directory.resolve("one");
    new Checkpoint().add("sums", first, model).save(prefix);
    assertValues(Checkpoint.read(prefix, "sums/1/kernel/total"), 8);

    Summing second = own(new Summing());
    new Checkpoint().add("sums", second, model).restore(prefix);
    second.refused = "1/kernel";
    assertFails(ArithmeticException.class, () -> step(model, second, pair()), "refused");
    second.refused = null;
    step(model, second, pair());
    assertValues(model.variables().get(0), -0.25);
  }

  @Test
  void scenario20LossesAreByExampleAndTakeWeights() {
    Tensor labels = Tensor.of(1f, 2f, 3f);
    Tensor predictions = Tensor.of(2f, 2f, 5f);
    assertValues(Losses.meanSquaredError(labels, predictions, Reduction.NONE), 1, 0, 4);
    assertValues(Losses.meanSquaredError(labels, predictions, Tensor.of(1, 1, 3)), 4.3333335);
  }

  private List<String> run(int epochs, String from, String to) {
    RandomTensors.setSeed(7);
    Layer model = own(new Sequential(new Dense(8), new Dropout(0.5), new Dense(1)));
    Adam optimizer = own(new Adam(0.01));
    Tensor data = RandomTensors.normal(10, 3);
    model.call(data);
    var checkpoint = new Checkpoint().add("model", model).add("adam", optimizer, model);
    if (from != null) {
      checkpoint.restore(directory.resolve(from));
    }
    for (int epoch = 0; epoch < epochs; epoch++) {
      Batches.shuffled(4, data).forEach(batch -> step(model, optimizer, batch.get(0)));
    }
    checkpoint.save(directory.resolve(to));
    return contents(model);
  }

  @Test
  void runsWithDropoutAndShufflingResumeBitForBit() {
    run(2, null, "half");
    assertEquals(run(4, null, "whole"), run(2, "half", "resumed"));
  }

  @Test
  void theFirstReleasesCheckpointsResumeAndItsModelsRun() {
    for (String writer : List.of("csharp", "java")) {
      Path stored = SavingTest.MODELS.resolve("../data/training/" + writer);
      StoredRun run = own(new StoredRun());
      run.checkpoint.restore(stored.resolve("step3"));
      run.step();
      run.checkpoint.save(directory.resolve("step4"));
      for (String key : Checkpoint.keys(stored.resolve("step4"))) {
        // Nothing depends on the keys' bias, so its gradient is noise, which Adam magnifies.
        if (!key.equals("model/1/key/bias")) {
          assertArrayEquals(
              Checkpoint.read(stored.resolve("step4"), key).toDoubleArray(),
              Checkpoint.read(directory.resolve("step4"), key).toDoubleArray(),
              1e-4,
              key);
        }
      }
      assertArrayEquals(
          run.predict(StoredRun.words()).toDoubleArray(),
          own(SavedModel.load(stored.resolve("saved"))).call(StoredRun.words()).toDoubleArray(),
          1e-4);
    }
  }

  @Test
  void manyLengthsMakeFewTracesOrAtLeastKeepFew() {
    TracedFunction general = own(TracedFunction.of(x -> x.sum()));
    TracedFunction exact = own(TracedFunction.of(x -> x.add(Tensor.zeros(x.shape().get(0))).sum()));
    long handles = 0;
    for (int length = 1; length <= 200; length++) {
      try (var scope = new TensorScope()) {
        assertValues(general.call(Tensor.ones(length)), length);
        assertValues(exact.call(Tensor.ones(length)), length);
      }
      handles = length == 100 ? CapstanRuntime.liveHandles() : handles;
      assertTrue(length < 100 || CapstanRuntime.liveHandles() <= handles);
    }
    assertEquals(9, general.traceCount());
  }
}
