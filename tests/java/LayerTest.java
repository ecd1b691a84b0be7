package capstan.tests;

import static capstan.tests.Checks.assertFails;
import static capstan.tests.Checks.assertValues;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNotEquals;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertTrue;

import capstan.Bidirectional;
import capstan.Conv3D;
import capstan.Dense;
import capstan.Embedding;
import capstan.GlobalAveragePool;
import capstan.GradientTape;
import capstan.GroupedQueryAttention;
import capstan.Gru;
import capstan.Initializer;
import capstan.InvalidArgumentException;
import capstan.Layer;
import capstan.Lstm;
import capstan.MaxPool3D;
import capstan.MergeMode;
import capstan.RandomTensors;
import capstan.Regularizer;
import capstan.Residual;
import capstan.Sequential;
import capstan.Tensor;
import capstan.TracedFunction;
import capstan.TransformerBlock;
import capstan.UpSampling3D;
import java.util.List;
import org.junit.jupiter.api.Test;

/** The surface of the layers, as in LayerTests.cs. tests/native/layers checks their values. */
class LayerTest extends ScopedTest {
  private static final class Classifier extends Layer {
    private final Layer tokens = add("tokens", Embedding.builder(4, 4).maskZero(true).build());
    private final Layer rest = add("rest", new Sequential(new TransformerBlock(2, 3), new Gru(2)));

    @Override
    protected Tensor forward(Tensor input, boolean training) {
      return rest.call(tokens.call(input).mul(20).add(1), training);
    }
  }

  @Test
  void masksPassThroughUsersOwnCode() {
    try (var model = new Classifier();
        var traced = TracedFunction.builder().of(x -> model.call(x))) {
      double[] plain = model.call(Tensor.of(3, 1).reshape(1, 2)).toDoubleArray();
      var padded = Tensor.of(3, 1, 0, 0).reshape(1, 4);
      assertValues(model.call(padded), plain);
      assertValues(traced.call(padded), plain);
    }
  }

  @Test
  void lostMaskIsAnErrorUntilItIsGivenBackOrDropped() {
    try (var pool = new GlobalAveragePool()) {
      var x = Tensor.of(1f, 3f, 8f).reshape(1, 3, 1);
      assertNull(x.getMask());
      var masked = x.withMask(Tensor.of(true, true, false).reshape(1, 3));
      var gathered = masked.gather(Tensor.of(0, 1, 2), 1);
      assertFails(InvalidArgumentException.class, () -> pool.call(gathered), "lost in Gather");
      assertValues(pool.call(gathered.withMask(masked.getMask())), 2);
      assertValues(pool.call(gathered.withoutMask()), 4);
    }
  }

  @Test
  void buildersTakeNumbersForEachAxis() {
    try (var model =
        new Sequential(
            Conv3D.builder(4, 1).size(1, 2, 3).groups(2).build(),
            UpSampling3D.builder().size(1, 1, 3).build(),
            new MaxPool3D(2))) {
      assertEquals("[1,2,1,3,4]", model.call(Tensor.ones(1, 4, 4, 4, 2)).shape().toString());
    }
  }

  @Test
  void decodingGivesTheLastStepOfTheWholePass() {
    try (var attention =
        GroupedQueryAttention.builder(4, 2, 2).causal(true).rotaryBase(100).build()) {
      var x = RandomTensors.normal(1, 3, 4);
      var prompt = attention.decode(x.gather(Tensor.of(0, 1), 1), null, null);
      var last = Tensor.of(new int[] {2});
      assertValues(
          attention.decode(x.gather(last, 1), prompt.keys(), prompt.values()).output(),
          attention.call(x).gather(last, 1).toDoubleArray());
    }
  }

  @Test
  void wrappersOwnTheirPartsAndOfferTheirStates() {
    var lstm = new Lstm(2, true);
    var both = new Bidirectional(lstm, MergeMode.SUM);
    try (var model = new Residual(both, new Dense(2))) {
      var x = Tensor.ones(1, 3, 5);
      assertEquals("[1,3,2]", model.call(x).shape().toString());
      assertTrue(model.namedVariables().containsKey("inner/backward/kernel"));
      var first = both.callWithState(x, List.of());
      assertEquals(4, first.states().size());
      assertNotEquals(
          first.output().sum().toFloat(),
          both.callWithState(x, first.states()).output().sum().toFloat());
    }
    assertFails(IllegalStateException.class, lstm::variables, "closed");
  }

  @Test
  void penaltyIsOneCallAndHasGradient() {
    try (var model = Dense.builder(1).initializer(Initializer.ONES).build();
        var tape = new GradientTape()) {
      model.call(Tensor.ones(1, 3));
      assertValues(model.regularizationLoss(), 0);
      var penalty = model.regularize(new Regularizer(0.5, 2)).regularizationLoss();
      assertValues(penalty, 7.5);
      assertValues(tape.gradient(penalty, model.variables().get(0)), 4.5, 4.5, 4.5);
      assertFails(IllegalArgumentException.class, () -> model.regularize(Regularizer.l2(-1)), "l2");
    }
  }
}
