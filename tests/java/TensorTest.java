package capstan.tests;

import static capstan.tests.Checks.assertFails;
import static capstan.tests.Checks.assertValues;
import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNotEquals;

import capstan.CapstanException;
import capstan.CapstanRuntime;
import capstan.DataType;
import capstan.InvalidArgumentException;
import capstan.Ops;
import capstan.RandomTensors;
import capstan.Shape;
import capstan.StatusCode;
import capstan.Subscript;
import capstan.Tensor;
import capstan.TensorSpec;
import capstan.Variable;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.FloatBuffer;
import java.nio.ReadOnlyBufferException;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;

class TensorTest extends ScopedTest {
  private static Tensor matrix() {
    return Tensor.ofNested(new float[][] {{1, 2, 3}, {4, 5, 6}});
  }

  @Test
  void arraysOfEachTypeComeBackUnchanged() {
    assertArrayEquals(new float[] {1.5f, -2}, Tensor.of(1.5f, -2f).toFloatArray());
    assertArrayEquals(new double[] {0.1}, Tensor.of(0.1).toDoubleArray());
    assertArrayEquals(new int[] {Integer.MIN_VALUE}, Tensor.of(Integer.MIN_VALUE).toIntArray());
    assertEquals(Long.MAX_VALUE, Tensor.scalar(Long.MAX_VALUE).toLong());
    assertArrayEquals(new boolean[] {true, false}, Tensor.of(true, false).toBooleanArray());
    assertEquals(Shape.of(2, 3), matrix().shape());
    assertEquals(DataType.INT16, Tensor.ofNested(new short[2][0][4]).dataType());
    assertEquals(8, Tensor.zeros(1, 1, 1, 1, 1, 1, 1, 2).rank());
  }

  @Test
  void printsReadably() {
    assertEquals("float32[2] [12, 30]", Tensor.of(12f, 30f).toString());
    assertEquals("float32[0] []", Tensor.zeros(0).toString());
    assertEquals("w: float32[1] [2]", own(new Variable(Tensor.of(2f), "w")).toString());
    assertEquals("int32[?,3]", TensorSpec.of(DataType.INT32, -1, 3).toString());
  }

  @Test
  void everyKindOfBufferGoesInAndOutAtItsPosition() {
    List<FloatBuffer> buffers = new ArrayList<>();
    buffers.add(FloatBuffer.allocate(6).position(2).slice());
    for (ByteOrder order : List.of(ByteOrder.BIG_ENDIAN, ByteOrder.LITTLE_ENDIAN)) {
      buffers.add(ByteBuffer.allocateDirect(16).order(order).asFloatBuffer());
      buffers.add(ByteBuffer.allocate(16).order(order).asFloatBuffer());
    }
    for (FloatBuffer buffer : buffers) {
      Tensor.of(7, 8).copyTo(buffer.put(1));
      assertEquals(3, buffer.position());
      assertEquals(List.of(1f, 7f, 8f, 0f), IntStream.range(0, 4).mapToObj(buffer::get).toList());
      buffer.flip().position(1);
      assertValues(Tensor.of(buffer), 7, 8);
      assertValues(Tensor.of(buffer.asReadOnlyBuffer(), 2, 1), 7, 8);
    }
  }

  @Test
  void bytesTakeTheGivenType() {
    assertValues(Tensor.of(DataType.UINT8, ByteBuffer.wrap(new byte[] {-1, 2}), 2), 255, 2);
    Tensor complex = Tensor.of(DataType.COMPLEX64, FloatBuffer.wrap(new float[] {3, 4}));
    assertValues(Ops.complexAbs(complex), 5);
    ByteBuffer bytes = ByteBuffer.allocate(4).order(ByteOrder.nativeOrder());
    Tensor.scalar(1.5f).copyTo(bytes);
    assertEquals(1.5f, bytes.getFloat(0));
  }

  @Test
  void badDataIsRefusedWithItsCause() {
    Class<IllegalArgumentException> bad = IllegalArgumentException.class;
    assertFails(InvalidArgumentException.class, () -> Tensor.of(new float[5], 2, 3), "[2,3]");
    assertFails(InvalidArgumentException.class, () -> Tensor.of(new float[0], -1));
    assertFails(bad, () -> Tensor.ofNested(new int[][] {{1}, {2, 3}}), "ragged");
    assertFails(bad, () -> Tensor.of(DataType.INT32, ByteBuffer.allocate(4)), "nativeOrder");
    assertFails(bad, () -> matrix().copyTo(FloatBuffer.allocate(5)), "6", "5");
    FloatBuffer readOnly = FloatBuffer.allocate(6).asReadOnlyBuffer();
    assertFails(ReadOnlyBufferException.class, () -> matrix().copyTo(readOnly));
    assertFails(InvalidArgumentException.class, () -> matrix().toFloat(), "[2,3]");
    assertFails(InvalidArgumentException.class, () -> Tensor.of("a").toFloatArray(), "string");
    assertFails(NullPointerException.class, () -> matrix().add(null));
  }

  @Test
  void scenario12StringsKeepTheirBytes() {
    List<byte[]> strings = new ArrayList<>();
    for (String text : List.of("", "é", "模型", "😀", "a\0b", "x".repeat(100))) {
      strings.add(text.getBytes(StandardCharsets.UTF_8));
    }
    strings.add(5, new byte[] {(byte) 0xFF, (byte) 0xD8, 0, (byte) 0x80});
    Tensor output;
    try (Tensor input = Tensor.ofByteStrings(strings.toArray(byte[][]::new), 7)) {
      output = Ops.identity(input);
    }
    byte[][] read = output.toByteStrings();
    int[] lengths = Arrays.stream(read).mapToInt(bytes -> bytes.length).toArray();
    assertArrayEquals(new int[] {0, 2, 6, 4, 3, 4, 100}, lengths);
    assertArrayEquals(strings.toArray(), read);
    assertArrayEquals(new String[] {"😀", "a\0b"}, Tensor.of("😀", "a\0b").toStrings());
    assertEquals("模型😀", own(new Variable(Tensor.of(1f), "模型😀")).name());
  }

  @Test
  void numbersTakeTheTypeOfTheTensor() {
    for (DataType type : List.of(DataType.FLOAT16, DataType.FLOAT64, DataType.INT64)) {
      Tensor result = Tensor.full(type, 3, 2).mul(2).add(2L).div(4).subFrom(5).divInto(6);
      assertEquals(type, result.dataType());
      assertValues(result, 2, 2);
    }
    assertEquals(Long.MAX_VALUE, Tensor.scalar(1L).add(Long.MAX_VALUE - 1).toLong());
    assertValues(Tensor.of(-7, 7).div(2), -3, 3);
    assertFails(InvalidArgumentException.class, () -> Tensor.of(1).mul(0.5), "0.5");
  }

  @Test
  void subscriptsFollowNumPy() {
    assertValues(matrix().get(1, -1), 6);
    assertValues(matrix().get(Subscript.ALL, Subscript.from(1)), 2, 3, 5, 6);
    assertValues(matrix().get(Subscript.at(0), Subscript.ALL.step(-1)), 3, 2, 1);
    Tensor column = matrix().get(Subscript.NEW_AXIS, Subscript.ELLIPSIS, Subscript.until(1));
    assertEquals(Shape.of(1, 2, 1), column.shape());
    assertFails(CapstanException.class, () -> matrix().get(2));
  }

  @Test
  void methodsReduceAndRearrange() {
    assertValues(matrix().sum(), 21);
    assertValues(matrix().mean(0), 2.5, 3.5, 4.5);
    assertEquals(Shape.of(2, 1), matrix().max(true, -1).shape());
    assertValues(matrix().min(1), 1, 4);
    assertValues(matrix().prod(1), 6, 120);
    assertValues(matrix().argMax(1), 2, 2);
    assertValues(matrix().transpose(), 1, 4, 2, 5, 3, 6);
    assertValues(matrix().expandDims(0).matMul(matrix().transpose()), 14, 32, 32, 77);
    assertEquals(Shape.of(3, 2), matrix().reshape(1, 3, -1).squeeze().shape());
    assertValues(matrix().gather(Tensor.of(2), 1), 3, 6);
    assertValues(Tensor.stack(List.of(Tensor.range(2), Tensor.of(7, 8)), 1), 0, 7, 1, 8);
  }

  @Test
  void generatedOpsTakeAttrsAndGiveSeveralOutputs() {
    var transposed = new Ops.MatMulOptions().transposeB(true);
    assertValues(Ops.matMul(matrix(), matrix(), transposed), 14, 32, 32, 77);
    Ops.TopKV2Result top = Ops.topKV2(Tensor.of(1f, 9f, 5f), Tensor.scalar(2));
    assertValues(top.values(), 9, 5);
    assertValues(top.indices(), 1, 2);
    List<Tensor> parts = Ops.unpack(Tensor.range(20), 20);
    assertEquals(20, parts.size());
    assertValues(parts.get(19), 19);
    assertValues(Ops.constOp(Tensor.of(4f), DataType.FLOAT32), 4);
  }

  @Test
  void anAttrArrayMayChangeBetweenCalls() {
    long[] axes = {0};
    var options = new Ops.SqueezeOptions().squeezeDims(axes);
    assertEquals(Shape.of(2, 1), Ops.squeeze(Tensor.zeros(1, 2, 1), options).shape());
    axes[0] = 2;
    assertEquals(Shape.of(1, 2), Ops.squeeze(Tensor.zeros(1, 2, 1), options).shape());
  }

  @Test
  void errorsAreTypedAndLeaveTheLibraryUsable() {
    var error =
        assertFails(InvalidArgumentException.class, () -> matrix().matMul(matrix()), "MatMul");
    assertEquals(StatusCode.INVALID_ARGUMENT, error.code());
    assertValues(matrix().sum(), 21);
  }

  @Test
  void readingVariablesTakesSnapshots() {
    Variable v = variable(2);
    Tensor before = v.read();
    v.assignAdd(v);
    v.assignSub(Tensor.scalar(1f));
    assertValues(before, 2);
    assertValues(v, 3);
    assertFails(InvalidArgumentException.class, () -> v.assign(Tensor.scalar(1)), "int32");
  }

  @Test
  void seededDrawsRepeatWhateverTheThreadCount() {
    List<float[]> draws = new ArrayList<>();
    for (int threads : new int[] {1, 3}) {
      CapstanRuntime.setThreadCount(threads);
      assertEquals(threads, CapstanRuntime.threadCount());
      RandomTensors.setSeed(5);
      draws.add(RandomTensors.normal(200_000).toFloatArray());
    }
    CapstanRuntime.setThreadCount(0);
    assertArrayEquals(draws.get(0), draws.get(1));
    assertNotEquals(draws.get(0)[0], RandomTensors.normal(1).toFloat());
  }

  @Test
  void longsAreNeverRoundedThroughDoubles() {
    long large = 9007199254740993L;
    Tensor pair = Tensor.of(large, large - 1);
    assertValues(pair.equal(large), 1, 0);
    assertValues(pair.less(large), 0, 1);
    assertValues(pair.subFrom(large), 0, 1);
    assertEquals(large, Tensor.of(0L).maximum(large).toLong());
    assertEquals(large, Tensor.full(DataType.INT64, large, 1).toLong());
    assertEquals(large, Tensor.range(DataType.INT64, large, large + 1, 1).toLong());
  }

  @Test
  void anAssignmentKeepsTheShape() {
    Variable weights = own(new Variable(Tensor.ones(2)));
    assertFails(InvalidArgumentException.class, () -> weights.assign(Tensor.scalar(0f)), "[2]");
    assertValues(weights, 1, 1);
  }

  @Test
  void onePartIsJoinedOnlyAlongAnAxisThatItHas() {
    assertValues(Tensor.concat(List.of(Tensor.ones(2)), 0), 1, 1);
    assertFails(InvalidArgumentException.class, () -> Tensor.concat(List.of(Tensor.ones(2)), 5));
  }
}
