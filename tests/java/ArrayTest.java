package capstan.tests;

import static capstan.tests.Checks.assertFails;
import static capstan.tests.Checks.assertValues;
import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;

import capstan.DataType;
import capstan.Subscript;
import capstan.Tensor;
import capstan.Variable;
import java.nio.ByteBuffer;
import org.junit.jupiter.api.Test;

class ArrayTest extends ScopedTest {
  private static Tensor matrix() {
    return Tensor.of(new float[] {3, 1, 2, 0, 5, 4}, 2, 3);
  }

  @Test
  void masksAndTensorsPickAndAssign() {
    Tensor x = matrix();
    assertValues(x.get(x.greater(2).and(x.equal(4).not())), 3, 5);
    assertValues(x.get(Subscript.ALL, Subscript.at(Tensor.of(-1, 0))), 2, 3, 4, 0);
    assertValues(x.get(Tensor.range(2), x.argMax()), 3, 5);

    Variable w = own(new Variable(x));
    w.assignAt(Tensor.of(7f, 8f), Subscript.at(0), Subscript.from(1));
    w.assignAt(-1, Subscript.at(w.less(4)));
    assertValues(w, -1, 7, 8, -1, 5, 4);
  }

  @Test
  void theUsualMethodsOfArrays() {
    Tensor x = matrix();
    assertValues(Tensor.of(-7, 7).mod(3), -1, 1);
    assertValues(Tensor.of(-7, 7).floorMod(3), 2, 1);
    assertValues(x.greater(0).all(1), 1, 0);
    assertValues(x.less(0).or(x.greater(4)).any(), 1);
    assertValues(x.std(0), 1.5, 2, 1);
    assertValues(x.variance(1, false, 0, 1), 3.5);
    assertValues(x.sort(), 1, 2, 3, 0, 4, 5);
    assertValues(x.argSort(0, true), 0, 1, 1, 1, 0, 0);
    assertValues(x.topK(2).indices(), 0, 2, 1, 2);
    assertValues(x.softmax(0).sum(0), 1, 1, 1);
    assertValues(x.logSoftmax(0).exp().sum(0), 1, 1, 1);
    assertValues(Tensor.eye(2), 1, 0, 0, 1);
    assertValues(Tensor.linSpace(0, 1, 3), 0, 0.5, 1);
  }

  @Test
  void nestedArraysGoInAndOut() {
    int[][][] cube = {{{1, 2}, {3, 4}}, {{5, 6}, {7, 8}}, {{9, 10}, {11, 12}}};
    assertArrayEquals(cube, Tensor.ofNested(cube).toNested(int[][][].class));
    assertEquals("int32[2,2]\n[[1, 2],\n [3, 4]]", Tensor.ofNested(cube[0]).toString());
    assertArrayEquals(new byte[2][0], Tensor.zeros(2, 0).toNested(byte[][].class));

    var bad = IllegalArgumentException.class;
    assertFails(bad, () -> matrix().toNested(float[].class), "[2,3] does not fit float[]");
    cube[2][1] = new int[1];
    assertFails(bad, () -> Tensor.ofNested(cube[2]), "row 1 has length 1, but row 0 has length 2");
    assertFails(bad, () -> Tensor.ofNested(cube), "row [2][1] has length 1");
    cube[0] = null;
    assertFails(bad, () -> Tensor.ofNested(cube), "row 0 is null");
  }

  @Test
  void bytesGoOutInNativeOrder() {
    ByteBuffer bytes = matrix().toByteBuffer();
    assertEquals(4, bytes.asFloatBuffer().get(5));
    assertValues(Tensor.of(DataType.FLOAT32, bytes, 6), 3, 1, 2, 0, 5, 4);
  }
}
