package capstan.tests;

import static capstan.tests.Checks.assertContains;
import static capstan.tests.Checks.assertFails;
import static capstan.tests.Checks.assertValues;
import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNull;

import capstan.CapstanException;
import capstan.CustomGradient;
import capstan.Gradient;
import capstan.GradientTape;
import capstan.Ops;
import capstan.Region;
import capstan.Sgd;
import capstan.Shape;
import capstan.Tensor;
import capstan.TensorScope;
import capstan.Unconnected;
import capstan.Variable;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.Callable;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CyclicBarrier;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.function.Supplier;
import org.junit.jupiter.api.Test;

class TapeTest extends ScopedTest {
  @Test
  void scenario1OneTensorUsedThreeTimes() {
    Tensor x = Tensor.scalar(3.0);
    assertValues(tapeWatching(x).gradient(x.mul(0.5).mul(x).mul(x), x), 13.5);
  }

  @Test
  void scenario2ConcatThenSlice() {
    Tensor a = Tensor.of(1f, 2f);
    Tensor b = Tensor.of(3f, 4f, 5f);
    GradientTape tape = tapeWatching(a, b);
    Tensor slice = Ops.slice(Tensor.concat(List.of(a, b), 0), Tensor.of(1), Tensor.of(3));
    List<Tensor> gradients = tape.gradients(slice.square().sum(), List.of(a, b));
    assertValues(gradients.get(0), 0, 4);
    assertValues(gradients.get(1), 6, 8, 0);
  }

  @Test
  void scenario3WhereAndClip() {
    Tensor x = Tensor.of(-1f, 2f, 3f);
    Tensor y = Tensor.of(-1f, 1f, 5f);
    GradientTape tape = tapeWatching(x, y);
    Tensor chosen = Tensor.where(x.greater(0), x.square(), x.mul(-3));
    assertValues(tape.gradient(chosen.sum(), x), -3, 4, 6);
    assertValues(tape.gradient(y.clip(0, 2).sum(), y), 0, 1, 0);
  }

  @Test
  void scenario4UnconnectedVariablesAreNullOrZerosAndSkipped() {
    List<Variable> all = List.of(variable(3), variable(2), variable(7));
    GradientTape tape = tapeWatching();
    Tensor loss = all.get(0).mul(4).div(all.get(1).stopGradient()).square();
    tape.stop();
    List<Tensor> gradients = tape.gradients(loss, all);
    assertValues(gradients.get(0), 24);
    assertNull(gradients.get(1));
    assertNull(gradients.get(2));
    assertValues(Tensor.stack(tape.gradients(loss, all, Unconnected.ZEROS), 0), 24, 0, 0);
    own(new Sgd(0.125)).apply(gradients, all);
    assertValues(Tensor.stack(all, 0), 0, 2, 7);
  }

  @Test
  void scenario6HigherOrdersAndJacobians() {
    double[] expected = {0.5871172, 1.5364477, 2.273138};
    assertArrayEquals(
        expected, derivatives(x -> x.pow(3).add(x.tanh()), Tensor.scalar(0.5), 2), 1e-6);
    Tensor v = Tensor.of(2f, 3f);
    GradientTape tape = tapeWatching(v);
    Tensor y = Tensor.stack(List.of(v.get(0).mul(v.get(1)), v.get(0).square()), 0);
    Tensor jacobian = tape.jacobian(y, v);
    assertEquals(Shape.of(2, 2), jacobian.shape());
    assertValues(jacobian, 3, 2, 4, 0);
  }

  @Test
  void scenario13ThreadsRecordOnTheirOwnTapes() throws Exception {
    Variable w = variable(3);
    var allOpen = new CyclicBarrier(4);
    List<Callable<Float>> tasks = new ArrayList<>();
    for (long k : new long[] {1, 2, 3, 4}) {
      tasks.add(
          () -> {
            try (var scope = new TensorScope();
                var tape = new GradientTape()) {
              allOpen.await();
              Tensor loss = w.square().mul(k);
              allOpen.await();
              return tape.gradient(loss, w).toFloat();
            }
          });
    }
    assertEquals(List.of(6f, 12f, 18f, 24f), runTogether(tasks));
  }

  @Test
  void tapesAndScopesSurviveParking() throws Exception {
    Variable w = variable(3);
    List<Callable<Float>> tasks = new ArrayList<>();
    List<Float> expected = new ArrayList<>();
    for (int k = 0; k < 200; k++) {
      long factor = k;
      expected.add(6f * k);
      tasks.add(
          () -> {
            try (var scope = new TensorScope();
                var tape = new GradientTape()) {
              Thread.sleep(1);
              Tensor square = w.square();
              Thread.sleep(1);
              Tensor loss = CustomGradient.apply(square, (c, x) -> x, (c, dy) -> dy.mul(factor));
              Thread.sleep(1);
              return tape.gradient(loss, w).toFloat();
            }
          });
    }
    assertEquals(expected, runTogether(tasks));
  }

  /** On virtual threads where the JDK has them, which change carrier whenever they block. */
  private static <T> List<T> runTogether(List<Callable<T>> tasks) throws Exception {
    ExecutorService executor =
        Runtime.version().feature() >= 21
            ? (ExecutorService)
                Executors.class.getMethod("newVirtualThreadPerTaskExecutor").invoke(null)
            : Executors.newCachedThreadPool();
    List<T> results = new ArrayList<>();
    for (Future<T> result : executor.invokeAll(tasks)) {
      results.add(result.get());
    }
    executor.shutdown();
    return results;
  }

  @Test
  void anotherThreadRecordsOnlyAfterResuming() {
    Variable w = variable(3);
    GradientTape tape = tapeWatching();
    Supplier<Tensor> resumed =
        () -> {
          try (var recording = tape.resume()) {
            return w.square();
          }
        };
    assertValues(tape.gradient(own(CompletableFuture.supplyAsync(resumed).join()), w), 6);
    Tensor missed = own(CompletableFuture.supplyAsync(w::square).join());
    assertFails(CapstanException.class, () -> tape.gradient(missed, w), "another thread");
  }

  @Test
  void scenario14GatheredRowsStaySparse() {
    Variable table = own(new Variable(Tensor.of(new float[] {1, 2, 3, 4, 5, 6}, 3, 2)));
    GradientTape tape = tapeWatching();
    Tensor loss = table.gather(Tensor.of(2, 0, 2)).square().sum();
    assertValues(tape.gradient(loss, table), 2, 4, 0, 0, 20, 24);
    List<Gradient> sparse = tape.sparseGradients(loss, List.of(table));
    assertValues(sparse.get(0).rowIndices(), 2, 0, 2);
    assertValues(sparse.get(0).toDense(), 2, 4, 0, 0, 20, 24);
    own(new Sgd(0.5)).applySparse(sparse, List.of(table));
    assertValues(table, 0, 0, 3, 4, -5, -6);
  }

  @Test
  void outputGradientsWeightTheTargets() {
    Tensor x = Tensor.of(1f, 2f);
    GradientTape tape = tapeWatching(x);
    List<Tensor> targets = List.of(x.square(), x.mul(5));
    List<Tensor> weights = Arrays.asList(Tensor.of(1f, 10f), null);
    assertValues(tape.gradients(targets, List.of(x), weights, Unconnected.NULL).get(0), 7, 45);
    assertFails(
        IllegalArgumentException.class,
        () -> tape.gradients(targets, List.of(x), List.of(x), Unconnected.NULL),
        "2 targets");
  }

  @Test
  void onlyPersistentTapesAnswerTwice() {
    Variable w = variable(3);
    GradientTape tape = own(new GradientTape());
    Tensor loss = w.square();
    assertValues(tape.gradient(loss, w), 6);
    assertFails(CapstanException.class, () -> tape.gradient(loss, w), "persistent");
  }

  @Test
  void pausedAndStoppedTapesRecordNothing() {
    Variable w = variable(3);
    GradientTape outer = tapeWatching();
    Region paused = outer.pause();
    GradientTape inner = tapeWatching();
    Tensor whilePaused = w.square();
    paused.close();
    Tensor afterwards = w.square();
    outer.stop();
    Tensor whileStopped = w.square();
    assertNull(outer.gradient(whilePaused, w));
    assertValues(outer.gradient(afterwards, w), 6);
    assertNull(outer.gradient(whileStopped, w));
    assertValues(inner.gradient(whilePaused.add(afterwards).add(whileStopped), w), 18);
    try (var all = GradientTape.pauseAll()) {
      assertNull(inner.gradient(w.square(), w));
    }
  }

  @Test
  void tapesListTheVariablesThatTheyWatch() {
    Variable read = variable(1);
    Variable frozen = own(new Variable(Tensor.scalar(2f), "frozen", false));
    GradientTape automatic = tapeWatching();
    GradientTape manual = own(new GradientTape(false, false));
    manual.watch(frozen);
    read.mul(frozen);
    assertEquals(List.of(read), automatic.watchedVariables().stream().map(this::own).toList());
    assertEquals(List.of(frozen), manual.watchedVariables().stream().map(this::own).toList());
  }

  @Test
  void nullGradientsExplainThemselves() {
    Tensor watched = Tensor.of(1f);
    Tensor cut = Tensor.of(2f);
    Tensor unwatched = Tensor.of(3f);
    GradientTape tape = tapeWatching(watched, cut);
    Tensor loss = watched.mul(cut.stopGradient()).mul(unwatched);
    assertEquals(Optional.empty(), tape.explain(loss, watched));
    assertContains(tape.explain(loss, cut).orElseThrow(), "StopGradient");
    assertContains(tape.explain(loss, unwatched).orElseThrow(), "watch");
  }
}
