package capstan.tests;

import static capstan.tests.Checks.assertFails;
import static capstan.tests.Checks.assertValues;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import capstan.Cancellation;
import capstan.CancelledException;
import capstan.CapstanContext;
import capstan.ControlFlow;
import capstan.DataType;
import capstan.DeadlineExceededException;
import capstan.Graph;
import capstan.ModelFunction;
import capstan.Output;
import capstan.SavedModel;
import capstan.Session;
import capstan.Swappable;
import capstan.Tensor;
import capstan.TensorScope;
import capstan.TensorSpec;
import capstan.TracedFunction;
import java.nio.file.Path;
import java.time.Duration;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Executor;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.UnaryOperator;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class ServingTest extends ScopedTest {
  private static final Executor NEW_THREAD = task -> new Thread(task).start();
  private static final TensorSpec SCALAR = TensorSpec.of(DataType.FLOAT32);

  @TempDir Path directory;

  /** It never ends for 0, and gives 16 for 1. */
  private static Tensor doubleUpToTen(Tensor x) {
    return ControlFlow.whileLoop(v -> v.get(0).less(10), v -> List.of(v.get(0).mul(2)), List.of(x))
        .get(0);
  }

  private SavedModel load() {
    return SavedModel.load(directory);
  }

  private TracedFunction saveLoop() {
    var function = own(TracedFunction.builder().signature(SCALAR).of(ServingTest::doubleUpToTen));
    own(new SavedModel()).add("f", function).save(directory);
    return function;
  }

  private UnaryOperator<Tensor> inSession(Duration timeout) {
    Graph graph = own(new Graph());
    Output input = graph.placeholder("x", SCALAR);
    try (var building = graph.asDefault()) {
      Output output = graph.output(doubleUpToTen(input.toTensor()));
      Session session = own(timeout == null ? new Session(graph) : new Session(graph, timeout));
      return x -> session.run(Map.of(input, x), output);
    }
  }

  private List<UnaryOperator<Tensor>> everyKindOfLoop() {
    TracedFunction traced = saveLoop();
    ModelFunction loaded = own(load()).function("f");
    return List.of(ServingTest::doubleUpToTen, traced::call, loaded::call, inSession(null));
  }

  @Test
  void scenario18SessionsOutlastTheirTimeLimit() {
    UnaryOperator<Tensor> loop = inSession(Duration.ofMillis(200));
    assertFails(DeadlineExceededException.class, () -> loop.apply(Tensor.scalar(0f)), "200 ms");
    assertValues(loop.apply(Tensor.scalar(1f)), 16);
  }

  @Test
  void interruptsStopEveryKindOfLoop() {
    Thread caller = Thread.currentThread();
    for (UnaryOperator<Tensor> loop : everyKindOfLoop()) {
      CompletableFuture.delayedExecutor(20, TimeUnit.MILLISECONDS).execute(caller::interrupt);
      assertFails(CancelledException.class, () -> loop.apply(Tensor.scalar(0f)), "interrupted");
      assertTrue(Thread.interrupted());
      assertValues(loop.apply(Tensor.scalar(1f)), 16);
    }
  }

  @Test
  void timeLimitsStopEveryKindOfLoopAndFollowContexts() {
    Tensor zero = Tensor.scalar(0f);
    for (UnaryOperator<Tensor> loop : everyKindOfLoop()) {
      try (var limit = Cancellation.after(Duration.ofMillis(20))) {
        Runnable check = () -> assertFails(DeadlineExceededException.class, () -> loop.apply(zero));
        CompletableFuture.runAsync(check, CapstanContext.capture().executor(NEW_THREAD)).join();
      }
      assertValues(loop.apply(Tensor.scalar(1f)), 16);
    }
  }

  @Test
  void callsThatHaveBegunOutliveTheirModel() {
    saveLoop();
    SavedModel model = load();
    ModelFunction function = model.signature("serving_default");
    Map<String, Tensor> closing =
        new HashMap<>(Map.of("input_0", Tensor.scalar(1f))) {
          private static final long serialVersionUID = 1L;

          @Override
          public Tensor get(Object key) {
            model.close();
            return super.get(key);
          }
        };
    assertValues(function.call(closing).get("output_0"), 16);
    assertFails(IllegalStateException.class, () -> function.call(closing), "closed");
  }

  @Test
  void modelsAreSwappedUnderLoadWithoutFailures() {
    saveLoop();
    Map<String, Tensor> inputs = Map.of("input_0", Tensor.scalar(1f));
    Swappable<SavedModel> current = own(new Swappable<>(load()));
    var done = new AtomicBoolean();
    var calls = new AtomicInteger();
    Runnable serve =
        () -> {
          while (!done.get()) {
            try (var scope = new TensorScope()) {
              var results = current.use(model -> model.signature("serving_default").call(inputs));
              assertEquals(16, results.get("output_0").toFloat());
              calls.incrementAndGet();
            }
          }
        };
    var servers =
        Stream.generate(() -> CompletableFuture.runAsync(serve, NEW_THREAD)).limit(3).toList();
    for (int swap = 0; swap < 100 || (calls.get() < 1000 && !servers.get(0).isDone()); swap++) {
      current.replace(load());
    }
    done.set(true);
    servers.forEach(CompletableFuture::join);
  }

  @Test
  void replacedModelsAreClosedWhenTheirLastUseEnds() {
    Tensor first = Tensor.scalar(1f);
    Tensor second = Tensor.scalar(2f);
    var current = new Swappable<>(first);
    float seen =
        current.use(
            used -> {
              current.replace(second);
              return used.toFloat() + current.use(Tensor::toFloat);
            });
    assertEquals(3, seen);
    assertTrue(first.isClosed());
    current.close();
    assertTrue(second.isClosed());
    assertFails(IllegalStateException.class, () -> current.use(Tensor::toFloat), "closed");
  }
}
