import java.util.Locale;

/** A line that is redrawn in place on a terminal, and prints nothing elsewhere. */
final class ProgressBar implements AutoCloseable {
  private static final int WIDTH = 30;
  private static final long NANOS_BETWEEN_DRAWS = 100_000_000;
  // Spaces, since not every console of Windows knows the escape code that clears a line.
  private static final String CLEAR_LINE = "\r" + " ".repeat(79) + "\r";

  private final boolean visible = System.console() != null;
  private final String label;
  private final int total;
  private int done;
  private long lastDraw = System.nanoTime() - NANOS_BETWEEN_DRAWS;

  ProgressBar(String label, int total) {
    this.label = label;
    this.total = total;
  }

  void advance(double loss) {
    done++;
    long now = System.nanoTime();
    if (visible && now - lastDraw >= NANOS_BETWEEN_DRAWS) {
      lastDraw = now;
      int filled = WIDTH * done / total;
      String bar = "#".repeat(filled) + "-".repeat(WIDTH - filled);
      System.out.printf(
          Locale.ROOT, "%s%s [%s] %d/%d loss %.4f", CLEAR_LINE, label, bar, done, total, loss);
      System.out.flush();
    }
  }

  @Override
  public void close() {
    if (visible) {
      System.out.print(CLEAR_LINE);
    }
  }
}
