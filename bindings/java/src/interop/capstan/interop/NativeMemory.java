package capstan.interop;

import java.nio.Buffer;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;

/** Converts between addresses and buffers. */
public final class NativeMemory {
  private NativeMemory() {}

  /** Views native memory in native byte order. The view must not be used once that is freed. */
  private static ByteBuffer view(long address, long size) {
    if (size < 0 || size > Integer.MAX_VALUE || (address == 0 && size > 0)) {
      throw new IllegalArgumentException("cannot view " + size + " bytes at address " + address);
    }
    ByteBuffer view =
        size == 0 ? ByteBuffer.allocateDirect(0) : NativeMethods.ViewMemory(address, size);
    return view.order(ByteOrder.nativeOrder());
  }

  /** Whether native code can use the buffer in place. Any other is copied first, to be read. */
  public static boolean isAddressable(Buffer buffer) {
    return buffer.hasArray()
        || (buffer.isDirect() && Bytes.order(buffer) == ByteOrder.nativeOrder());
  }

  /** Copies the contents of a {@code TF_Buffer}. */
  public static byte[] contentsOf(long buffer) {
    long size = NativeMethods.TF_Buffer_length_get(buffer);
    if (size == 0) {
      return new byte[0];
    }
    ByteBuffer view = view(NativeMethods.TF_Buffer_data_get(buffer), size);
    byte[] bytes = new byte[view.remaining()];
    view.get(bytes);
    return bytes;
  }
}
