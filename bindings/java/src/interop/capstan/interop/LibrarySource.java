package capstan.interop;

import java.io.File;
import java.io.FileInputStream;
import java.io.FileNotFoundException;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.nio.charset.StandardCharsets;
import java.security.DigestOutputStream;
import java.security.MessageDigest;
import java.security.NoSuchAlgorithmException;
import java.util.HexFormat;

/** Where a native library's bytes can be read, and their SHA-256 and number. */
record LibrarySource(Opener opener, String digest, long size) {
  /** Starts to read the bytes. */
  interface Opener {
    InputStream open() throws IOException;
  }

  /** The jar's library, or null. A file {@code index} beside it has its digest and size. */
  static LibrarySource inJar(String platform) throws IOException {
    String folder = "/META-INF/native/capstan/" + platform + "/";
    if (LibrarySource.class.getResource(folder + "index") == null) {
      return null;
    }
    try (InputStream index = resource(folder + "index")) {
      String text = new String(index.readAllBytes(), StandardCharsets.US_ASCII).strip();
      if (!text.matches("[0-9a-f]{64} [0-9]{1,18}")) {
        throw new IOException(folder + "index is malformed");
      }
      String[] parts = text.split(" ");
      return new LibrarySource(
          () -> resource(folder + Platform.LIBRARY), parts[0], Long.parseLong(parts[1]));
    }
  }

  static LibrarySource of(File file) throws IOException {
    Opener opener = () -> new FileInputStream(file);
    return new LibrarySource(
        opener, transfer(opener, OutputStream.nullOutputStream()), file.length());
  }

  void copyTo(OutputStream out) throws IOException {
    if (!transfer(opener, out).equals(digest)) {
      throw new IOException("the library does not match its checksum; the build of a fat jar must"
          + " not filter it as text");
    }
  }

  /** A stream, unlike a file or a URL's connection, is there in a nested jar too. */
  private static InputStream resource(String name) throws IOException {
    InputStream stream = LibrarySource.class.getResourceAsStream(name);
    if (stream == null) {
      throw new FileNotFoundException("the jar lacks " + name);
    }
    return stream;
  }

  /** Returns the digest. */
  private static String transfer(Opener opener, OutputStream out) throws IOException {
    try (InputStream in = opener.open()) {
      MessageDigest sha256 = MessageDigest.getInstance("SHA-256");
      in.transferTo(new DigestOutputStream(out, sha256));
      return HexFormat.of().formatHex(sha256.digest());
    } catch (NoSuchAlgorithmException error) {
      throw new AssertionError("every JVM has SHA-256", error);
    }
  }
}
