package capstan;

import java.io.PrintStream;
import java.util.Objects;

/**
 * A listener to fit, evaluate or predict. It is told on rank 0, on the calling thread, at most ten
 * times a second and as each epoch ends. What it throws, the call throws.
 */
@FunctionalInterface
public interface Progress {
  /** A bar on a terminal, and {@link #lines} where the output is redirected. */
  static Progress console() {
    return Printer.ofConsole();
  }

  /** A line for each epoch, and one every ten seconds in between. */
  static Progress lines(PrintStream out) {
    return new Printer(Objects.requireNonNull(out, "out"), 0);
  }

  /** Takes one report. */
  void report(FitProgress progress);
}
