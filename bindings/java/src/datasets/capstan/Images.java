package capstan;

import static capstan.interop.NativeMethods.Capstan_DecodeImage;
import static capstan.interop.NativeMethods.Capstan_ReadImage;

import java.nio.ByteBuffer;
import java.nio.file.Path;

/** JPEG, PNG, GIF and BMP files as a viewer shows them, and as an image folder gives them. */
public final class Images {
  private Images() {}

  /** Reads an image as float32[height, width, channels], from 0 to 255. */
  public static Tensor read(Path file, ImageOptions options) {
    return Tensor.adopt(
        NativeCall.get(
            status ->
                Capstan_ReadImage(
                    NativeCall.path(file), options.height(), options.width(), options.channels(),
                    options.crop(), status)));
  }

  /** The same from a file's bytes. */
  public static Tensor decode(byte[] file, ImageOptions options) {
    // The collector would have to wait for as long as the library read the array itself.
    ByteBuffer bytes = ByteBuffer.allocateDirect(file.length).put(file).flip();
    return Tensor.adopt(
        NativeCall.get(
            status ->
                Capstan_DecodeImage(
                    bytes, options.height(), options.width(), options.channels(), options.crop(),
                    status)));
  }
}
