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
import org.junit.jupiter.api.condition.DisabledOnOs;
import org.junit.jupiter.api.condition.OS;
import org.junit.jupiter.api.io.TempDir;

class LoaderTest {
  private static final String LIBRARY =
      "libcapstan" + (OS.WINDOWS.isCurrentOs() ? ".dll" : OS.MAC.isCurrentOs() ? ".dylib" : ".so");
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

  /** A class path whose resources hold the library, as those of a released jar do. */
  private String bundle() throws Exception {
    String failure = start(ChildJvm.CLASS_PATH, "-Djava.library.path=").finish().output();
    String platform = failure.split("the jar: it has no library for ")[1].split("\\s")[0];
    Path root = directory.resolve("resources");
    Path folder = Files.createDirectories(root.resolve("META-INF/native/capstan/" + platform));
    byte[] library = Files.readAllBytes(Path.of(ChildJvm.LIBRARIES, LIBRARY));
    Files.write(folder.resolve(LIBRARY), library);
    String digest = HexFormat.of().formatHex(MessageDigest.getInstance("SHA-256").digest(library));
    Files.writeString(folder.resolve("index"), digest + " " + library.length);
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
    if (!OS.WINDOWS.isCurrentOs()) {
      var permissions = Files.getPosixFilePermissions(directory.resolve("cache/capstan"));
      assertEquals("rwx------", PosixFilePermissions.toString(permissions));
    }

    var unpackedAt = Files.getLastModifiedTime(files.get(0));
    assertWorks(start(classPath));
    assertEquals(unpackedAt, Files.getLastModifiedTime(files.get(0)));
    Files.write(files.get(0), new byte[10]);
    assertWorks(start(classPath));
  }

  @Test
  @DisabledOnOs(value = OS.WINDOWS, disabledReason = "it needs POSIX permissions")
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
    Files.write(alone.resolve(LIBRARY), new byte[1000]);
    String libraryPath = "-Djava.library.path=" + directory + File.pathSeparator + alone;
    assertContains(
        start(ChildJvm.CLASS_PATH, libraryPath).finish().output(),
        "UnsatisfiedLinkError",
        "the jar: it has no library for",
        directory.resolve(LIBRARY) + ": no such file",
        alone.resolve(LIBRARY) + ": " + alone.toRealPath().resolve(LIBRARY) + ": ");
  }

  @Test
  void otherMachinesAreToldWhichOnesThereAreLibrariesFor() throws Exception {
    assertContains(
        start(ChildJvm.CLASS_PATH, "-Dos.arch=s390x", "-Djava.library.path=").finish().output(),
        "-s390x, only for linux-x64, linux-musl-x64, linux-arm64, win-x64, osx-arm64");
  }
}
