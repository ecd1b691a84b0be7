package capstan.interop;

import java.io.File;
import java.io.IOException;
import java.nio.file.InvalidPathException;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;

/**
 * Loads the JNI library, which finds the others beside itself. It comes from the directory that the
 * property {@code capstan.library.path} names, or else from the jar, or else from {@code
 * java.library.path}.
 */
final class NativeLibrary {
  private static final String PROPERTY = "capstan.library.path";
  private static final String FILE_NAME = System.mapLibraryName("capstan");

  private final List<String> attempts = new ArrayList<>();

  private NativeLibrary() {}

  static void load() {
    NativeLibrary loader = new NativeLibrary();
    String chosen = System.getProperty(PROPERTY);
    // A choice that fails is reported rather than replaced by some other build.
    if (chosen != null ? loader.loadFrom(chosen) : loader.loadFromJar() || loader.loadFromPath()) {
      return;
    }
    throw new UnsatisfiedLinkError(
        "Capstan's native library could not be loaded. Tried:\n  "
            + String.join("\n  ", loader.attempts)
            + "\nThe system property "
            + PROPERTY
            + " can name the directory that holds "
            + FILE_NAME);
  }

  /** Such as {@code linux-x86_64}. */
  private static String platform() {
    String system = System.getProperty("os.name").toLowerCase(Locale.ROOT).split(" ")[0];
    return system + "-" + System.getProperty("os.arch").replace("amd64", "x86_64");
  }

  private boolean loadFrom(String directory) {
    File file = new File(directory, FILE_NAME).getAbsoluteFile();
    if (!file.isFile()) {
      attempts.add(file + ": no such file");
      return false;
    }
    try {
      System.load(file.getPath());
      return true;
    } catch (UnsatisfiedLinkError error) {
      attempts.add(file + ": " + error.getMessage());
      return false;
    }
  }

  private boolean loadFromJar() {
    BundledLibraries bundled = new BundledLibraries(platform());
    if (!bundled.exist()) {
      attempts.add("the jar: it has no libraries for " + platform());
      return false;
    }
    for (String cache : cacheDirectories()) {
      try {
        if (loadFrom(bundled.unpack(Path.of(cache)).toString())) {
          return true;
        }
      } catch (IOException | InvalidPathException error) {
        attempts.add("unpacking the jar's libraries to " + cache + ": " + error);
      }
    }
    return false;
  }

  /** The second serves accounts whose home is missing, read-only or mounted noexec. */
  private static List<String> cacheDirectories() {
    List<String> directories = new ArrayList<>();
    String cacheHome = System.getenv("XDG_CACHE_HOME");
    if (cacheHome == null || !new File(cacheHome).isAbsolute()) {
      cacheHome = new File(System.getProperty("user.home"), ".cache").getPath();
    }
    if (new File(cacheHome).isAbsolute()) {
      directories.add(new File(cacheHome, "capstan").getPath());
    }
    String name = "capstan-" + System.getProperty("user.name").replaceAll("\\W", "_");
    directories.add(new File(System.getProperty("java.io.tmpdir"), name).getPath());
    return directories;
  }

  private boolean loadFromPath() {
    for (String directory : System.getProperty("java.library.path", "").split(File.pathSeparator)) {
      if (!directory.isEmpty() && loadFrom(directory)) {
        return true;
      }
    }
    return false;
  }
}
