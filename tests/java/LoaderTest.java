package capstan.tests;

import static capstan.tests.Checks.assertContains;
import static org.junit.jupiter.api.Assertions.assertEquals;

import capstan.Tensor;
import java.io.File;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.attribute.PosixFilePermissions;
import java.security.MessageDigest;
import java.util.ArrayList;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class LoaderTest {
  private static final String JNI_LIBRARY = System.mapLibraryName("capstan");
  private static final String JAR = ChildJvm.CLASS_PATH.split(File.pathSeparator)[0];

  @TempDir Path directory;

  static final class Probe {
    public static void main(String[] args) {
      System.out.println(Tensor.of(1f, 2f).sum());
    }
  }

  private ChildJvm start(String classPath, String... options) throws IOException {
    List<String> arguments = new ArrayList<>(List.of("-Djava.io.tmpdir=" + directory));
    arguments.addAll(List.of(options));
    arguments.addAll(List.of("-cp", classPath, Probe.class.getName()));
    return new ChildJvm(Map.of("XDG_CACHE_HOME", directory.resolve("cache").toString()), arguments);
  }

  private static void assertWorks(ChildJvm child) throws Exception {
    assertContains(child.finish().successfulOutput(), "float32[] 3");
  }

  /** A class path whose resources hold the libraries, as those of a released jar do. */
  private String bundle() throws Exception {
    String architecture = System.getProperty("os.arch").replace("amd64", "x86_64");
    Path root = directory.resolve("resources");
    Path folder = root.resolve("META-INF/native/capstan/linux-" + architecture);
    Files.createDirectories(folder);
    StringBuilder index = new StringBuilder();
    for (String name : List.of(JNI_LIBRARY)) {
      Path copy = Files.copy(Path.of(ChildJvm.LIBRARIES, name), folder.resolve(name));
      byte[] digest = MessageDigest.getInstance("SHA-256").digest(Files.readAllBytes(copy));
      index.append(HexFormat.of().formatHex(digest)).append("  ").append(name).append('\n');
    }
    Files.writeString(folder.resolve("SHA256SUMS"), index);
    return ChildJvm.CLASS_PATH + File.pathSeparator + root;
  }

  private List<Path> cachedFiles() throws IOException {
    try (Stream<Path> files = Files.walk(directory.resolve("cache"))) {
      return files.filter(Files::isRegularFile).sorted().toList();
    }
  }

  @Test
  void concurrentStartsUnpackOnePrivateCopy() throws Exception {
    String classPath = bundle();
    for (ChildJvm child : List.of(start(classPath), start(classPath), start(classPath))) {
      assertWorks(child);
    }
    List<Path> files = cachedFiles();
    assertEquals(1, files.size(), files::toString);
    var permissions = Files.getPosixFilePermissions(directory.resolve("cache/capstan"));
    assertEquals("rwx------", PosixFilePermissions.toString(permissions));

    var unpackedAt = Files.getLastModifiedTime(files.get(0));
    assertWorks(start(classPath));
    assertEquals(unpackedAt, Files.getLastModifiedTime(files.get(0)));
    Files.write(files.get(0), new byte[10]);
    assertWorks(start(classPath));
  }

  @Test
  void cachesThatOthersCanWriteToAreNotUsed() throws Exception {
    Path open = Files.createDirectories(directory.resolve("cache/capstan"));
    Files.setPosixFilePermissions(open, PosixFilePermissions.fromString("rwxrwxrwx"));
    assertWorks(start(bundle()));
    assertEquals(List.of(), cachedFiles());
  }

  @Test
  void worksOnTheModulePathWithTheLibraryPath() throws Exception {
    String rest = ChildJvm.CLASS_PATH.substring(JAR.length() + 1);
    String libraryPath =
        "-Djava.library.path=" + directory + File.pathSeparator + ChildJvm.LIBRARIES;
    assertWorks(start(rest, libraryPath, "--module-path", JAR, "--add-modules", "capstan"));
  }

  @Test
  void failedLoadsReportEachPathAndTheLoadersError() throws Exception {
    Path alone = Files.createDirectory(directory.resolve("alone"));
    Files.write(alone.resolve(JNI_LIBRARY), new byte[1000]);
    String libraryPath = "-Djava.library.path=" + directory + File.pathSeparator + alone;
    assertContains(
        start(ChildJvm.CLASS_PATH, libraryPath).finish().output(),
        "UnsatisfiedLinkError",
        "the jar: it has no libraries for",
        directory.resolve(JNI_LIBRARY) + ": no such file",
        "invalid ELF header");
  }
}
