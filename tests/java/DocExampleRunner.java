package capstan.tests;

import static capstan.tests.Checks.assertContains;
import static java.nio.charset.StandardCharsets.UTF_8;
import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;

import capstan.CapstanRuntime;
import capstan.DataType;
import capstan.Dataset;
import capstan.Ops;
import capstan.RandomTensors;
import capstan.SavedModel;
import capstan.Tensor;
import java.io.ByteArrayOutputStream;
import java.io.PrintStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import org.junit.jupiter.api.function.Executable;

/** The base of the tests that tests/docs/extract.py makes from the docs' examples. */
abstract class DocExampleRunner extends ScopedTest {
  /** Runs an example, and compares all that it prints. */
  static void prints(String expected, Executable example) throws Throwable {
    assertEquals(expected, outputOf(example));
  }

  /** Runs it beside dark and light images, and a small model that stands in for ResNet-18. */
  static void learnsFlowers(Executable example) throws Throwable {
    Path resnet = SavingTest.MODELS.resolveSibling("saving/onnx/resnet_stand_in.onnx");
    Files.copy(resnet, Path.of("ResNet18.onnx"), StandardCopyOption.REPLACE_EXISTING);
    for (int i = 0; i < 10; i++) {
      Tensor pixel = Tensor.of(i % 2 * 200 + i).cast(DataType.UINT8).reshape(1, 1, 1);
      Ops.writeFile(Tensor.scalar("flowers/" + i % 2 + "/" + i + ".png"), Ops.encodePng(pixel));
    }
    Files.deleteIfExists(Path.of("flowers.onnx"));
    RandomTensors.setSeed(1);
    long handles = CapstanRuntime.liveHandles();
    assertContains(outputOf(example), "val_accuracy 1.0000");
    // A short program leaves its objects to the collector.
    collectUntil(() -> CapstanRuntime.liveHandles() <= handles);
    try (var saved = SavedModel.load(Path.of("flowers.onnx"));
        var images = Dataset.fromImageFolder(Path.of("flowers"), 224).shard(5, 0).batch(2)) {
      assertArrayEquals(new int[] {0, 1}, saved.predict(images).argMax(1).toIntArray());
    }
  }

  private static String outputOf(Executable example) throws Throwable {
    PrintStream console = System.out;
    ByteArrayOutputStream printed = new ByteArrayOutputStream();
    System.setOut(new PrintStream(printed, true, UTF_8));
    try {
      example.execute();
    } finally {
      System.setOut(console);
      CapstanRuntime.setThreadCount(0);
      CapstanRuntime.setLogCallback(null);
    }
    return printed.toString(UTF_8).replace("\r\n", "\n").strip();
  }
}
