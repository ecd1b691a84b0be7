package capstan.tests;

import static capstan.tests.Checks.assertFails;
import static capstan.tests.Checks.assertValues;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import capstan.CapstanRuntime;
import capstan.CustomGradient;
import capstan.DataType;
import capstan.GradientTape;
import capstan.Operand;
import capstan.ResourceExhaustedException;
import capstan.SavedModel;
import capstan.Tensor;
import capstan.TensorScope;
import capstan.TensorSpec;
import capstan.TracedFunction;
import capstan.Variable;
import java.lang.ref.WeakReference;
import java.util.List;
import java.util.function.Consumer;
import org.junit.jupiter.api.Test;

class ForgottenTest extends ScopedTest {
  /** Its backward function refers to it, and it holds what records that function. */
  private static final class Owner {
    final float slope = Float.parseFloat("5");
    final Variable weight = new Variable(Tensor.scalar(2f));
    final TracedFunction traced =
        TracedFunction.builder().signature(TensorSpec.of(DataType.FLOAT32)).of(this::forward);
    GradientTape tape;

    Tensor forward(Operand x) {
      return CustomGradient.apply(x, (context, in) -> in, (context, dy) -> dy.mul(this.slope));
    }
  }

  private static void awaitCollection(WeakReference<?> reference) throws InterruptedException {
    collectUntil(() -> reference.get() == null);
  }

  private static WeakReference<Owner> useAndForget(Consumer<Owner> use) {
    try (var scope = new TensorScope()) {
      var owner = new Owner();
      use.accept(owner);
      return new WeakReference<>(owner);
    }
  }

  @Test
  void forgottenTapesKeepBoundedMemory() {
    Variable w = own(new Variable(Tensor.ones(1 << 16)));
    own(new GradientTape());
    long before = CapstanRuntime.liveBytes();
    for (int step = 0; step < 400; step++) {
      try (var scope = new TensorScope();
          var tape = new GradientTape()) {
        w.assignSub(tape.gradient(w.tanh().square().sum(), w).mul(0.001));
      }
      assertTrue(CapstanRuntime.liveBytes() - before < 20 << 20, "at step " + step);
    }
  }

  @Test
  void longTapesLoseNothingThatIsInUse() {
    Variable w = variable(2);
    GradientTape tape = tapeWatching();
    Tensor sum = Tensor.scalar(0f);
    for (int step = 0; step < 3000; step++) {
      try (var scope = new TensorScope();
          Tensor previous = sum) {
        previous.mul(w).tanh();
        sum = previous.add(w.square()).moveToOuterScope();
      }
    }
    assertValues(tape.gradient(sum, w), 12000);
  }

  @Test
  void tapesThatPileUpAreAnError() {
    Variable w = variable(2);
    Runnable steps =
        () -> {
          for (int step = 0; step < 200; step++) {
            tapeWatching();
            w.square();
          }
        };
    assertFails(ResourceExhaustedException.class, steps, "still recording", "GradientTape");
  }

  @Test
  void ownersOfTheirOwnCustomGradientAreCollected() throws Exception {
    List<Consumer<Owner>> uses =
        List.of(
            owner -> owner.traced.call(owner.weight),
            owner -> new SavedModel().add("f", owner.traced).function("f").call(owner.weight),
            owner -> {
              owner.tape = GradientTape.persistent();
              Tensor y = owner.forward(owner.weight).add(owner.traced.call(owner.weight));
              assertEquals(10, owner.tape.gradient(y, owner.weight).toFloat());
            });
    long handles = CapstanRuntime.liveHandles();
    for (Consumer<Owner> use : uses) {
      awaitCollection(useAndForget(use));
      collectUntil(() -> CapstanRuntime.liveHandles() == handles);
    }
  }

  @Test
  void backwardFunctionsLastAsLongAsWhatRecordedThem() throws Exception {
    long handles = CapstanRuntime.liveHandles();
    checkBackwardFunctionsAfterCollections();
    collectUntil(() -> CapstanRuntime.liveHandles() == handles);
  }

  private static void checkBackwardFunctionsAfterCollections() {
    try (var scope = new TensorScope();
        var outer = TracedFunction.of(x -> new Owner().traced.call(x));
        var model = new SavedModel()) {
      Tensor x = Tensor.scalar(1f);
      outer.call(x);
      model.add("f", new Owner().traced);
      try (var tape = new GradientTape()) {
        tape.watch(x);
        Tensor y = new Owner().forward(x).add(new Owner().traced.call(x));
        System.gc();
        assertValues(tape.gradient(y.add(outer.call(x)).add(model.function("f").call(x)), x), 20);
      }
    }
  }
}
