package capstan.tests;

import static capstan.tests.Checks.assertFails;
import static capstan.tests.Checks.assertValues;
import static org.junit.jupiter.api.Assertions.assertEquals;

import capstan.DataType;
import capstan.Dense;
import capstan.FailedPreconditionException;
import capstan.GradientTape;
import capstan.InvalidArgumentException;
import capstan.NotFoundException;
import capstan.SavedModel;
import capstan.Sequential;
import capstan.Sgd;
import capstan.Tensor;
import capstan.TensorSpec;
import capstan.TracedFunction;
import java.io.IOException;
import java.io.InputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** The model of these is y = relu(x first) second, for one row of two. */
class OnnxModelTest extends ScopedTest {
  private static final Path FIXTURES = SavingTest.MODELS.resolveSibling("saving");
  private static final Path TWO_LAYERS = FIXTURES.resolve("onnx/two_layers.onnx");

  @TempDir Path directory;

  private static Tensor row() {
    return Tensor.ones(1, 2);
  }

  @Test
  void itIsCalledTrainedAndSavedBack() {
    SavedModel model = own(SavedModel.load(TWO_LAYERS));
    assertValues(model.signature("serving_default").call(Map.of("x", row())).get("y"), 8);
    assertEquals(List.of("first", "second"), List.copyOf(model.namedVariables().keySet()));

    model.setTrainable("first", false);
    try (var tape = new GradientTape()) {
      own(new Sgd(0.125)).minimize(tape, model.call(row()).sum(), model.trainableVariables());
    }
    assertValues(model.call(row()), 6);
    model.save(directory.resolve("tuned.onnx"));
    SavedModel saved = own(SavedModel.load(directory.resolve("tuned.onnx")));
    assertValues(saved.variable("first"), 1, -2, 3, -4);
    assertValues(saved.variable("second"), 1.5, 5);
  }

  @Test
  void backbonesShareTheirVariablesAndOutliveTheirModels() {
    SavedModel model = own(SavedModel.load(TWO_LAYERS));
    assertEquals(List.of("x", "sums", "hidden", "y"), model.valueNames());
    SavedModel backbone = own(model.withOutputs("hidden", "sums"));
    assertEquals(List.of("first"), List.copyOf(backbone.namedVariables().keySet()));
    model.variable("first").assign(Tensor.of(new float[] {1, -2, 0, 0}, 2, 2));
    assertFails(NotFoundException.class, () -> model.withOutputs("hid"), "'hidden'");
    model.close();

    List<Tensor> outputs = backbone.callAll(List.of(row()));
    assertValues(outputs.get(0), 1, 0);
    assertValues(outputs.get(1), 1, -2);
  }

  @Test
  void backbonesWithFreedBatchesAndNewHeadsAreExported() {
    Tensor rows = Tensor.of(new float[] {1, 1, -1, 0, 2, 0}, 3, 2);
    SavedModel file = own(SavedModel.load(TWO_LAYERS));
    assertFails(InvalidArgumentException.class, () -> file.call(rows));
    SavedModel freed = own(file.withInputShape("x", -1, 2));
    assertValues(freed.call(rows), 8, 10, 4);

    Sequential model = own(new Sequential(freed.withOutputs("hidden"), new Dense(3)));
    double[] expected = model.call(rows).toDoubleArray();
    TensorSpec input = TensorSpec.of(DataType.FLOAT32, -1, 2);
    TracedFunction predict = own(TracedFunction.builder().signature(input).of(x -> model.call(x)));
    own(new SavedModel()).add("predict", predict).save(directory.resolve("new.onnx"));
    assertValues(own(SavedModel.load(directory.resolve("new.onnx"))).call(rows), expected);
  }

  @Test
  void onlyOnnxModelsHaveInnerValues() {
    SavedModel model = own(SavedModel.load(FIXTURES.resolve("module")));
    assertFails(FailedPreconditionException.class, model::valueNames, "ONNX");
    assertFails(FailedPreconditionException.class, () -> model.withOutputs("w"), "ONNX");
  }

  @Test
  void itLoadsFromBytesStreamsAndZips() throws IOException {
    Path zip = FIXTURES.resolve("onnx/zip64.zip");
    assertValues(own(SavedModel.load(Files.readAllBytes(TWO_LAYERS))).call(row()), 8);
    assertValues(own(SavedModel.load(zip)).call(row()), 8);
    try (InputStream stream = Files.newInputStream(zip)) {
      assertValues(own(SavedModel.load(stream)).call(row()), 8);
      assertEquals(-1, stream.read());
    }
    byte[] mainFileAlone = Files.readAllBytes(FIXTURES.resolve("onnx/external/model.onnx"));
    assertFails(NotFoundException.class, () -> SavedModel.load(mainFileAlone), "weights.bin");
  }
}
