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

/** Where a buffer's remaining elements lie. A stub takes these fields as three arguments. */
final class Bytes {
  private static final Bytes NONE = new Bytes(null, 0, 0);

  /** An array or a direct buffer. */
  final Object base;

  /** For a direct buffer, its bits are inverted, which makes it negative. */
  final long offset;

  final long size;

  private Bytes(Object base, long offset, long size) {
    this.base = base;
    this.offset = offset;
    this.size = size;
  }

  private static Bytes of(Buffer buffer) {
    long width = width(buffer);
    // Read once, so that another thread that moves the buffer cannot push the range outside it.
    int position = buffer.position();
    long size = width * Math.max(0, buffer.limit() - position);
    return buffer.isDirect()
        ? new Bytes(buffer, ~(width * position), size)
        : new Bytes(buffer.array(), width * (position + buffer.arrayOffset()), size);
  }

  static Bytes readable(Buffer buffer) {
    if (buffer == null) {
      return NONE;
    }
    return of(NativeMemory.isAddressable(buffer) ? buffer : copy(buffer));
  }

  static Bytes writable(Buffer buffer) {
    if (buffer == null) {
      return NONE;
    }
    if (buffer.isReadOnly()) {
      throw new ReadOnlyBufferException();
    }
    if (!NativeMemory.isAddressable(buffer)) {
      throw new IllegalArgumentException(
          "native code can only write to a direct or array-backed buffer in native byte order");
    }
    return of(buffer);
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
