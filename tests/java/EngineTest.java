package capstan.tests;

import static capstan.tests.Checks.assertFails;
import static capstan.tests.Checks.assertValues;
import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNotEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import capstan.CapstanException;
import capstan.ControlFlow;
import capstan.DataType;
import capstan.GradientTape;
import capstan.Ops;
import capstan.RandomTensors;
import capstan.Tensor;
import capstan.TracedFunction;
import java.util.List;
import java.util.Objects;
import java.util.function.Supplier;
import java.util.function.UnaryOperator;
import org.junit.jupiter.api.Test;

/** Seeded streams, higher derivatives and exact values, as a user meets them. */
class EngineTest extends ScopedTest {
  private static Tensor draw() {
    var seeds = new Ops.RandomUniformOptions().seed(7).seed2(8);
    return Ops.randomUniform(Tensor.of(1), DataType.FLOAT32, seeds).sum();
  }

  private static Tensor flip(Tensor x) {
    return ControlFlow.cond(draw().less(0.5f), () -> Ops.reverseV2(x, Tensor.of(0)), () -> x);
  }

  /** The derivative, which must not be null. */
  private static UnaryOperator<Tensor> slope(UnaryOperator<Tensor> function) {
    return x -> {
      try (var tape = new GradientTape()) {
        tape.watch(x);
        return Objects.requireNonNull(tape.gradient(function.apply(x), x));
      }
    };
  }

  private UnaryOperator<Tensor> traced(UnaryOperator<Tensor> function) {
    return own(TracedFunction.of(function))::call;
  }

  @Test
  void anImageAndItsMaskAreFlippedAlikeByTheSameSeed() {
    UnaryOperator<Tensor> augment = traced(x -> Tensor.stack(List.of(flip(x), flip(x)), 0));
    double flips = 0;
    for (int i = 0; i < 200; i++) {
      double[] pair = augment.apply(Tensor.of(0f, 1f)).toDoubleArray();
      assertEquals(pair[0], pair[2]);
      flips += pair[0];
    }
    assertTrue(flips > 70 && flips < 130, flips + " flips");
  }

  @Test
  void settingTheSeedAgainRestartsEveryStream() {
    UnaryOperator<Tensor> function = traced(x -> draw());
    Supplier<List<Double>> draws =
        () -> List.of(draw().toDouble(), function.apply(Tensor.scalar(0f)).toDouble());
    RandomTensors.setSeed(1);
    List<Double> first = draws.get();
    assertNotEquals(first, draws.get());
    RandomTensors.setSeed(1);
    assertEquals(first, draws.get());
  }

  @Test
  void secondDerivativesThroughAnUntakenBranchOrNoTripsAreZero() {
    UnaryOperator<Tensor> branch =
        x -> ControlFlow.cond(x.greater(0), () -> x.pow(3), () -> x.mul(-2));
    UnaryOperator<Tensor> loop =
        x ->
            ControlFlow.whileLoop(
                    values -> values.get(0).less(0),
                    values -> List.of(values.get(0).mul(x)),
                    List.of(Tensor.scalar(1f)))
                .get(0);
    for (UnaryOperator<Tensor> function : List.of(branch, loop)) {
      assertValues(slope(slope(traced(function))).apply(Tensor.scalar(-1f)), 0);
    }
  }

  @Test
  void secondDerivativesPassThroughResizeBilinear() {
    // The one pixel becomes four, so this is 4x^2 + x^3.
    UnaryOperator<Tensor> loss =
        x -> {
          Tensor image = Ops.reshape(x, Tensor.of(1, 1, 1, 1));
          return Ops.resizeBilinear(image, Tensor.of(2, 2)).square().sum().add(x.pow(3));
        };
    assertValues(slope(slope(loss)).apply(Tensor.scalar(1f)), 14);
    assertValues(traced(slope(slope(loss))).apply(Tensor.scalar(1f)), 14);
  }

  @Test
  void gradientsThroughStacksAreRightOrAnError() {
    UnaryOperator<Tensor> stacked =
        x -> {
          Tensor stack = Ops.stackV2(Tensor.scalar(-1), DataType.FLOAT32);
          Ops.stackPushV2(stack, x.square());
          return Ops.stackPopV2(stack, DataType.FLOAT32).add(x);
        };
    Tensor three = Tensor.scalar(3f);
    assertValues(slope(traced(stacked)).apply(three), 7);
    assertFails(CapstanException.class, () -> traced(slope(stacked)).apply(three), "StackPopV2");
  }

  @Test
  void elementaryFunctionsAreExactAtTheUsualPoints() {
    assertArrayEquals(new double[] {1, -1}, Ops.cos(Tensor.of(0, Math.PI)).toDoubleArray());
    Tensor powers = Ops.pow(Tensor.of(2.0, 3.0), Tensor.of(11.0, 6.0));
    assertArrayEquals(new double[] {2048, 729}, powers.toDoubleArray());
  }
}
