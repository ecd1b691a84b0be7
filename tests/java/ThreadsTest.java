package capstan.tests;

import static capstan.tests.Checks.assertFails;
import static capstan.tests.Checks.assertValues;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertTrue;

import capstan.CapstanContext;
import capstan.ControlFlow;
import capstan.CustomGradient;
import capstan.DataType;
import capstan.FailedPreconditionException;
import capstan.GradientTape;
import capstan.RandomTensors;
import capstan.Tensor;
import capstan.TensorScope;
import capstan.TracedFunction;
import capstan.Variable;
import java.util.List;
import java.util.Queue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.Executor;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.Supplier;
import java.util.stream.Stream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;

class ThreadsTest extends ScopedTest {
  private static final Queue<Thread> WORKERS = new ConcurrentLinkedQueue<>();
  private static final Executor NEW_THREAD =
      task -> {
        Thread worker = new Thread(task, "worker");
        WORKERS.add(worker);
        worker.start();
      };

  private final Variable w = scalarVariable(8);

  /** A future completes before its worker leaves the context, which holds tensors until then. */
  @AfterEach
  void awaitWorkers() throws InterruptedException {
    while (!WORKERS.isEmpty()) {
      WORKERS.remove().join();
    }
  }

  private Variable scalarVariable(float value) {
    try (var scope = new TensorScope()) {
      return variable(value);
    }
  }

  /** Computes on a thread that was given no context. */
  private Tensor elsewhere(Supplier<Tensor> work) {
    Supplier<Tensor> scoped =
        () -> {
          try (var scope = new TensorScope()) {
            return work.get().keep();
          }
        };
    return own(CompletableFuture.supplyAsync(scoped, NEW_THREAD).join());
  }

  private static void assertNamesTheCure(Runnable action) {
    assertFails(FailedPreconditionException.class, action, "CapstanContext.capture()");
  }

  @Test
  void gradientsThatWouldMissAnotherThreadAreErrors() {
    GradientTape tape = tapeWatching();
    Tensor stray = elsewhere(w::square);
    assertNamesTheCure(() -> tape.gradient(stray, w));
    assertNamesTheCure(() -> tape.gradient(stray.add(w.square()), w));
    Tensor hidden = w.mul(2);
    assertNamesTheCure(() -> tape.gradient(elsewhere(hidden::square).add(hidden), w));
    TracedFunction traced = own(TracedFunction.of(() -> w.square()));
    assertNamesTheCure(() -> tape.gradient(elsewhere(traced::call).add(w), w));
  }

  @Test
  void workersWithTapesOfTheirOwnAreMissedToo() {
    GradientTape outer = tapeWatching();
    Tensor slope =
        elsewhere(
            () -> {
              try (var inner = new GradientTape()) {
                return inner.gradient(w.square(), w);
              }
            });
    assertValues(slope, 16);
    assertNamesTheCure(() -> outer.gradient(slope.add(w), w));
  }

  @Test
  void theWatchedVariablesAreNeverPartOfThem() {
    GradientTape tape = tapeWatching();
    elsewhere(w::square).add(1);
    assertNamesTheCure(tape::watchedVariables);
  }

  @Test
  void constantsMayComeFromOtherThreads() {
    Variable teacher = variable(2);
    Tensor earlier = elsewhere(w::square);
    GradientTape tape = tapeWatching();
    Tensor paused =
        elsewhere(
            () -> {
              try (var unrecorded = GradientTape.pauseAll()) {
                return w.square();
              }
            });
    assertValues(tape.gradient(w.mul(earlier).add(w.mul(paused)), w), 128);
    assertValues(tape.gradient(w.mul(elsewhere(teacher::square)), w), 4);
    assertValues(tape.gradient(w.mul(elsewhere(w::square).stopGradient()), w), 64);
  }

  @Test
  void customGradientsMayComputeOnOtherThreads() {
    GradientTape tape = tapeWatching();
    Tensor y =
        CustomGradient.apply(w, (context, x) -> elsewhere(x::square), (context, dy) -> dy.mul(5));
    assertValues(tape.gradient(y, w), 5);
    Tensor z =
        CustomGradient.apply(
            Tensor.scalar(1f), (context, x) -> elsewhere(() -> x.mul(w)), (context, dy) -> dy);
    assertFails(RuntimeException.class, () -> tape.gradient(z, w), "not one of its inputs");
  }

  @Test
  void contextsCarryTapesAndScopesToStreamsAndExecutors() {
    Tensor late;
    try (var scope = new TensorScope();
        var tape = GradientTape.persistent()) {
      var context = CapstanContext.capture();
      List<Tensor> parts =
          Stream.of(1, 2, 3, 4).parallel().<Tensor>map(context.wrap(i -> w.square())).toList();
      assertValues(tape.gradient(Tensor.stack(parts, 0).sum(), w), 64);
      Executor carrying = context.executor(NEW_THREAD);
      late =
          CompletableFuture.supplyAsync(w::square, carrying)
              .thenApplyAsync(square -> square.mul(4), carrying)
              .join();
      assertValues(tape.gradient(late, w), 64);
    }
    assertTrue(late.isClosed());
  }

  @Test
  void workThatOutlivesItsScopeAndTapeUsesTheOuterOnes() {
    GradientTape outer = tapeWatching();
    CapstanContext context;
    try (var scope = new TensorScope();
        var inner = new GradientTape()) {
      context = CapstanContext.capture();
    }
    Tensor late = CompletableFuture.supplyAsync(w::square, context.executor(NEW_THREAD)).join();
    assertValues(outer.gradient(late, w), 16);
  }

  @Test
  void stagesPutResultsInTheCapturedScopeOrSayWhereTheyWent() {
    var source = new CompletableFuture<Float>();
    var carried = source.<Tensor>thenApply(CapstanContext.capture().wrap(x -> w.mul(x)));
    var bare = source.thenApply(x -> w.mul(x));
    elsewhere(
        () -> {
          source.complete(2f);
          return w.read();
        });
    assertValues(carried.join(), 16);
    assertFails(IllegalStateException.class, bare.join()::toFloat, "worker", "CapstanContext");
  }

  @Test
  void tracesRefuseStateThatAnotherThreadRead() {
    Variable count = own(new Variable(Tensor.scalar(1)));
    List<Supplier<Tensor>> reads =
        List.of(
            w::square,
            () -> count.cast(DataType.FLOAT32),
            () -> RandomTensors.uniform(DataType.FLOAT32, 0, 1));
    for (Supplier<Tensor> read : reads) {
      assertNamesTheCure(own(TracedFunction.of(() -> elsewhere(read)))::call);
      assertNamesTheCure(own(TracedFunction.of(() -> w.add(elsewhere(read))))::call);
    }
    assertValues(own(TracedFunction.of(() -> w.add(elsewhere(() -> Tensor.of(1f))))).call(), 9);
  }

  @Test
  void contextsCarryTraces() {
    TracedFunction function =
        own(
            TracedFunction.of(
                x ->
                    CompletableFuture.supplyAsync(
                            () -> x.mul(w), CapstanContext.capture().executor(NEW_THREAD))
                        .join()));
    assertValues(function.call(Tensor.scalar(2f)), 16);
    w.assign(Tensor.scalar(3f));
    assertValues(function.call(Tensor.scalar(2f)), 6);
  }

  @Test
  void inferenceRunsBesideTrainingAndTracing() {
    var done = new AtomicBoolean();
    var calls = new AtomicInteger();
    Runnable infer =
        () -> {
          while (!done.get()) {
            try (var scope = new TensorScope()) {
              assertEquals(65, w.square().add(1).toFloat());
              calls.incrementAndGet();
            }
          }
        };
    var server = CompletableFuture.runAsync(infer, NEW_THREAD);
    try {
      for (int step = 0; (step < 500 || calls.get() < 500) && !server.isDone(); step++) {
        try (var scope = new TensorScope();
            var tape = new GradientTape();
            var square = TracedFunction.of(() -> w.square())) {
          assertValues(tape.gradient(square.call().add(w), w), 17);
        }
      }
    } finally {
      done.set(true);
    }
    server.join();
  }

  @Test
  void tapesThatCallbacksResumeGoOn() {
    GradientTape tape = tapeWatching();
    Supplier<Tensor> branch =
        () -> {
          tape.stop();
          Tensor constant = w.read();
          tape.resume();
          return constant.mul(w);
        };
    Tensor y = ControlFlow.cond(Tensor.scalar(true), branch, branch);
    assertValues(tape.gradient(y.add(w.square()), w), 24);
  }

  @Test
  void opsBetweenTwoResumedRegionsAreConstants() {
    GradientTape tape = tapeWatching();
    tape.stop();
    tape.resume().close();
    Tensor constant = w.square();
    try (var recording = tape.resume()) {
      assertNull(tape.gradient(constant, w));
      assertValues(tape.gradient(constant.mul(w), w), 64);
    }
  }
}
