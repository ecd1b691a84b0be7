package capstan;

import static capstan.interop.NativeMethods.Capstan_WriteHistogram;
import static capstan.interop.NativeMethods.Capstan_WriteScalar;
import static capstan.interop.NativeMethods.Capstan_WriteText;

import capstan.interop.NativeMethods;

/**
 * Writes to this thread's default writer, and does nothing if there is none. A traced function
 * looks the writer and its step up each time it runs.
 *
 * @see SummaryWriter#asDefault
 */
public final class Summary {
  static final int DEFAULT_BUCKETS = 30;

  private Summary() {}

  /** Writes a number at the writer's step. */
  public static void scalar(String tag, Operand value) {
    scalar(tag, value, null, null);
  }

  /** Writes a number. The step and the description, in Markdown, may be null. */
  public static void scalar(String tag, Operand value, Operand step, String description) {
    write(NativeMethods::Capstan_WriteScalar, null, tag, value, step, description);
  }

  /** Writes a histogram of the elements at the writer's step. */
  public static void histogram(String tag, Operand values) {
    histogram(tag, values, null, DEFAULT_BUCKETS, null);
  }

  /** Writes a histogram of the finite elements. The step and the description may be null. */
  public static void histogram(
      String tag, Operand values, Operand step, int buckets, String description) {
    write(histogramOf(buckets), null, tag, values, step, description);
  }

  /** Writes Markdown at the writer's step. */
  public static void text(String tag, String text) {
    try (Tensor value = Tensor.scalar(text)) {
      text(tag, value, null, null);
    }
  }

  /** Writes a string, or a table of rank 1 or 2. The step and the description may be null. */
  public static void text(String tag, Operand text, Operand step, String description) {
    write(NativeMethods::Capstan_WriteText, null, tag, text, step, description);
  }

  interface Kind {
    void write(
        long frame, long writer, String tag, long value, long step, String about, long status);
  }

  static Kind histogramOf(int buckets) {
    return (frame, writer, tag, value, step, about, status) ->
        Capstan_WriteHistogram(frame, writer, tag, value, step, buckets, about, status);
  }

  static void write(
      Kind kind, SummaryWriter writer, String tag, Operand value, Operand step, String about) {
    try (NativeCall call = new NativeCall()) {
      kind.write(
          call.frame(),
          writer == null ? 0 : call.pointer(writer.handle),
          tag,
          call.pointer(value),
          call.optionalPointer(step),
          about,
          call.status());
      call.check();
    }
  }
}
