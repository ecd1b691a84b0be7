package capstan;

import static capstan.interop.NativeMethods.Capstan_NewStringTensor;
import static capstan.interop.NativeMethods.Capstan_NewTensor;
import static capstan.interop.NativeMethods.Capstan_ReadTensor;

import capstan.interop.NativeMemory;
import capstan.interop.Utf8;
import java.nio.Buffer;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.CharBuffer;
import java.nio.DoubleBuffer;
import java.nio.FloatBuffer;
import java.nio.IntBuffer;
import java.nio.LongBuffer;
import java.nio.ShortBuffer;
import java.nio.charset.CharacterCodingException;
import java.nio.charset.CharsetDecoder;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.Objects;

/** Copies elements between tensors and Java's arrays and buffers. */
final class Elements {
  private Elements() {}

  static Tensor toTensor(DataType type, Buffer data, long[] dims) {
    return NativeCall.tensorOf(
        frame -> Capstan_NewTensor(frame, type.code(), dims, dims.length, data));
  }

  static Tensor toTensor(byte[][] strings, long[] dims) {
    return strings(ThreadState.current().frame(), strings, dims);
  }

  /** A scalar that belongs to no trace. */
  static Tensor eagerScalar(long value) {
    LongBuffer data = LongBuffer.wrap(new long[] {value});
    return Tensor.adopt(Results.value(Capstan_NewTensor(0, DataType.INT64.code(), null, 0, data)));
  }

  /** A vector that belongs to no trace. */
  static Tensor eagerStrings(String[] strings) {
    return strings(0, utf8(strings), new long[] {strings.length});
  }

  private static Tensor strings(long frame, byte[][] strings, long[] dims) {
    long[] lengths = Arrays.stream(strings).mapToLong(string -> string.length).toArray();
    ByteBuffer data = ByteBuffer.allocate(Math.toIntExact(Arrays.stream(lengths).sum()));
    Arrays.stream(strings).forEach(data::put);
    return Tensor.adopt(
        Results.value(
            Capstan_NewStringTensor(
                frame, dims, dims.length, data.flip(), lengths, lengths.length)));
  }

  static byte[][] utf8(String[] strings) {
    return Arrays.stream(strings).map(Utf8::bytesOf).toArray(byte[][]::new);
  }

  static String[] decode(byte[][] strings) {
    CharsetDecoder strict = StandardCharsets.UTF_8.newDecoder();
    String[] texts = new String[strings.length];
    for (int i = 0; i < texts.length; i++) {
      try {
        texts[i] = strict.decode(ByteBuffer.wrap(strings[i])).toString();
      } catch (CharacterCodingException error) {
        throw new IllegalStateException(
            "element " + i + " is not UTF-8; toByteStrings() gives its bytes", error);
      }
    }
    return texts;
  }

  static ByteBuffer bytesOf(boolean[] flags) {
    byte[] bytes = new byte[flags.length];
    for (int i = 0; i < bytes.length; i++) {
      bytes[i] = (byte) (flags[i] ? 1 : 0);
    }
    return ByteBuffer.wrap(bytes);
  }

  /** The type of a buffer's own elements. */
  static DataType typeOf(Buffer buffer) {
    if (buffer instanceof FloatBuffer) {
      return DataType.FLOAT32;
    } else if (buffer instanceof DoubleBuffer) {
      return DataType.FLOAT64;
    } else if (buffer instanceof IntBuffer) {
      return DataType.INT32;
    } else if (buffer instanceof LongBuffer) {
      return DataType.INT64;
    } else if (buffer instanceof ShortBuffer) {
      return DataType.INT16;
    }
    return Objects.requireNonNull(buffer) instanceof CharBuffer ? DataType.UINT16 : DataType.INT8;
  }

  /** A new ByteBuffer is big-endian, so its numbers would otherwise be garbled without a word. */
  static void requireNativeOrder(Buffer buffer, DataType type) {
    if (buffer instanceof ByteBuffer bytes
        && type.byteSize() > 1
        && bytes.order() != ByteOrder.nativeOrder()) {
      throw new IllegalArgumentException(
          "a ByteBuffer of " + type + " elements must have ByteOrder.nativeOrder()");
    }
  }

  /** Fills all that remains of {@code buffer}, and returns it. */
  static <T extends Buffer> T read(Tensor tensor, DataType type, T buffer) {
    long handle = tensor.pin();
    try {
      Results.value(Capstan_ReadTensor(handle, type.code(), buffer));
      return buffer;
    } finally {
      tensor.unpin();
    }
  }

  /** Writes the elements at the buffer's position, and advances that. */
  static void copy(Tensor tensor, Buffer buffer) {
    DataType type = buffer instanceof ByteBuffer ? tensor.dataType() : typeOf(buffer);
    requireNativeOrder(buffer, type);
    int count = count(tensor);
    long needed = buffer instanceof ByteBuffer ? (long) count * type.byteSize() : count;
    if (needed > buffer.remaining()) {
      throw new IllegalArgumentException(
          "the tensor needs room for " + needed + ", but the buffer has " + buffer.remaining());
    }
    if (buffer.isReadOnly() || NativeMemory.isAddressable(buffer)) {
      read(tensor, type, buffer.slice(buffer.position(), (int) needed));
      buffer.position(buffer.position() + (int) needed);
    } else if (buffer instanceof FloatBuffer floats) {
      floats.put(read(tensor, type, FloatBuffer.allocate(count)));
    } else if (buffer instanceof DoubleBuffer doubles) {
      doubles.put(read(tensor, type, DoubleBuffer.allocate(count)));
    } else if (buffer instanceof IntBuffer ints) {
      ints.put(read(tensor, type, IntBuffer.allocate(count)));
    } else if (buffer instanceof LongBuffer longs) {
      longs.put(read(tensor, type, LongBuffer.allocate(count)));
    } else if (buffer instanceof ShortBuffer shorts) {
      shorts.put(read(tensor, type, ShortBuffer.allocate(count)));
    } else {
      ((CharBuffer) buffer).put(read(tensor, type, CharBuffer.allocate(count)));
    }
  }

  /** The length of an array for the elements. If it is unknown, the read that follows says why. */
  static int count(Tensor tensor) {
    long count = tensor.shape().isKnown() ? tensor.elementCount() : 0;
    if (count > Integer.MAX_VALUE) {
      throw new IllegalStateException(count + " elements do not fit one array; read slices");
    }
    return (int) count;
  }
}
