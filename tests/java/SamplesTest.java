package capstan.tests;

import static capstan.tests.Checks.assertContains;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;

import capstan.DataType;
import capstan.SavedModel;
import capstan.Tensor;
import capstan.TensorScope;
import java.io.IOException;
import java.io.OutputStream;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.Map;
import java.util.Random;
import java.util.stream.Stream;
import java.util.zip.GZIPOutputStream;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class SamplesTest {
  private static final int EXAMPLES = 300;
  private static final int SIDE = 10;

  @TempDir Path directory;

  /** Images in which the row of the label is bright. Those for training are gzipped. */
  @BeforeEach
  void writeData() throws IOException {
    ByteBuffer images = ByteBuffer.allocate(16 + EXAMPLES * SIDE * SIDE);
    ByteBuffer labels = ByteBuffer.allocate(8 + EXAMPLES);
    images.putInt(0x803).putInt(EXAMPLES).putInt(SIDE).putInt(SIDE);
    labels.putInt(0x801).putInt(EXAMPLES);
    Random random = new Random(1);
    for (int i = 0; i < EXAMPLES; i++) {
      labels.put((byte) (i % SIDE));
      for (int pixel = 0; pixel < SIDE * SIDE; pixel++) {
        images.put((byte) (random.nextInt(50) + (pixel / SIDE == i % SIDE ? 200 : 0)));
      }
    }
    for (var file : Map.of("images-idx3", images, "labels-idx1", labels).entrySet()) {
      Files.write(directory.resolve("t10k-" + file.getKey() + "-ubyte"), file.getValue().array());
      Path gzipped = directory.resolve("train-" + file.getKey() + "-ubyte.gz");
      try (OutputStream out = new GZIPOutputStream(Files.newOutputStream(gzipped))) {
        out.write(file.getValue().array());
      }
    }
  }

  private ChildJvm.Outcome train(Object... options) throws Exception {
    return ChildJvm.run(
        "FashionMnist",
        Stream.concat(Stream.of("--data", directory), Stream.of(options)).toArray());
  }

  @Test
  void theGraphSampleUsesItsOwnGradient() throws Exception {
    assertContains(ChildJvm.run("GraphCustomGradient").successfulOutput(), "[-2, 0, 4, 0]");
  }

  @Test
  void resumedTrainingEndsWhereUnbrokenTrainingDoes() throws Exception {
    Path whole = directory.resolve("whole");
    Path halves = directory.resolve("halves");
    Path logs = directory.resolve("logs");
    String output = train("--save", whole, "--logdir", logs).successfulOutput();
    assertTrue(output.strip().endsWith("test accuracy 1.0000"), output);
    assertEquals(1, logs.toFile().list().length);
    train("--epochs", 2, "--save", halves).successfulOutput();
    assertFalse(train("--resume", halves, "--save", halves).successfulOutput().contains("epoch 2"));
    String data = "fit-000005.data-00000-of-00001";
    assertEquals(-1, Files.mismatch(whole.resolve(data), halves.resolve(data)));
    try (var scope = new TensorScope();
        var exported = SavedModel.load(whole.resolve("model"))) {
      Tensor images = Tensor.ones(DataType.UINT8, 3, SIDE, SIDE, 1);
      assertEquals(3, exported.signature("classify").call(images).sum().toDouble(), 1e-5);
    }
  }

  @Test
  void fineTuningTeachesTheKerasModelAnotherTask() throws Exception {
    Path source = SavingTest.MODELS.resolve("saved/keras_mlp");
    String output =
        ChildJvm.run("FineTuning", "--model", source, "--save", directory.resolve("tuned"))
            .successfulOutput();
    assertTrue(
        output.matches("(?s).*before 0\\.[0-4]\\d+\\s+accuracy as saved (0\\.9|1).*"), output);
  }

  @Test
  void fineTuningTeachesAnOnnxModelAndSavesIt() throws Exception {
    Path source = SavingTest.MODELS.resolveSibling("saving/onnx/resnet_stand_in.onnx");
    Path tuned = directory.resolve("tuned.onnx");
    String output =
        ChildJvm.run("OnnxFineTuning", "--model", source, "--data", directory, "--save", tuned)
            .successfulOutput();
    assertTrue(output.matches("(?s).*test accuracy (0\\.9[5-9]\\d\\d|1\\.0000)\\s+"), output);
    try (var scope = new TensorScope();
        var saved = SavedModel.load(tuned)) {
      assertEquals(30, saved.call(Tensor.ones(3, 3, 64, 64)).elementCount());
    }
  }

  @Test
  void theConvolutionalModelLearns() throws Exception {
    String output = train("--model", "cnn", "--epochs", 10).successfulOutput();
    assertContains(output, "test accuracy 1.0000");
  }

  @Test
  void missingAndTruncatedFilesAreNamed() throws Exception {
    Path labels = directory.resolve("t10k-labels-idx1-ubyte");
    Files.delete(labels);
    ChildJvm.Outcome missing = train();
    assertEquals(1, missing.status());
    assertContains(missing.output(), labels + "[.gz] is missing");
    Path images = directory.resolve("train-images-idx3-ubyte.gz");
    Files.write(images, Arrays.copyOf(Files.readAllBytes(images), 1000));
    assertContains(train().output(), images + " is truncated");
  }
}
