package capstan.tests;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.concurrent.TimeUnit;

/** A Java program in a process of its own. */
final class ChildJvm {
  static final String LIBRARIES = System.getProperty("capstan.library.path");
  static final String CLASS_PATH = System.getProperty("java.class.path");

  private final Process process;
  private final Path log;

  /** What it printed on both streams, and its exit status. */
  record Outcome(int status, String output) {
    String successfulOutput() {
      assertEquals(0, status, output);
      return output;
    }
  }

  ChildJvm(Map<String, String> environment, List<String> arguments) throws IOException {
    List<String> command = new ArrayList<>();
    command.add(Path.of(System.getProperty("java.home"), "bin", "java").toString());
    command.addAll(List.of("-Xcheck:jni", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"));
    command.addAll(arguments);
    log = Files.createTempFile("capstan-child", ".log");
    ProcessBuilder builder = new ProcessBuilder(command).redirectErrorStream(true);
    builder.environment().putAll(environment);
    process = builder.redirectOutput(log.toFile()).start();
  }

  /** Runs a class of the tests or the samples on the libraries under test. */
  static Outcome run(String mainClass, Object... arguments) throws Exception {
    List<String> all = new ArrayList<>();
    all.addAll(List.of("-Dcapstan.library.path=" + LIBRARIES, "-cp", CLASS_PATH, mainClass));
    Arrays.stream(arguments).map(Object::toString).forEach(all::add);
    return new ChildJvm(Map.of(), all).finish();
  }

  Outcome finish() throws IOException, InterruptedException {
    try {
      assertTrue(process.waitFor(5, TimeUnit.MINUTES), "the child process hangs");
      String output = new String(Files.readAllBytes(log), UTF_8).replace("\r\n", "\n");
      assertFalse(output.matches("(?s).*(in native method|Warning: Calling).*"), output);
      return new Outcome(process.exitValue(), output);
    } finally {
      process.destroyForcibly();
      // Windows may keep it for a moment after the child has ended.
      log.toFile().deleteOnExit();
    }
  }
}
