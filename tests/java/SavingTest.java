package capstan.tests;

import static capstan.tests.Checks.assertContains;
import static capstan.tests.Checks.assertFails;
import static capstan.tests.Checks.assertValues;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import capstan.Adam;
import capstan.Checkpoint;
import capstan.ControlFlow;
import capstan.DataLossException;
import capstan.DataType;
import capstan.Dense;
import capstan.GradientTape;
import capstan.InvalidArgumentException;
import capstan.ModelFunction;
import capstan.NotFoundException;
import capstan.Optimizer;
import capstan.SavedModel;
import capstan.Sequential;
import capstan.Sgd;
import capstan.Tensor;
import capstan.TensorScope;
import capstan.TensorSpec;
import capstan.TracedFunction;
import capstan.Variable;
import java.io.IOException;
import java.net.URI;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class SavingTest extends ScopedTest {
  static final Path MODELS = Path.of(System.getProperty("capstan.models", ""));

  @TempDir Path directory;

  /** The half of scenario 10 that runs in a new process. */
  static final class FineTune {
    public static void main(String[] args) {
      try (var model = SavedModel.load(Path.of(URI.create(args[0])));
          var scope = new TensorScope();
          var optimizer = new Sgd(0.125)) {
        List<Tensor> gradients = new ArrayList<>();
        for (float x : new float[] {3, -3}) {
          try (var tape = new GradientTape()) {
            Tensor y = model.function("f").call(Tensor.scalar(x));
            Tensor gradient = tape.gradient(y, model.variable("w"));
            gradients.add(gradient);
            System.out.print(y.toFloat() + " " + gradient.toFloat() + ";");
          }
        }
        optimizer.apply(gradients.subList(0, 1), model.trainableVariables());
        model.save(Path.of(URI.create(args[0])));
      }
    }
  }

  private static void step(Variable w, Optimizer optimizer) {
    try (var tape = new GradientTape()) {
      optimizer.minimize(tape, w.square(), List.of(w));
    }
  }

  @Test
  void scenario10SavedModelsTrainInAnotherProcess() throws Exception {
    Path path = directory.resolve("mödel_模型_😀");
    Variable w = variable(2);
    TracedFunction f =
        TracedFunction.builder()
            .signature(TensorSpec.of(DataType.FLOAT32))
            .of(x -> ControlFlow.cond(x.greater(0), () -> w.square().mul(x), () -> w.mul(x)));
    own(new SavedModel()).add("w", w).add("f", own(f)).save(path);
    // On Windows, the JVM reads its arguments in the code page.
    String url = path.toUri().toASCIIString();
    String printed = ChildJvm.run(FineTune.class.getName(), url).successfulOutput();
    assertContains(printed, "12.0 12.0;-6.0 -3.0;");
    assertValues(own(SavedModel.load(path)).function("f").call(Tensor.scalar(3f)), 0.75);
  }

  @Test
  void scenario11AdamResumesExactly() {
    Path prefix = directory.resolve("checkpoint");
    Variable w = variable(1);
    Adam optimizer = own(new Adam(0.5, 0.9, 0.999, 1e-7));
    step(w, optimizer);
    assertEquals(0.5000008, w.read().toDouble(), 1e-6);
    step(w, optimizer);
    assertEquals(0.033906, w.read().toDouble(), 1e-6);
    new Checkpoint().add("w", w).add("optimizer", optimizer, List.of(w)).save(prefix);

    Variable restored = variable(9);
    Adam fresh = own(new Adam(0.5));
    new Checkpoint().add("optimizer", fresh, List.of(restored)).add("w", restored).restore(prefix);
    step(restored, fresh);
    assertEquals(-0.3359084, restored.read().toDouble(), 1e-6);
    assertTrue(Checkpoint.keys(prefix).contains("w"));
    assertValues(Checkpoint.read(prefix, "optimizer/iterations"), 2);
  }

  @Test
  void failedRestoresChangeNothing() throws IOException {
    Path prefix = directory.resolve("checkpoint");
    Variable a = variable(1);
    Checkpoint checkpoint = new Checkpoint().add("a", a);
    assertFails(NotFoundException.class, () -> checkpoint.restore(prefix), "checkpoint");
    checkpoint.save(prefix);
    a.assign(Tensor.scalar(5f));
    Checkpoint larger = new Checkpoint().add("a", a).add("absent", variable(2));
    assertFails(NotFoundException.class, () -> larger.restore(prefix), "absent");
    Checkpoint unbuilt = new Checkpoint().add("dense", own(new Dense(1)));
    assertFails(IllegalStateException.class, () -> unbuilt.restore(prefix), "Dense", "build");
    Files.write(directory.resolve("checkpoint.data-00000-of-00001"), new byte[4]);
    assertFails(DataLossException.class, () -> checkpoint.restore(prefix), "checkpoint.data");
    assertValues(a, 5);
  }

  @Test
  void kerasModelsFineTuneAndEverySignatureFollows() {
    SavedModel model = own(SavedModel.load(MODELS.resolve("saved/keras_mlp"), "serve"));
    assertEquals(List.of("serve", "serving_default"), model.signatureNames());
    ModelFunction serve = model.signature("serve");
    assertEquals(Map.of("features", TensorSpec.of(DataType.FLOAT32, -1, 6)), serve.inputs());
    Tensor features = Tensor.ones(1, 6);
    float before = serve.call(features).get(0, 0).toFloat();
    Adam optimizer = own(new Adam(0.05));
    for (int i = 0; i < 30; i++) {
      try (var tape = new GradientTape()) {
        Tensor loss = serve.call(features).get(0, 0).log().neg();
        optimizer.minimize(tape, loss, model.trainableVariables());
      }
    }
    Tensor tuned = serve.call(features);
    assertTrue(before < 0.9 && tuned.get(0, 0).toFloat() > 0.99, tuned::toString);

    model.save(directory);
    SavedModel reloaded = own(SavedModel.load(directory));
    assertEquals(model.namedVariables().keySet(), reloaded.namedVariables().keySet());
    for (String name : reloaded.signatureNames()) {
      Map<String, Tensor> results = reloaded.signature(name).call(Map.of("features", features));
      assertValues(results.get("output_0"), tuned.toDoubleArray());
    }
    assertFails(NotFoundException.class, () -> model.signature("absent"), "absent");
    model.close();
    assertFails(IllegalStateException.class, () -> serve.call(features), "closed");
  }

  @Test
  void optimizerStateIsKeyedByPathAndLayersAreRestoredWhole() {
    Path prefix = directory.resolve("checkpoint");
    Sequential model = own(new Sequential(new Dense(2), new Dense(2)));
    model.build(TensorSpec.of(DataType.FLOAT32, -1, 2));
    model.variables().get(0).setTrainable(false);
    new Checkpoint().add("net", model).add("adam", own(new Adam(0.1)), model).save(prefix);
    assertEquals(
        List.of("adam/0/bias/m", "adam/1/bias/m", "adam/1/kernel/m"),
        Checkpoint.keys(prefix).stream().filter(key -> key.endsWith("/m")).toList());

    Sequential shorter = own(new Sequential(new Dense(2)));
    Checkpoint checkpoint = new Checkpoint().add("net", shorter);
    assertFails(
        IllegalStateException.class, () -> checkpoint.restore(prefix), "Sequential/0 does not");
    shorter.build(TensorSpec.of(DataType.FLOAT32, -1, 2));
    assertFails(InvalidArgumentException.class, () -> checkpoint.restore(prefix), "net/1/bias");
  }
}
