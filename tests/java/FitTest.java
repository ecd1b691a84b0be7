package capstan.tests;

import static capstan.tests.Checks.assertContains;
import static capstan.tests.Checks.assertFails;
import static capstan.tests.Checks.assertValues;
import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import capstan.CancelledException;
import capstan.CapstanRuntime;
import capstan.Checkpoint;
import capstan.Checkpoints;
import capstan.Dataset;
import capstan.EarlyStopping;
import capstan.FailedPreconditionException;
import capstan.FitCallback;
import capstan.FitContext;
import capstan.FitData;
import capstan.FitOptions;
import capstan.FitProgress;
import capstan.FitStage;
import capstan.History;
import capstan.Initializer;
import capstan.Layer;
import capstan.Loss;
import capstan.MeanSquaredError;
import capstan.Metric;
import capstan.Objective;
import capstan.Plateau;
import capstan.Progress;
import capstan.Sgd;
import capstan.Tensor;
import capstan.TensorBoard;
import capstan.Variable;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.PrintStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class FitTest extends ScopedTest {
  @TempDir Path directory;

  /** Its outputs are its input times its weight, and twice that. */
  private static final class Scale extends Layer {
    final Variable weight = add("weight", Initializer.ZEROS);
    int calls;

    @Override
    protected List<Tensor> forwardAll(List<Tensor> inputs, boolean training) {
      calls++;
      Tensor output = inputs.get(0).mul(weight);
      return List.of(output, output.mul(2));
    }
  }

  private static final class Counter implements FitCallback {
    final List<FitStage> heard = new ArrayList<>();
    final int failsAt;
    int steps;

    Counter(int failsAt) {
      this.failsAt = failsAt;
    }

    @Override
    public void onBegin(FitContext context) {
      heard.add(context.stage());
    }

    @Override
    public void onStepEnd(FitContext context) {
      heard.add(context.stage());
      if (++steps == failsAt) {
        throw new ArithmeticException("broken");
      }
    }

    @Override
    public void onEnd(FitContext context) {
      heard.add(context.stage());
    }

    @Override
    public String saveState() {
      return "é".repeat(steps);
    }

    @Override
    public void restoreState(String state) {
      steps = state.length();
    }
  }

  private static Tensor all(float value) {
    return Tensor.of(new float[] {value, value}, 2, 1);
  }

  /** Each step halves the distance of the weight from 4. */
  private History fit(Layer model, FitOptions options) {
    return model.fit(all(1), all(4), own(new Sgd(0.25)), new MeanSquaredError(), options);
  }

  @Test
  void everyWatchReachesTheLibrary() throws IOException {
    Scale model = own(new Scale());
    var checkpoints = new Checkpoints(directory.resolve("run")).keep(1);
    History history =
        fit(
            model,
            new FitOptions()
                .epochs(100)
                .validation(all(1), all(3))
                .earlyStopping(new EarlyStopping().patience(2))
                .plateau(new Plateau().patience(1).factor(0.5))
                .checkpoints(checkpoints)
                .tensorBoard(new TensorBoard(directory.resolve("logs"))));
    assertArrayEquals(new double[] {16, 4, 1, 0.25}, history.get("loss"));
    assertEquals(0.125, history.last("learning_rate"));
    assertEquals(2, history.bestEpoch().orElseThrow());
    assertTrue(history.stoppedEarly());
    assertValues(model.weight, 3);
    new Checkpoint().add("model", model).restore(checkpoints.findLatest().orElseThrow());
    assertValues(model.weight, 3.625);
    new Checkpoint().add("model", model).restore(checkpoints.best());
    assertValues(model.weight, 3);
    assertEquals(1, directory.resolve("logs").toFile().list().length);
    history.saveSvg(directory.resolve("curves.svg"));
    assertContains(Files.readString(directory.resolve("curves.svg")), ">loss<", ">validation<");
  }

  @Test
  void ownCodeRunsOnlyWhileItIsTraced() {
    Scale model = own(new Scale());
    Dataset data = own(own(Dataset.fromTensors(all(1), all(4), all(8))).batch(2));
    var objectives =
        List.of(
            new Objective("a", Loss.of((labels, y) -> y.sub(labels).square().sum(1)))
                .weight(0.5)
                .metrics(Metric.of("output", (labels, y) -> y.sum(1))),
            new Objective("b", new MeanSquaredError()).weight(0.125));
    var options = new FitOptions().epochs(3).callbacks(FitCallback.afterEpoch(e -> System.gc()));
    History history = model.fit(FitData.of(data), own(new Sgd(0.25)), objectives, options);
    assertArrayEquals(new double[] {0, 2, 3}, history.get("a_output"));
    assertEquals(1, model.calls);
    assertEquals(
        Map.of("loss", 0.25, "a_loss", 0.25, "b_loss", 1.0, "a_output", 3.5),
        model.evaluate(FitData.of(data), objectives, new FitOptions()));
    assertValues(model.predict(all(2)), 7, 7);
    assertValues(model.predictAll(FitData.of(data), new FitOptions().inputCount(1)).get(1), 7, 7);
  }

  @Test
  void anEagerLayersTensorsDoNotPileUp() {
    List<Long> live = new ArrayList<>();
    var count = FitCallback.afterEpoch(epoch -> live.add(CapstanRuntime.liveHandles()));
    Scale model = own(new Scale());
    fit(model, new FitOptions().epochs(20).eager(true).callbacks(count));
    assertEquals(20, model.calls);
    assertTrue(live.get(19) <= live.get(1), live::toString);
  }

  @Test
  void aRunThatACallbackBrokeResumesWithThatCallbacksState() {
    var options = new FitOptions().epochs(2).batchSize(1).callbacks(new Counter(4));
    options.checkpoints(new Checkpoints(directory).everySteps(1));
    assertFails(ArithmeticException.class, () -> fit(own(new Scale()), options), "broken");

    var counter = new Counter(-1);
    options.callbacks(counter).batchSize(2);
    assertFails(FailedPreconditionException.class, () -> fit(own(new Scale()), options), "size 2");
    History history = fit(own(new Scale()), options.batchSize(1));
    assertArrayEquals(new double[] {10, 0.625}, history.get("loss"));
    assertEquals(4, counter.steps);
    assertEquals(List.of(FitStage.BEGIN, FitStage.TRAINING, FitStage.END), counter.heard);
  }

  @Test
  void progressGoesToALogOrAListener() {
    var log = new ByteArrayOutputStream();
    fit(own(new Scale()), new FitOptions().progress(Progress.lines(new PrintStream(log))));
    assertTrue(log.toString().matches("epoch 1/1  loss 16\\.0000 .* examples/s\\R"), log::toString);

    List<FitProgress> reports = new ArrayList<>();
    fit(own(new Scale()), new FitOptions().batchSize(1).progress(reports::add));
    FitProgress first = reports.get(0);
    assertEquals(List.of(1L, 2L), List.of(first.step(), first.steps().orElseThrow()));
    assertEquals(Map.of("loss", 16.0), first.figures());
    assertEquals(
        1 / first.examplesPerSecond(), first.remaining().orElseThrow().toNanos() / 1e9, 1e-6);
    assertEquals(FitStage.EPOCH_END, reports.get(reports.size() - 1).stage());
  }

  @Test
  void anInterruptOrACallbackEndsIt() {
    Scale model = own(new Scale());
    var options = new FitOptions().epochs(Integer.MAX_VALUE);
    options.callbacks(FitCallback.afterStep(step -> Thread.currentThread().interrupt()));
    assertFails(CancelledException.class, () -> fit(model, options));
    assertTrue(Thread.interrupted());
    assertValues(model.weight, 2);
    options.callbacks(FitCallback.afterStep(FitContext::stop));
    assertEquals(1, fit(model, options).epochs());
  }
}
