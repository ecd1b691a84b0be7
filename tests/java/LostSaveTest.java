package capstan.tests;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import capstan.Checkpoint;
import capstan.ResourceExhaustedException;
import capstan.SavedModel;
import capstan.SummaryWriter;
import capstan.Tensor;
import capstan.TensorScope;
import capstan.Variable;
import java.io.FileInputStream;
import java.io.FileNotFoundException;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.condition.EnabledOnOs;
import org.junit.jupiter.api.condition.OS;
import org.junit.jupiter.api.io.TempDir;

/** A save that returns is on the disk, and one that does not leaves the one before it. */
class LostSaveTest extends ScopedTest {
  @TempDir Path directory;

  /** The arguments are a task and a directory. */
  static final class Child {
    public static void main(String[] args) throws Exception {
      Path directory = Path.of(args[1]);
      try (var scope = new TensorScope()) {
        switch (args[0]) {
          case "rank" -> {
            String rank = System.getenv("OMPI_COMM_WORLD_RANK");
            saveEverything(directory.resolve(rank), Integer.parseInt(rank) + 1);
            saveEverything(directory.resolve("shared"), Integer.parseInt(rank) + 1);
          }
          case "descriptors" -> saveWithFewDescriptors(directory);
          default -> saveUntilHalted(directory);
        }
      }
    }
  }

  /** The versions differ in size, so one's index does not fit another's data. */
  private static void save(Path folder, int version) {
    try (var scope = new TensorScope();
        var weight = new Variable(Tensor.ones(version))) {
      new Checkpoint().add("w", weight).save(folder.resolve("c"));
    }
  }

  private static int versionIn(Path folder) {
    return Checkpoint.read(folder.resolve("c"), "w").toDoubleArray().length;
  }

  private static List<String> namesIn(Path folder) {
    return Arrays.stream(folder.toFile().list()).sorted().toList();
  }

  private static void saveEverything(Path folder, int version) {
    save(folder, version);
    try (var weight = new Variable(Tensor.scalar(1f));
        var model = new SavedModel();
        var writer = new SummaryWriter(folder.resolve("logs"))) {
      model.add("w", weight).save(folder.resolve("model"));
      writer.scalar("loss", 1, 0);
    }
  }

  private static void saveWithFewDescriptors(Path folder) throws Exception {
    save(folder, 1);
    String self = String.valueOf(ProcessHandle.current().pid());
    new ProcessBuilder("prlimit", "--pid", self, "--nofile=256:256").start().waitFor();
    for (int spare = 0; spare < 3; spare++) {
      List<FileInputStream> taken = takeAllDescriptors();
      closeAll(taken.subList(0, spare));
      String outcome = "saved";
      try {
        save(folder, spare + 2);
      } catch (ResourceExhaustedException none) {
        outcome = "failed";
      }
      closeAll(taken);
      System.out.print(outcome + " " + versionIn(folder) + " " + namesIn(folder).size() + ";");
    }
  }

  private static List<FileInputStream> takeAllDescriptors() {
    List<FileInputStream> taken = new ArrayList<>();
    try {
      while (true) {
        taken.add(new FileInputStream("/dev/null"));
      }
    } catch (FileNotFoundException noneLeft) {
      return taken;
    }
  }

  private static void closeAll(List<FileInputStream> files) throws IOException {
    for (FileInputStream file : files) {
      file.close();
    }
  }

  /** Two threads save, and the process ends with no warning to either. */
  private static void saveUntilHalted(Path folder) {
    save(folder, 1);
    for (int version : new int[] {2, 3}) {
      new Thread(
              () -> {
                while (true) {
                  save(folder, version);
                }
              })
          .start();
    }
    int status = 1;
    try {
      int changes = 0;
      for (int last = 1; changes < 4; ) {
        int version = versionIn(folder);
        changes += version == last ? 0 : 1;
        last = version;
      }
      status = 0;
    } finally {
      Runtime.getRuntime().halt(status);
    }
  }

  private ChildJvm start(String task, Map<String, String> environment) throws IOException {
    return new ChildJvm(
        environment,
        List.of(
            "-XX:+IgnoreUnrecognizedVMOptions", // Only Linux has the next.
            "-XX:-UseContainerSupport", // Or the JVM opens files of its own at any time.
            "-Dcapstan.library.path=" + ChildJvm.LIBRARIES,
            "-cp",
            ChildJvm.CLASS_PATH,
            Child.class.getName(),
            task,
            directory.toString()));
  }

  @Test
  void everyRankSavesAndRanksThatSharePathsGetOneCopyAndOneCurve() throws Exception {
    List<ChildJvm> ranks = new ArrayList<>();
    for (String rank : List.of("0", "1")) {
      ranks.add(start("rank", Map.of("OMPI_COMM_WORLD_SIZE", "2", "OMPI_COMM_WORLD_RANK", rank)));
    }
    for (int rank = 0; rank < 2; rank++) {
      ranks.get(rank).finish().successfulOutput();
      Path own = directory.resolve(String.valueOf(rank));
      assertEquals(rank + 1, versionIn(own));
      assertTrue(Files.exists(own.resolve("model/saved_model.pb")));
      assertTrue(namesIn(own.resolve("logs")).get(0).contains("tfevents"));
    }
    assertTrue(List.of(1, 2).contains(versionIn(directory.resolve("shared"))));
    assertEquals(2, namesIn(directory.resolve("shared/logs")).size());
    assertEquals(1, namesIn(directory.resolve("shared/logs/rank_1")).size());
  }

  @Test
  @EnabledOnOs(value = OS.LINUX, disabledReason = "it needs prlimit")
  void savesWithNoFileDescriptorFailCleanlyAndThoseWithOneAreWhole() throws Exception {
    assertEquals(
        "failed 1 2;saved 3 2;saved 4 2;",
        start("descriptors", Map.of()).finish().successfulOutput());
  }

  @Test
  void saversThatSharePathsAndAreKilledLeaveWholeSaves() throws Exception {
    assertEquals("", start("halt", Map.of()).finish().successfulOutput());
    assertTrue(List.of(2, 3).contains(versionIn(directory)));
    save(directory, 4);
    assertEquals(List.of("c.data-00000-of-00001", "c.index"), namesIn(directory));
  }
}
