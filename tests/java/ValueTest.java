package capstan.tests;

import static capstan.tests.Checks.assertContains;
import static capstan.tests.Checks.assertFails;
import static capstan.tests.Checks.assertValues;
import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;

import capstan.DataType;
import capstan.InvalidArgumentException;
import capstan.Shape;
import capstan.Tensor;
import capstan.TensorSpec;
import capstan.TracedFunction;
import capstan.Variable;
import java.io.ByteArrayOutputStream;
import java.nio.ByteBuffer;
import java.nio.FloatBuffer;
import java.nio.IntBuffer;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.function.Consumer;
import java.util.function.Function;
import javax.tools.ToolProvider;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** No size, number or comparison silently becomes another value. */
class ValueTest extends ScopedTest {
  private static Tensor image() {
    return Tensor.of(DataType.UINT8, ByteBuffer.wrap(new byte[] {51, -1}), 2);
  }

  private static Tensor traced(Shape shape, Function<Tensor, Tensor> body) {
    var signature = new TensorSpec(DataType.FLOAT32, shape);
    try (var function = TracedFunction.builder().signature(signature).of(body)) {
      return function.call(Tensor.of(2f, 4f));
    }
  }

  @Test
  void anUnknownBatchSizeIsAnErrorWhoseCureGivesTheMean() {
    assertFails(
        IllegalStateException.class,
        () -> traced(Shape.of(-1), x -> x.sum().div(x.shape().get(0))),
        "x.size(0, x.dataType())");
    assertValues(traced(Shape.of(-1), x -> x.sum().div(x.size(0, x.dataType()))), 3);
  }

  @Test
  void nothingUnknownIsGivenAsNumbers() {
    Class<IllegalStateException> unknown = IllegalStateException.class;
    List<Consumer<Shape>> numbers =
        List.of(shape -> shape.get(0), shape -> shape.get(-2), Shape::elementCount, Shape::toArray);
    for (Consumer<Shape> number : numbers) {
      assertFails(unknown, () -> number.accept(Shape.of(-1, 3)), "[?,3]");
      assertFails(unknown, () -> number.accept(Shape.UNKNOWN));
    }
    assertFails(unknown, () -> traced(Shape.of(-1), x -> x.div(x.elementCount())));
    assertFails(unknown, () -> traced(Shape.UNKNOWN, x -> x.div(x.rank())));
  }

  @Test
  void partlyKnownShapesCanBeAskedPrintedAndBuiltOn() {
    Shape shape = Shape.of(-1, 3);
    assertTrue(shape.hasRank() && shape.isKnown(-1));
    assertFalse(shape.isKnown() || shape.isKnown(0));
    assertEquals(List.of(2, 3L), List.of(shape.rank(), shape.get(1)));
    var spec = new TensorSpec(DataType.FLOAT32, shape.slice(0, 1).concat(Shape.of(7)));
    assertEquals("float32[?,7]", spec.toString());
    assertFalse(Shape.UNKNOWN.hasRank() || Shape.UNKNOWN.isKnown(0));
    assertEquals("[*]", Shape.UNKNOWN.toString());
  }

  @Test
  void sizesAreTensorsWhateverIsKnown() {
    for (Shape shape : List.of(Shape.of(2), Shape.of(-1), Shape.UNKNOWN)) {
      assertEquals("int32[] 2", traced(shape, x -> x.size(-1)).toString());
      assertEquals("float64[] 2", traced(shape, x -> x.size(DataType.FLOAT64)).toString());
    }
    Variable variable = own(new Variable(Tensor.zeros(3, 5)));
    assertValues(Tensor.stack(List.of(variable.size(1), variable.size())), 5, 15);
    assertFails(InvalidArgumentException.class, () -> variable.size(2), "axis 2");
    assertFails(InvalidArgumentException.class, () -> image().size(0, DataType.UINT8), "uint8");
  }

  @Test
  void floatLiteralsNeverBecomeIntegers() {
    List<Runnable> uses =
        List.of(
            () -> image().div(255f),
            () -> image().subFrom(2.0),
            () -> image().greater(128f),
            () -> image().equal(51.0),
            () -> image().clip(0, 100f),
            () -> image().maximum(1f),
            () -> Tensor.of(3).pow(2.0),
            () -> Tensor.range(DataType.INT32, 0, 4.0, 1),
            () -> Tensor.full(DataType.INT32, 2f, 1),
            () -> Tensor.full(DataType.BOOL, 1f, 1),
            () -> Tensor.scalar(DataType.INT64, 2.0));
    uses.forEach(use -> assertFails(InvalidArgumentException.class, use, "cast the tensor"));
    assertValues(image().cast(DataType.FLOAT32).div(255f), 0.2, 1);
    assertValues(image().div(3).clip(20, 80), 20, 80);
  }

  @Test
  void numbersThatTheTypeCannotHoldAreErrors() {
    Class<InvalidArgumentException> bad = InvalidArgumentException.class;
    Tensor half = Tensor.ones(DataType.FLOAT16, 1);
    assertFails(bad, () -> half.div(100_000), "float16");
    assertFails(bad, () -> Tensor.scalar(1f).mul(1e300), "float32");
    assertFails(bad, () -> Tensor.ones(DataType.UINT32).add(-1), "uint32");
    assertFails(bad, () -> Tensor.full(DataType.BOOL, 2, 1), "bool");
    assertEquals(Double.NEGATIVE_INFINITY, half.mul(Double.NEGATIVE_INFINITY).toDouble());
  }

  @Test
  void comparedReferencesDoNotCompileAsMasks(@TempDir Path directory) throws Exception {
    assertEquals("", compilerErrors(directory, "a.equal(b)"));
    for (String mask : List.of("a == b", "a.equals(b)")) {
      assertContains(compilerErrors(directory, mask), "boolean cannot be converted to Operand");
    }
  }

  private static String compilerErrors(Path directory, String mask) throws Exception {
    Path source = directory.resolve("Masked.java");
    Files.writeString(
        source,
        "import capstan.*; class Masked { void f(Tensor a, Tensor b) { Tensor.where(%s, a, b); } }"
            .formatted(mask));
    var errors = new ByteArrayOutputStream();
    ToolProvider.getSystemJavaCompiler().run(null, null, errors, "-proc:none", source.toString());
    return errors.toString(StandardCharsets.UTF_8);
  }

  @Test
  void copyingOutNeverChangesValuesBeyondRounding() {
    List<Runnable> reads =
        List.of(
            () -> Tensor.scalar(1L << 32).toInt(),
            () -> Tensor.of(-1L).cast(DataType.UINT64).toLongArray(),
            () -> Tensor.of(2.5f).toIntArray(),
            () -> Tensor.scalar(Float.NaN).toLong(),
            () -> Tensor.scalar(1e300).toFloat(),
            () -> Tensor.scalar(2).toBoolean(),
            () -> Tensor.of(0.5f).copyTo(IntBuffer.allocate(1)),
            () -> Tensor.of(DataType.COMPLEX64, FloatBuffer.wrap(new float[] {1, 2})).toDouble());
    reads.forEach(read -> assertFails(InvalidArgumentException.class, read, "cast the tensor"));
    Tensor bytes = Tensor.ofByteStrings(new byte[][] {{-1}});
    assertFails(IllegalStateException.class, bytes::toStrings, "UTF-8");

    assertArrayEquals(new float[] {0.1f, Float.NaN}, Tensor.of(0.1, Double.NaN).toFloatArray());
    assertArrayEquals(new int[] {-3, 7}, Tensor.of(-3f, 7f).toIntArray());
    assertEquals(2, Tensor.scalar(2.5f).cast(DataType.INT32).toInt());
  }

  @Test
  void anEmptyArrayOfAxesMeansNoAxis() {
    Tensor x = Tensor.of(new float[] {2, 4}, 1, 2);
    int[] none = {};
    assertEquals(x.toString(), x.sum(none).toString());
    assertEquals(x.shape(), x.squeeze(none).shape());
    assertFails(InvalidArgumentException.class, () -> x.transpose(none));
    assertEquals("float32[1,1] [[6]]", x.sum(true).toString());
  }
}
