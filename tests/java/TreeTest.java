package capstan.tests;

import static capstan.tests.Checks.assertFails;
import static capstan.tests.Checks.assertValues;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;

import capstan.Activation;
import capstan.Adam;
import capstan.BatchNormalization;
import capstan.Checkpoint;
import capstan.DataType;
import capstan.Dense;
import capstan.FailedPreconditionException;
import capstan.Flatten;
import capstan.GradientTape;
import capstan.Initializer;
import capstan.InvalidArgumentException;
import capstan.Layer;
import capstan.Lstm;
import capstan.MultiHeadAttention;
import capstan.RandomTensors;
import capstan.ResourceExhaustedException;
import capstan.SavedModel;
import capstan.Sequential;
import capstan.Sgd;
import capstan.Subscript;
import capstan.Tensor;
import capstan.TensorSpec;
import capstan.TracedFunction;
import capstan.Variable;
import java.nio.file.Path;
import java.util.List;
import java.util.function.UnaryOperator;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** Models as trees: freezing, sharing, users' layers and loaded models, as in TreeTests.cs. */
class TreeTest extends ScopedTest {
  @TempDir Path directory;

  private static final class Lambda extends Layer {
    private UnaryOperator<Tensor> function;

    Lambda(UnaryOperator<Tensor> function) {
      this.function = function;
    }

    void adopt(Layer part) {
      add("part", part);
    }

    @Override
    protected Tensor forward(Tensor input, boolean training) {
      return function.apply(input);
    }
  }

  private static final class SumAndDifference extends Layer {
    @Override
    protected List<Tensor> forwardAll(List<Tensor> x, boolean training) {
      return List.of(x.get(0).add(x.get(1)), x.get(0).sub(x.get(1)));
    }
  }

  private static final class Stateful extends Layer {
    private Tensor lastSquare;

    Stateful() {
      add("constant", new Variable(Tensor.scalar(1f), null, false));
      addState("average", new Variable(Tensor.scalar(0f)));
    }

    @Override
    protected Tensor forward(Tensor input, boolean training) {
      lastSquare = input.square();
      return input;
    }
  }

  static Tensor pair() {
    return Tensor.of(new float[] {2, 6}, 2, 1);
  }

  static List<String> contents(Layer layer) {
    return layer.variables().stream()
        .map(variable -> java.util.Arrays.toString(variable.read().toFloatArray()))
        .toList();
  }

  private static List<String> trainablePaths(Layer layer) {
    var named = layer.namedVariables();
    return named.keySet().stream().filter(path -> named.get(path).isTrainable()).toList();
  }

  @Test
  void scenario16FrozenBatchNormalizationUsesAndKeepsItsMovingStatistics() {
    Layer norm = own(new BatchNormalization(0.5));
    norm.setTrainable(false);
    assertValues(norm.call(pair(), true), 1.999, 5.997);
    assertValues(norm.variables().get(2), 0);
    assertEquals(List.of(), norm.trainableVariables());

    norm.setTrainable(true);
    norm.call(pair(), true);
    assertValues(norm.variables().get(2), 2);
    norm.variables().forEach(variable -> variable.setTrainable(true));
    assertEquals(List.of("gamma", "beta"), trainablePaths(norm));
  }

  @Test
  void freezingReachesPathsAndLeavesStateAndConstantsAlone() {
    Layer model = own(new Sequential(new Stateful(), new Sequential(new Dense(1), new Dense(1))));
    model.build(TensorSpec.of(DataType.FLOAT32, -1, 1));
    model.setTrainable(false);
    assertFalse(model.isTrainable());
    model.setTrainable("1/1", true);
    assertEquals(List.of("1/1/kernel", "1/1/bias"), trainablePaths(model));
    model.setTrainable(true);
    model.setTrainable("1/0", false);
    model.variables().subList(0, 2).forEach(variable -> variable.setTrainable(true));
    assertEquals(List.of("0/constant", "1/1/kernel", "1/1/bias"), trainablePaths(model));
    assertFails(IllegalArgumentException.class, () -> model.setTrainable("1/2", false), "'1/2'");
  }

  @Test
  void layersTakeAndGiveSeveralTensors() {
    Layer twice = own(new Sequential(new SumAndDifference(), new SumAndDifference()));
    Tensor x = Tensor.scalar(5f);
    GradientTape tape = tapeWatching(x);
    List<Tensor> outputs = twice.callAll(List.of(x, Tensor.scalar(3f)));
    assertValues(Tensor.stack(outputs, 0), 10, 6);
    assertValues(tape.gradient(outputs.get(0), x), 2);

    Layer recurrent = own(new Sequential(new Lstm(3), new Dense(2)));
    assertEquals(1, recurrent.callAll(List.of(Tensor.ones(1, 4, 5))).size());
    Layer narrow = own(new Sequential(new SumAndDifference(), new Dense(1)));
    assertFails(InvalidArgumentException.class, () -> narrow.callAll(List.of(x, x)), "got 2");
  }

  @Test
  void whatForwardMakesBelongsToTheCallersScope() {
    Stateful layer = new Stateful();
    own(new Sequential(layer)).call(pair());
    assertValues(layer.lastSquare, 4, 36);
  }

  @Test
  void sharedLayersAreSavedOnceAndLiveWhileEitherModelNeedsThem() {
    Layer shared = new Dense(1, Activation.NONE, true, Initializer.ONES);
    Layer first = new Sequential(shared, shared);
    Layer second = new Sequential(new Flatten(), shared);
    first.call(pair());
    assertEquals(2, first.trainableVariables().size());
    Path both = directory.resolve("both");
    new Checkpoint().add("first", first).add("second", second).save(both);
    assertEquals(1, Checkpoint.keys(both).stream().filter(key -> key.endsWith("kernel")).count());

    first.close();
    shared.close();
    second.variables().get(0).assign(Tensor.zeros(1, 1));
    new Checkpoint().add("second", second).restore(both);
    assertValues(second.call(pair()), 2, 6);
    second.close();
    assertFails(IllegalStateException.class, () -> shared.call(pair()), "closed");
  }

  @Test
  void layersThatContainOrCallThemselvesAreErrors() {
    Lambda inner = new Lambda(x -> x);
    Layer outer = own(new Sequential(inner));
    assertFails(IllegalArgumentException.class, () -> inner.adopt(outer), "contain itself");
    inner.function = outer::call;
    assertFails(ResourceExhaustedException.class, () -> outer.call(pair()), "nested too deeply");
  }

  @Test
  void forgottenPartsAreNamedWithTheCure() {
    Layer head = own(new Dense(1));
    Lambda model = own(new Lambda(head::call));
    model.call(pair());
    assertFails(
        IllegalStateException.class, model::trainableVariables, "Lambda uses", "Dense", "add");
    head.setTrainable(false);
    assertEquals(List.of(), model.trainableVariables());
    head.setTrainable(true);
    model.adopt(head);
    assertEquals(2, model.trainableVariables().size());

    Variable gain = own(new Variable(Tensor.scalar(1f), "gain"));
    Layer built = new Dense(1);
    built.call(pair());
    Layer listedEarly = own(new Sequential(built, new Lambda(x -> x.mul(gain))));
    List<Variable> variables = listedEarly.trainableVariables();
    try (var tape = new GradientTape()) {
      Tensor loss = listedEarly.call(pair());
      assertFails(
          FailedPreconditionException.class,
          () -> own(new Sgd()).minimize(tape, loss, variables),
          "'gain'");
    }
  }

  @Test
  void halfBuiltModelsGiveNoPartialList() {
    Sequential model = own(new Sequential(new Dense(1), new Sequential(new Dense(1))));
    model.layers().get(0).call(pair());
    assertFails(
        IllegalStateException.class, model::trainableVariables, "Sequential/1/0", "call or build");
    model.layers().get(1).setTrainable(false);
    assertEquals(2, model.trainableVariables().size());
  }

  @Test
  void loadedModelsAreLayersThatAreFrozenCheckpointedAndSavedWithTheRest() {
    Layer backbone = SavedModel.load(SavingTest.MODELS.resolve("saved/keras_mlp"));
    Layer model = own(new Sequential(backbone, new Dense(1)));
    Adam optimizer = own(new Adam(0.1));
    Tensor x = Tensor.ones(2, 6);
    backbone.setTrainable(false);
    model.setTrainable("sequential/dense", true);
    model.call(x);
    assertEquals(
        List.of("0/variables/0", "0/variables/1", "1/kernel", "1/bias"), trainablePaths(model));
    var checkpoint = new Checkpoint().add("model", model).add("adam", optimizer, model);
    checkpoint.save(directory.resolve("start"));
    List<String> before = contents(model);
    try (var tape = new GradientTape()) {
      optimizer.minimize(tape, model.call(x, true), model.trainableVariables());
    }
    for (int i = 0; i < before.size(); i++) {
      boolean changed = !before.get(i).equals(contents(model).get(i));
      assertEquals(model.variables().get(i).isTrainable(), changed);
    }

    var signature = TensorSpec.of(DataType.FLOAT32, -1, 6);
    var predict = own(TracedFunction.builder().signature(signature).of(in -> model.call(in)));
    Path whole = directory.resolve("whole");
    own(new SavedModel()).add("model", model).add("predict", predict).save(whole);
    SavedModel loaded = own(SavedModel.load(whole));
    assertValues(loaded.call(x), model.call(x).toDoubleArray());
    assertEquals(4, loaded.trainableVariables().size());

    checkpoint.restore(directory.resolve("start"));
    assertEquals(before, contents(model));
  }

  @Test
  void causalAttentionFromTheLastQueriesIsThoseRowsOfTheWhole() {
    MultiHeadAttention attention = own(new MultiHeadAttention(2, 3, 0, true));
    Tensor history = RandomTensors.normal(1, 5, 4);
    for (int start : new int[] {4, 2}) {
      Tensor queries = history.get(Subscript.ALL, Subscript.from(start));
      assertValues(
          attention.attend(queries, history, null, null),
          attention.call(history).get(Subscript.ALL, Subscript.from(start)).toDoubleArray());
    }
  }
}
