package capstan.tests;

import static capstan.tests.Checks.assertFails;
import static capstan.tests.Checks.assertValues;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import capstan.Adam;
import capstan.Checkpoint;
import capstan.DataType;
import capstan.GradientTape;
import capstan.InvalidArgumentException;
import capstan.Layer;
import capstan.NotFoundException;
import capstan.Safetensors;
import capstan.Tensor;
import capstan.Variable;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** Adapters and safetensors files. */
class WeightsTest extends ScopedTest {
  @TempDir Path directory;

  private static Tensor row() {
    return Tensor.of(new float[] {1, 2}, 1, 2);
  }

  @Test
  void adaptersTrainAloneAndMergeBack() {
    Linear model = own(new Linear());
    Adam optimizer = own(new Adam(0.1));
    model.attachAdapters(List.of("w"), 1);
    assertEquals(
        List.of("w", "w.lora_a", "w.lora_b"), List.copyOf(model.namedVariables().keySet()));
    assertValues(model.call(row()), 7, 10);
    try (var tape = new GradientTape()) {
      optimizer.minimize(tape, model.call(row()).square().sum(), model.trainableVariables());
    }
    double[] trained = model.call(row()).toDoubleArray();
    assertTrue(trained[0] < 7);
    Path prefix = directory.resolve("lora");
    new Checkpoint().add("lora", own(model.adapters())).save(prefix);
    assertEquals(List.of("lora/w.lora_a", "lora/w.lora_b"), Checkpoint.keys(prefix));
    model.removeAdapters();
    assertValues(model.call(row()), 7, 10);

    model.attachAdapters(List.of("w"), 1, 1);
    new Checkpoint().add("lora", own(model.adapters())).restore(prefix);
    model.mergeAdapters();
    assertValues(model.call(row()), trained);
    assertFails(IllegalStateException.class, model::mergeAdapters, "no adapters");
    assertFails(IllegalArgumentException.class, () -> model.attachAdapters(List.of("v"), 1), "'v'");
  }

  @Test
  void safetensorsHoldNamedTensorsInShardsAndLoadIntoLayers() {
    Path path = directory.resolve("model.safetensors");
    Safetensors.write(
        path, Map.of("w", Tensor.ones(DataType.FLOAT16, 2, 2), "x", row()), Map.of("é", "1"), 8);
    assertEquals(
        List.of("w", "x"), Safetensors.names(directory.resolve("model.safetensors.index.json")));
    assertEquals(Map.of("é", "1"), Safetensors.metadata(path));
    assertValues(Safetensors.read(path, List.of("x")).get("x"), 1, 2);
    assertFails(NotFoundException.class, () -> Safetensors.read(path, List.of("x", "y")), "'y'");

    Linear model = own(new Linear());
    assertFails(InvalidArgumentException.class, () -> model.loadWeights(path), "x: float32[1,2]");
    assertValues(model.call(row()), 7, 10);
    model.loadWeights(path, List.of("x"));
    model.saveWeights(path);
    assertValues(Safetensors.read(directory).get("w"), 1, 1, 1, 1);
  }

  private static final class Linear extends Layer {
    private final Variable weight =
        add("w", new Variable(Tensor.of(new float[] {1, 2, 3, 4}, 2, 2)));

    @Override
    protected Tensor forward(Tensor input, boolean training) {
      return input.matMul(weight);
    }
  }
}
