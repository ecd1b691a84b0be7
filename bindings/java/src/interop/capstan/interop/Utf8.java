package capstan.interop;

import java.nio.charset.StandardCharsets;
import java.util.Arrays;

/** C strings. JNI's own conversion would garble the characters outside the basic plane. */
public final class Utf8 {
  private Utf8() {}

  /** The text's bytes. The JDK alone would put a question mark for half of a surrogate pair. */
  public static byte[] bytesOf(String text) {
    if (text.codePoints().anyMatch(point -> Character.getType(point) == Character.SURROGATE)) {
      throw new IllegalArgumentException(
          "the text has half of a surrogate pair, which UTF-8 cannot hold");
    }
    return text.getBytes(StandardCharsets.UTF_8);
  }

  static byte[] encode(String text) {
    if (text == null) {
      return null;
    }
    if (text.indexOf('\0') >= 0) {
      throw new IllegalArgumentException(
          "a name or path cannot contain NUL: " + text.replace("\0", "\\0"));
    }
    return bytesOf(text);
  }

  static byte[][] encodeAll(String[] texts) {
    return texts == null ? null : Arrays.stream(texts).map(Utf8::encode).toArray(byte[][]::new);
  }

  static String decode(byte[] bytes) {
    return bytes == null ? null : new String(bytes, StandardCharsets.UTF_8);
  }
}
