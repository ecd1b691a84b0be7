package capstan.interop;

import static java.nio.file.LinkOption.NOFOLLOW_LINKS;

import java.io.File;
import java.io.FileOutputStream;
import java.io.IOException;
import java.nio.file.FileAlreadyExistsException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import java.nio.file.attribute.PosixFileAttributes;
import java.nio.file.attribute.PosixFilePermission;
import java.nio.file.attribute.PosixFilePermissions;
import java.util.ArrayList;
import java.util.List;
import java.util.Set;

/**
 * A directory of unpacked libraries. Each is in a folder named after its contents, appears there
 * whole or not at all, and is never deleted. So processes that start together need no lock, and
 * Windows is never asked to remove a file that is loaded.
 */
record LibraryCache(String directory, boolean isInSharedPlace) {
  private static final Set<PosixFilePermission> PRIVATE =
      PosixFilePermissions.fromString("rwx------");

  /** The last serves accounts whose home is missing, read-only or mounted noexec. */
  static List<LibraryCache> candidates() {
    String home = System.getProperty("user.home");
    String usual =
        Platform.IS_WINDOWS
            ? System.getenv("LOCALAPPDATA")
            : home + (Platform.IS_MAC ? "/Library/Caches" : "/.cache");
    List<LibraryCache> caches = new ArrayList<>();
    for (String parent : new String[] {System.getenv("XDG_CACHE_HOME"), usual}) {
      if (caches.isEmpty() && parent != null && new File(parent).isAbsolute()) {
        caches.add(new LibraryCache(new File(parent, "capstan").getPath(), false));
      }
    }
    String name = "capstan-" + System.getProperty("user.name").replaceAll("\\W", "_");
    File temporary = new File(System.getProperty("java.io.tmpdir"), name);
    caches.add(new LibraryCache(temporary.getPath(), true));
    return caches;
  }

  /**
   * The library under its {@code number}th name, from 0. The JVM lets only one class loader at a
   * time have each name. They are hard links where possible, so the system loads the library once.
   */
  File fileFor(LibrarySource source, int number) throws IOException {
    makePrivateDirectory();
    Path folder = Path.of(directory, source.digest().substring(0, 24));
    Path first = folder.resolve(Platform.LIBRARY);
    Path wanted = number == 0 ? first : folder.resolve(number + "-" + Platform.LIBRARY);
    if (!holds(wanted, source)) {
      Files.createDirectories(folder);
      if (!holds(first, source) || !link(wanted, first)) {
        write(source, wanted);
      }
    }
    return wanted.toFile().getAbsoluteFile();
  }

  private static boolean holds(Path file, LibrarySource source) throws IOException {
    return Files.isRegularFile(file) && Files.size(file) == source.size();
  }

  private static boolean link(Path name, Path existing) {
    try {
      Files.createLink(name, existing);
      return true;
    } catch (IOException | UnsupportedOperationException copyInstead) {
      return false;
    }
  }

  private static void write(LibrarySource source, Path target) throws IOException {
    Path partial = Files.createTempFile(target.getParent(), "unpacking", null);
    try {
      // An interrupt would close a channel, but not this.
      try (FileOutputStream out = new FileOutputStream(partial.toFile())) {
        source.copyTo(out);
        out.getFD().sync();
      }
      if (!holds(target, source)) {
        Files.move(partial, target, StandardCopyOption.ATOMIC_MOVE);
      }
    } catch (IOException error) {
      // Windows refuses the move if another process has just put the file there and loaded it.
      if (!holds(target, source)) {
        throw error;
      }
    } finally {
      Files.deleteIfExists(partial);
    }
  }

  /** Code is loaded from here, so nobody else may be able to put any there. */
  private void makePrivateDirectory() throws IOException {
    Path path = Path.of(directory).toAbsolutePath();
    Files.createDirectories(path.getParent());
    boolean isPosix = path.getFileSystem().supportedFileAttributeViews().contains("posix");
    try {
      if (isPosix) {
        Files.createDirectory(path, PosixFilePermissions.asFileAttribute(PRIVATE));
      } else {
        Files.createDirectory(path);
      }
    } catch (FileAlreadyExistsException madeEarlier) {
      if (isPosix ? !isClosedToOthers(path) || !owns(path) : isInSharedPlace && !owns(path)) {
        throw new IOException(path + " is not a directory private to this user");
      }
    }
  }

  private static boolean isClosedToOthers(Path path) throws IOException {
    var found = Files.readAttributes(path, PosixFileAttributes.class, NOFOLLOW_LINKS);
    return found.isDirectory() && PRIVATE.containsAll(found.permissions());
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
}
