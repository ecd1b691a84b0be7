package capstan;

import java.io.Console;
import java.io.PrintStream;

/** Prints the text that the library composes. A log has no columns. */
record Printer(PrintStream out, int columns) implements Progress {
  /** Java cannot ask a terminal for its width. */
  private static final int USUAL_COLUMNS = 80;

  static Printer ofConsole() {
    return new Printer(System.out, isTerminal(System.console()) ? USUAL_COLUMNS : 0);
  }

  /** From Java 22 on there may be a console without a terminal, and a method that tells. */
  private static boolean isTerminal(Console console) {
    try {
      return console != null && (Boolean) Console.class.getMethod("isTerminal").invoke(console);
    } catch (ReflectiveOperationException before22) {
      return true;
    }
  }

  void write(String text) {
    out.print(text.replace("\n", System.lineSeparator()));
    out.flush();
  }

  /** For a listener of the user's that passes its reports on. */
  @Override
  public void report(FitProgress progress) {
    if (progress.stage().compareTo(FitStage.EPOCH_END) >= 0) {
      write(progress + "\n");
    }
  }
}
