package capstan;

import java.lang.StackWalker.StackFrame;
import java.util.Arrays;

/** What only Java's stack can tell of where an op or an error comes from. */
final class ErrorPlace {
  private static final String LAYER_LEAD = "\n  in layer ";
  private static final String LINE_LEAD = "\n  traced at ";
  private static final String PACKAGE = ErrorPlace.class.getPackageName();
  private static final StackWalker WALKER =
      StackWalker.getInstance(StackWalker.Option.RETAIN_CLASS_REFERENCE);

  private ErrorPlace() {}

  /** The innermost line outside this library and the JDK, or null. */
  static String usersLine() {
    return WALKER
        .walk(frames -> frames.filter(ErrorPlace::isUsers).findFirst())
        .map(ErrorPlace::describe)
        .orElse(null);
  }

  /** The library's message for a call that has just failed, with the line if that was traced. */
  static String complete(String message) {
    boolean lacksLine = ThreadState.current().isTraced() && !message.contains(LINE_LEAD);
    String line = lacksLine ? usersLine() : null;
    return line == null ? message : message + LINE_LEAD + line;
  }

  /** Gives what a callback threw the layer that {@code message} names, if it has none. */
  static void addLayer(Throwable thrown, String message) {
    int start = message.indexOf(LAYER_LEAD);
    if (start < 0 || String.valueOf(thrown.getMessage()).contains(LAYER_LEAD)) {
      return;
    }
    String layer = message.substring(start + LAYER_LEAD.length()).split("\n", 2)[0];
    if (thrown instanceof CapstanException ours) {
      ours.endWith(LAYER_LEAD + layer);
    } else if (Arrays.stream(thrown.getSuppressed()).noneMatch(InLayer.class::isInstance)) {
      thrown.addSuppressed(new InLayer(layer));
    }
  }

  private static boolean isUsers(StackFrame frame) {
    String name = frame.getDeclaringClass().getPackageName();
    return !name.equals(PACKAGE)
        && !name.equals(capstan.interop.Callbacks.class.getPackageName())
        && !name.startsWith("java.")
        && !name.startsWith("jdk.");
  }

  private static String describe(StackFrame frame) {
    return frame.getFileName() == null || frame.getLineNumber() < 0
        ? frame.getClassName() + "." + frame.getMethodName()
        : frame.getFileName() + ":" + frame.getLineNumber();
  }

  /** A line in the stack trace of an exception whose message is not ours to change. */
  private static final class InLayer extends Throwable {
    private static final long serialVersionUID = 1L;

    InLayer(String layer) {
      super("in layer " + layer, null, false, false);
    }

    @Override
    public String toString() {
      return getMessage();
    }
  }
}
