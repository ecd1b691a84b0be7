package capstan.tests;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.junit.jupiter.api.Assertions.assertEquals;

import capstan.CapstanRuntime;
import java.io.ByteArrayOutputStream;
import java.io.PrintStream;
import org.junit.jupiter.api.function.Executable;

/** The base of the tests that tests/docs/extract.py makes from the docs' examples. */
abstract class DocExampleRunner extends ScopedTest {
  /** Runs an example, and compares all that it prints. */
  static void prints(String expected, Executable example) throws Throwable {
    PrintStream console = System.out;
    ByteArrayOutputStream printed = new ByteArrayOutputStream();
    System.setOut(new PrintStream(printed, true, UTF_8));
    try {
      example.execute();
    } finally {
      System.setOut(console);
      CapstanRuntime.setThreadCount(0);
      CapstanRuntime.setLogCallback(null);
    }
    assertEquals(expected, printed.toString(UTF_8).replace("\r\n", "\n").strip());
  }
}
