package capstan.tests;

import static capstan.tests.Checks.assertContains;
import static capstan.tests.Checks.assertFails;
import static capstan.tests.Checks.assertValues;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertSame;
import static org.junit.jupiter.api.Assertions.assertTrue;

import capstan.AbortedException;
import capstan.DataType;
import capstan.Dense;
import capstan.FailedPreconditionException;
import capstan.FitOptions;
import capstan.Flatten;
import capstan.GradientTape;
import capstan.InvalidArgumentException;
import capstan.Layer;
import capstan.MeanSquaredError;
import capstan.ModelSummary;
import capstan.NanCheck;
import capstan.Ops;
import capstan.Profiler;
import capstan.Sequential;
import capstan.Sgd;
import capstan.Tensor;
import capstan.TensorSpec;
import capstan.TracedFunction;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import java.util.function.UnaryOperator;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class DebuggingTest extends ScopedTest {
  private static final class Own extends Layer {
    private final UnaryOperator<Tensor> function;

    Own(UnaryOperator<Tensor> function) {
      this.function = function;
    }

    Own(Layer inner) {
      function = add("inner", inner)::call;
    }

    @Override
    protected Tensor forward(Tensor input, boolean training) {
      return function.apply(input);
    }
  }

  private static String tracedAt(int offset) {
    int line = new Throwable().getStackTrace()[1].getLineNumber();
    return "\n  traced at DebuggingTest.java:" + (line + offset);
  }

  private static Tensor slope(Layer model, Tensor x) {
    try (var tape = new GradientTape()) {
      tape.watch(x);
      return tape.gradient(model.call(x), x);
    }
  }

  @Test
  void anErrorInOnesOwnLayerNamesItsPathAndInputs() {
    String place = "\n  in layer Sequential/1/inner (Own), called with float32[2,3]";
    String line = tracedAt(1);
    try (var model = new Sequential(new Flatten(), new Own(new Own(x -> x.matMul(x))));
        var traced = TracedFunction.of((Tensor x) -> model.call(x))) {
      Tensor x = Tensor.ones(2, 3);
      var eager = assertFails(InvalidArgumentException.class, () -> model.call(x), place);
      assertFalse(eager.getMessage().contains("traced at"));
      assertFails(InvalidArgumentException.class, () -> traced.call(x), place + line);
    }
  }

  @Test
  void onesOwnExceptionStaysTheSameAndLearnsItsLayer() {
    String place = "in layer Sequential/0/inner (Own), called with float32[1]";
    RuntimeException foreign = new ArithmeticException("no");
    RuntimeException ours = new AbortedException("no");
    for (RuntimeException thrown : List.of(foreign, ours)) {
      UnaryOperator<Tensor> failing =
          x -> {
            throw thrown;
          };
      try (var model = new Sequential(new Own(new Own(failing)))) {
        assertSame(thrown, assertFails(thrown.getClass(), () -> model.call(Tensor.ones(1))));
      }
    }
    assertEquals("[" + place + "]", Arrays.toString(foreign.getSuppressed()));
    assertEquals("no\n  " + place, ours.getMessage());
  }

  @Test
  void tracedFunctionsNameTheLineOfAnOpThatFailsLater() {
    String line = tracedAt(5);
    try (var function =
        TracedFunction.of(
            (x, index) -> {
              Tensor doubled = x.mul(2f);
              Tensor picked = Ops.gatherV2(doubled, index, Tensor.scalar(0));
              return picked.add(1f);
            })) {
      assertValues(function.call(Tensor.ones(2), Tensor.of(1)), 3);
      assertFails(
          InvalidArgumentException.class, () -> function.call(Tensor.ones(2), Tensor.of(5)), line);
    }
    try (var peeks = TracedFunction.of((Tensor x) -> x.mul(x.toFloat()))) {
      String own = tracedAt(-1);
      assertFails(FailedPreconditionException.class, () -> peeks.call(Tensor.scalar(1f)), own);
    }
  }

  @Test
  void theNanCheckHoldsUntilItsRegionEnds() {
    try (var model = new Sequential(new Own(x -> x.mul(x)), new Own(x -> x.sqrt()));
        var traced = TracedFunction.of((Tensor x) -> slope(model, x));
        var misplaced =
            TracedFunction.of(
                (Tensor x) -> {
                  NanCheck.use();
                  return x;
                })) {
      Tensor zero = Tensor.scalar(0f);
      try (var check = NanCheck.use()) {
        String[] parts = {"made a NaN in the gradient of Mul", "in layer Sequential/0 (Own)"};
        assertFails(InvalidArgumentException.class, () -> slope(model, zero), parts);
        assertFails(InvalidArgumentException.class, () -> traced.call(zero), parts);
        try (var off = NanCheck.use(false)) {
          assertValues(traced.call(zero), Double.NaN);
        }
      }
      assertValues(slope(model, zero), Double.NaN);
      assertFails(IllegalStateException.class, () -> misplaced.call(zero), "around the call");
    }
  }

  @Test
  void theCheckAndTheProfilerReachInsideFit() {
    String line = tracedAt(1);
    try (var model = new Sequential(new Own(x -> x.log()), new Dense(1));
        var optimizer = new Sgd(0.1);
        var loss = new MeanSquaredError();
        var check = NanCheck.use();
        var profiler = new Profiler()) {
      Tensor x = Tensor.ones(4, 2);
      Tensor y = Tensor.ones(4, 1);
      model.fit(x, y, optimizer, loss, new FitOptions());
      assertTrue(rowOf(profiler.byLayer(), "Sequential/1 (Dense)").backwardTime().toNanos() > 0);
      Runnable fit = () -> model.fit(x.mul(-1f), y, optimizer, loss, new FitOptions());
      assertFails(
          InvalidArgumentException.class, fit, "Log made a NaN", "Sequential/0 (Own)", line);
    }
  }

  @Test
  void summariesHaveRowsAndCounts() {
    try (var model = new Sequential(new Dense(3), new Own(new Dense(2)))) {
      model.setTrainable("0", false);
      assertFails(IllegalStateException.class, model::summary, "call or build");
      ModelSummary summary = model.summary(TensorSpec.of(DataType.FLOAT32, -1, 4));
      assertEquals(List.of(8L, 15L), List.of(summary.trainable(), summary.frozen()));
      assertEquals(
          new ModelSummary.Row("1/inner", "Dense", "float32[?,2]", 8, 0, ""),
          summary.layers().get(2));
      assertContains(summary.toString(), "23 parameters");
      assertEquals(summary.toString(), model.summary().toString());
    }
  }

  @Test
  void profilersMeasureUntilTheyAreClosed(@TempDir Path directory) throws IOException {
    try (var model = new Sequential(new Dense(100))) {
      Tensor x = Tensor.ones(10, 4);
      var profiler = new Profiler();
      assertEquals(List.of(), profiler.byOp());
      try (profiler) {
        slope(model, x);
      }
      model.call(x);
      assertEquals(2, rowOf(profiler.byOp(), "MatMul").calls());
      Profiler.Row layer = rowOf(profiler.byLayer(), "Sequential/0 (Dense)");
      assertTrue(layer.backwardTime().toNanos() > 0);
      assertTrue(layer.time().compareTo(layer.backwardTime()) > 0);
      assertTrue(layer.allocatedBytes() >= 4000);
      assertContains(profiler.toString(), "Sequential/0 (Dense)");
      assertFails(IllegalArgumentException.class, () -> profiler.toString(-1), "negative");
      profiler.saveChromeTrace(directory.resolve("trace.json"));
      assertContains(Files.readString(directory.resolve("trace.json")), "{\"name\":\"MatMul\"");
    }
  }

  private static Profiler.Row rowOf(List<Profiler.Row> rows, String name) {
    return rows.stream().filter(row -> row.name().equals(name)).findFirst().orElseThrow();
  }
}
