package capstan;

import static capstan.interop.NativeMethods.Capstan_ReadString;

import java.nio.Buffer;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.DoubleBuffer;
import java.nio.FloatBuffer;
import java.nio.IntBuffer;
import java.nio.LongBuffer;

/** The methods of a {@link Tensor} that copy its elements out. */
public interface ReadingMethods {
  /** The elements, converted to float. */
  default float[] toFloatArray() {
    return Elements.read(self(), DataType.FLOAT32, FloatBuffer.allocate(Elements.count(self())))
        .array();
  }

  /** The elements, converted to double. */
  default double[] toDoubleArray() {
    return Elements.read(self(), DataType.FLOAT64, DoubleBuffer.allocate(Elements.count(self())))
        .array();
  }

  /** The elements, converted to int. */
  default int[] toIntArray() {
    return Elements.read(self(), DataType.INT32, IntBuffer.allocate(Elements.count(self())))
        .array();
  }

  /** The elements, converted to long. */
  default long[] toLongArray() {
    return Elements.read(self(), DataType.INT64, LongBuffer.allocate(Elements.count(self())))
        .array();
  }

  /** The elements, converted to boolean. */
  default boolean[] toBooleanArray() {
    ByteBuffer bytes =
        Elements.read(self(), DataType.BOOL, ByteBuffer.allocate(Elements.count(self())));
    boolean[] flags = new boolean[bytes.remaining()];
    for (int i = 0; i < flags.length; i++) {
      flags[i] = bytes.get(i) != 0;
    }
    return flags;
  }

  /** The elements as arrays of arrays, converted, as in {@code x.toNested(float[][].class)}. */
  default <T> T toNested(Class<T> arrayType) {
    return NestedArrays.of(self(), arrayType);
  }

  /** The elements' bytes in a new direct buffer of native order, as other libraries take them. */
  default ByteBuffer toByteBuffer() {
    int size = Math.toIntExact((long) Elements.count(self()) * self().dataType().byteSize());
    ByteBuffer bytes = ByteBuffer.allocateDirect(size).order(ByteOrder.nativeOrder());
    return Elements.read(self(), self().dataType(), bytes);
  }

  /** The only element, converted to float. */
  default float toFloat() {
    return Elements.read(self(), DataType.FLOAT32, FloatBuffer.allocate(1)).get(0);
  }

  /** The only element, converted to double. */
  default double toDouble() {
    return Elements.read(self(), DataType.FLOAT64, DoubleBuffer.allocate(1)).get(0);
  }

  /** The only element, converted to int. */
  default int toInt() {
    return Elements.read(self(), DataType.INT32, IntBuffer.allocate(1)).get(0);
  }

  /** The only element, converted to long. */
  default long toLong() {
    return Elements.read(self(), DataType.INT64, LongBuffer.allocate(1)).get(0);
  }

  /** The only element, converted to boolean. */
  default boolean toBoolean() {
    return Elements.read(self(), DataType.BOOL, ByteBuffer.allocate(1)).get(0) != 0;
  }

  /** The elements of a string tensor, which must be UTF-8. */
  default String[] toStrings() {
    return Elements.decode(toByteStrings());
  }

  /** The elements of a string tensor, byte for byte. */
  default byte[][] toByteStrings() {
    // Reading an element of a symbolic tensor fails, and names its node.
    byte[][] strings = new byte[self().isSymbolic() ? 1 : Elements.count(self())][];
    try (NativeCall call = new NativeCall()) {
      long handle = call.pointer(self());
      for (int i = 0; i < strings.length; i++) {
        strings[i] = Results.bytes(call.check(Capstan_ReadString(handle, i, call.status())));
      }
    }
    return strings;
  }

  /**
   * Puts the elements into a buffer, converted to its type, and advances its position. A ByteBuffer
   * gets their bytes as they are.
   */
  default void copyTo(Buffer buffer) {
    Elements.copy(self(), buffer);
  }

  private Tensor self() {
    return (Tensor) this;
  }
}
