package capstan.interop;

import java.io.File;
import java.io.IOException;
import java.nio.file.InvalidPathException;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;

/**
 * Loads the native library. It comes from the directory that the property {@code
 * capstan.library.path} names, or else from the jar, or else from {@code java.library.path}.
 */
final class NativeLibrary {
  private static final String PROPERTY = "capstan.library.path";

  private final String platform = Platform.name();
  private final List<String> attempts = new ArrayList<>();

  private enum Outcome {
    LOADED,
    TAKEN_BY_ANOTHER_LOADER,
    FAILED
  }

  private NativeLibrary() {}

  static void load() {
    // The JVM never initialises a class twice, and a nested jar may be read through a channel,
    // which an interrupt closes. So an interrupt waits until the end, and causes another try.
    boolean interrupted = Thread.interrupted();
    // Every class loader's copy of this class has the same interned string.
    synchronized (NativeLibrary.class.getName().intern()) {
      try {
        for (var loader = new NativeLibrary(); !loader.search(); loader = new NativeLibrary()) {
          if (!Thread.interrupted()) {
            throw loader.failure();
          }
          interrupted = true;
        }
        prepare();
      } finally {
        if (interrupted) {
          Thread.currentThread().interrupt();
        }
      }
    }
  }

  private static void prepare() {
    try {
      NativeMethodsJNI.PrepareUpcalls();
    } catch (UnsatisfiedLinkError error) {
      throw new UnsatisfiedLinkError(
          "Capstan's native library does not have the functions of "
              + NativeLibrary.class.getPackageName()
              + ". It must be of the jar's version, and a fat jar must not relocate that package.");
    }
  }

  private boolean search() {
    String chosen = System.getProperty(PROPERTY);
    // A choice that fails is reported rather than replaced by some other build.
    return chosen != null ? loadFrom(chosen) : loadFromJar() || loadFromPath();
  }

  private UnsatisfiedLinkError failure() {
    String problem =
        Platform.PACKAGED.contains(platform)
            ? "Capstan's native library could not be loaded on " + platform + "."
            : "Capstan has no native library for %s, only for %s. In a 64-bit JVM, one that is"
                    .formatted(platform, String.join(", ", Platform.PACKAGED))
                + " built from source may work.";
    return new UnsatisfiedLinkError(
        "%s The system property %s can name the directory that holds %s. These were tried:\n  %s"
            .formatted(problem, PROPERTY, Platform.LIBRARY, String.join("\n  ", attempts)));
  }

  private boolean loadFromJar() {
    try {
      LibrarySource source = LibrarySource.inJar(platform);
      if (source != null) {
        return loadThroughCache(source);
      }
      attempts.add("the jar: it has no library for " + platform);
    } catch (IOException error) {
      attempts.add("the jar: " + error);
    }
    return false;
  }

  private boolean loadFromPath() {
    for (String directory : System.getProperty("java.library.path", "").split(File.pathSeparator)) {
      if (!directory.isEmpty() && loadFrom(directory)) {
        return true;
      }
    }
    return false;
  }

  private boolean loadFrom(String directory) {
    File file = new File(directory, Platform.LIBRARY).getAbsoluteFile();
    Outcome outcome = loadFile(file);
    try {
      return outcome == Outcome.TAKEN_BY_ANOTHER_LOADER
          ? loadThroughCache(LibrarySource.of(file))
          : outcome == Outcome.LOADED;
    } catch (IOException error) {
      attempts.add(file + ": " + error);
      return false;
    }
  }

  private boolean loadThroughCache(LibrarySource source) {
    for (LibraryCache cache : LibraryCache.candidates()) {
      try {
        Outcome outcome = Outcome.TAKEN_BY_ANOTHER_LOADER;
        for (int number = 0; outcome == Outcome.TAKEN_BY_ANOTHER_LOADER; number++) {
          outcome = loadFile(cache.fileFor(source, number));
        }
        if (outcome == Outcome.LOADED) {
          return true;
        }
      } catch (IOException | InvalidPathException error) {
        attempts.add("unpacking the library to " + cache.directory() + ": " + error);
      }
    }
    return false;
  }

  private Outcome loadFile(File file) {
    if (!file.isFile()) {
      attempts.add(file + ": no such file");
      return Outcome.FAILED;
    }
    try {
      System.load(file.getPath());
      return Outcome.LOADED;
    } catch (UnsatisfiedLinkError error) {
      if (String.valueOf(error.getMessage())
          .toLowerCase(Locale.ROOT)
          .contains("in another classloader")) {
        return Outcome.TAKEN_BY_ANOTHER_LOADER;
      }
      attempts.add(file + ": " + error.getMessage());
      return Outcome.FAILED;
    }
  }
}
