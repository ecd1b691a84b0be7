package capstan.interop;

import java.nio.Buffer;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.CharBuffer;
import java.nio.DoubleBuffer;
import java.nio.FloatBuffer;
import java.nio.IntBuffer;
import java.nio.LongBuffer;
import java.nio.ReadOnlyBufferException;
import java.nio.ShortBuffer;

/** Where a buffer's remaining elements lie. The stubs read these fields. */
final class Bytes {
  final Object array;
  final Buffer direct;
  final long offset;
  final long size;

  private Bytes(Buffer buffer) {
    long width = width(buffer);
    array = buffer.isDirect() ? null : buffer.array();
    direct = buffer.isDirect() ? buffer : null;
    // Read once, so that another thread that moves the buffer cannot push the range outside it.
    int position = buffer.position();
    offset = width * (position + (buffer.isDirect() ? 0 : buffer.arrayOffset()));
    size = width * Math.max(0, buffer.limit() - position);
  }

  static Bytes readable(Buffer buffer) {
    if (buffer == null) {
      return null;
    }
    return new Bytes(NativeMemory.isAddressable(buffer) ? buffer : copy(buffer));
  }

  static Bytes writable(Buffer buffer) {
    if (buffer == null) {
      return null;
    }
    if (buffer.isReadOnly()) {
      throw new ReadOnlyBufferException();
    }
    if (!NativeMemory.isAddressable(buffer)) {
      throw new IllegalArgumentException(
          "native code can only write to a direct or array-backed buffer in native byte order");
    }
    return new Bytes(buffer);
  }

  static ByteOrder order(Buffer buffer) {
    if (buffer instanceof FloatBuffer floats) {
      return floats.order();
    } else if (buffer instanceof DoubleBuffer doubles) {
      return doubles.order();
    } else if (buffer instanceof IntBuffer ints) {
      return ints.order();
    } else if (buffer instanceof LongBuffer longs) {
      return longs.order();
    } else if (buffer instanceof ShortBuffer shorts) {
      return shorts.order();
    }
    return buffer instanceof CharBuffer chars ? chars.order() : ByteOrder.nativeOrder();
  }

  private static int width(Buffer buffer) {
    if (buffer instanceof ByteBuffer) {
      return 1;
    } else if (buffer instanceof FloatBuffer || buffer instanceof IntBuffer) {
      return 4;
    }
    return buffer instanceof DoubleBuffer || buffer instanceof LongBuffer ? 8 : 2;
  }

  private static Buffer copy(Buffer buffer) {
    int count = buffer.remaining();
    if (buffer instanceof FloatBuffer floats) {
      return FloatBuffer.allocate(count).put(floats.duplicate()).flip();
    } else if (buffer instanceof DoubleBuffer doubles) {
      return DoubleBuffer.allocate(count).put(doubles.duplicate()).flip();
    } else if (buffer instanceof IntBuffer ints) {
      return IntBuffer.allocate(count).put(ints.duplicate()).flip();
    } else if (buffer instanceof LongBuffer longs) {
      return LongBuffer.allocate(count).put(longs.duplicate()).flip();
    } else if (buffer instanceof ShortBuffer shorts) {
      return ShortBuffer.allocate(count).put(shorts.duplicate()).flip();
    } else if (buffer instanceof CharBuffer chars) {
      return CharBuffer.allocate(count).put(chars.duplicate()).flip();
    }
    return ByteBuffer.allocate(count).put(((ByteBuffer) buffer).duplicate()).flip();
  }
}
