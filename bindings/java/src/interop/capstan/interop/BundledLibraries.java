package capstan.interop;

import static java.nio.file.LinkOption.NOFOLLOW_LINKS;

import java.io.IOException;
import java.io.InputStream;
import java.net.URL;
import java.nio.channels.Channels;
import java.nio.channels.FileChannel;
import java.nio.charset.StandardCharsets;
import java.nio.file.FileAlreadyExistsException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import java.nio.file.StandardOpenOption;
import java.nio.file.attribute.PosixFileAttributes;
import java.nio.file.attribute.PosixFilePermission;
import java.nio.file.attribute.PosixFilePermissions;
import java.security.DigestInputStream;
import java.security.MessageDigest;
import java.security.NoSuchAlgorithmException;
import java.util.HexFormat;
import java.util.Set;

/**
 * The native libraries in the jar. They lie under {@code META-INF/native/capstan/PLATFORM/}, beside
 * a file {@code SHA256SUMS} that lists them as {@code sha256sum} does.
 */
final class BundledLibraries {
  private static final String INDEX = "SHA256SUMS";
  private static final Set<PosixFilePermission> PRIVATE =
      PosixFilePermissions.fromString("rwx------");

  private final String folder;

  BundledLibraries(String platform) {
    folder = "/META-INF/native/capstan/" + platform + "/";
  }

  boolean exist() {
    return BundledLibraries.class.getResource(folder + INDEX) != null;
  }

  /**
   * Returns a directory of {@code cache} that holds them all. It is named after their contents, and
   * a file appears there whole or not at all, so processes that start together need no lock.
   */
  Path unpack(Path cache) throws IOException {
    byte[] index;
    try (InputStream stream = resource(INDEX).openStream()) {
      index = stream.readAllBytes();
    }
    makePrivateDirectory(cache);
    Path directory = cache.resolve(HexFormat.of().formatHex(sha256().digest(index), 0, 12));
    Files.createDirectories(directory);
    for (String line : new String(index, StandardCharsets.UTF_8).lines().toList()) {
      String[] digestAndName = line.split(" [ *]", 2);
      if (digestAndName.length != 2) {
        throw new IOException(folder + INDEX + " has a malformed line: " + line);
      }
      URL source = resource(digestAndName[1]);
      Path target = directory.resolve(digestAndName[1]);
      if (!Files.isRegularFile(target)
          || Files.size(target) != source.openConnection().getContentLengthLong()) {
        copy(source, digestAndName[0], target);
      }
    }
    return directory;
  }

  private URL resource(String name) throws IOException {
    URL url = BundledLibraries.class.getResource(folder + name);
    if (url == null) {
      throw new IOException("the jar lacks " + folder + name);
    }
    return url;
  }

  /** Code is loaded from here, so nobody else may be able to put any there. */
  private static void makePrivateDirectory(Path directory) throws IOException {
    if (!directory.getFileSystem().supportedFileAttributeViews().contains("posix")) {
      Files.createDirectories(directory);
      return;
    }
    Files.createDirectories(directory.toAbsolutePath().getParent());
    try {
      Files.createDirectory(directory, PosixFilePermissions.asFileAttribute(PRIVATE));
    } catch (FileAlreadyExistsException madeEarlier) {
      PosixFileAttributes found =
          Files.readAttributes(directory, PosixFileAttributes.class, NOFOLLOW_LINKS);
      if (!found.isDirectory() || !PRIVATE.containsAll(found.permissions()) || !owns(directory)) {
        throw new IOException(directory + " is not a directory private to this user");
      }
    }
  }

  /** An account may have no name to compare, but only the owner or root can write in there. */
  private static boolean owns(Path privateDirectory) throws IOException {
    if (!Files.isWritable(privateDirectory)) {
      // A cache that was filled earlier may be on a read-only file system.
      return Files.getOwner(privateDirectory).getName().equals(System.getProperty("user.name"));
    }
    Path probe = Files.createTempFile(privateDirectory, "owner", null);
    try {
      return Files.getOwner(probe).equals(Files.getOwner(privateDirectory));
    } finally {
      Files.delete(probe);
    }
  }

  private static void copy(URL source, String digest, Path target) throws IOException {
    Path partial = Files.createTempFile(target.getParent(), "unpacking", null);
    try {
      try (DigestInputStream in = new DigestInputStream(source.openStream(), sha256());
          FileChannel out = FileChannel.open(partial, StandardOpenOption.WRITE)) {
        in.transferTo(Channels.newOutputStream(out));
        out.force(true);
        if (!HexFormat.of().formatHex(in.getMessageDigest().digest()).equals(digest)) {
          throw new IOException(source + " does not match its checksum");
        }
      }
      Files.move(partial, target, StandardCopyOption.ATOMIC_MOVE);
    } finally {
      Files.deleteIfExists(partial);
    }
  }

  private static MessageDigest sha256() {
    try {
      return MessageDigest.getInstance("SHA-256");
    } catch (NoSuchAlgorithmException error) {
      throw new AssertionError("every JVM has SHA-256", error);
    }
  }
}
