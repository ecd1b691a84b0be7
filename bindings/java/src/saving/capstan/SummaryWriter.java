package capstan;

import static capstan.interop.NativeMethods.Capstan_DeleteSummaryWriter;
import static capstan.interop.NativeMethods.Capstan_FrameWithSummaryWriter;
import static capstan.interop.NativeMethods.Capstan_NewSummaryWriter;
import static capstan.interop.NativeMethods.Capstan_SummaryWriterClose;
import static capstan.interop.NativeMethods.Capstan_SummaryWriterFlush;
import static capstan.interop.NativeMethods.Capstan_SummaryWriterPath;
import static capstan.interop.NativeMethods.Capstan_SummaryWriterSetStep;
import static capstan.interop.NativeMethods.Capstan_WriteScalar;
import static capstan.interop.NativeMethods.Capstan_WriteText;

import capstan.interop.NativeMethods;
import java.nio.file.Path;

/**
 * An event file for TensorBoard. Summaries work eagerly and inside a trace, and no gradient passes
 * through them. Those without a step use the writer's. Threads may share it.
 */
public final class SummaryWriter implements AutoCloseable {
  final Handle handle;

  /** Starts a new file in a directory, which is created if need be. */
  public SummaryWriter(Path directory) {
    long writer =
        NativeCall.get(status -> Capstan_NewSummaryWriter(NativeCall.path(directory), status));
    handle = Handle.of("SummaryWriter", writer, NativeMethods::Capstan_DeleteSummaryWriter);
  }

  /** The file that it writes. */
  public Path path() {
    return Path.of(Results.text(NativeCall.get(handle, NativeMethods::Capstan_SummaryWriterPath)));
  }

  /** Sets the step of the summaries that give none. */
  public void setStep(long step) {
    try (Tensor value = Elements.eagerScalar(step)) {
      setStep(value);
    }
  }

  /** Sets it to an integer scalar, or to a variable that is read at each write. Null unsets it. */
  public void setStep(Operand step) {
    try (NativeCall call = new NativeCall()) {
      Capstan_SummaryWriterSetStep(call.pointer(handle), call.optionalPointer(step), call.status());
      call.check();
    }
  }

  /** Makes it the writer that {@link Summary} uses on this thread, for the length of the region. */
  public Region asDefault() {
    return ThreadState.current()
        .push(frame -> handle.query(writer -> Capstan_FrameWithSummaryWriter(frame, writer)));
  }

  /** Writes a number at the writer's step. */
  public void scalar(String tag, Operand value) {
    scalar(tag, value, null, null);
  }

  /** Writes a number. */
  public void scalar(String tag, double value, long step) {
    try (Tensor number = Tensor.scalar(value)) {
      scalar(tag, number, step);
    }
  }

  /** Writes a number. */
  public void scalar(String tag, Operand value, long step) {
    try (Tensor at = Tensor.scalar(step)) {
      scalar(tag, value, at, null);
    }
  }

  /** Writes a number. The step and the description, in Markdown, may be null. */
  public void scalar(String tag, Operand value, Operand step, String description) {
    Summary.write(NativeMethods::Capstan_WriteScalar, this, tag, value, step, description);
  }

  /** Writes a histogram of the elements at the writer's step. */
  public void histogram(String tag, Operand values) {
    histogram(tag, values, null, Summary.DEFAULT_BUCKETS, null);
  }

  /** Writes a histogram of the elements. */
  public void histogram(String tag, Operand values, long step) {
    try (Tensor at = Tensor.scalar(step)) {
      histogram(tag, values, at, Summary.DEFAULT_BUCKETS, null);
    }
  }

  /** Writes a histogram of the finite elements. The step and the description may be null. */
  public void histogram(String tag, Operand values, Operand step, int buckets, String description) {
    Summary.write(Summary.histogramOf(buckets), this, tag, values, step, description);
  }

  /** Writes Markdown at the writer's step. */
  public void text(String tag, String text) {
    try (Tensor value = Tensor.scalar(text)) {
      text(tag, value, null, null);
    }
  }

  /** Writes Markdown. */
  public void text(String tag, String text, long step) {
    try (Tensor value = Tensor.scalar(text);
        Tensor at = Tensor.scalar(step)) {
      text(tag, value, at, null);
    }
  }

  /** Writes a string, or a table of rank 1 or 2. The step and the description may be null. */
  public void text(String tag, Operand text, Operand step, String description) {
    Summary.write(NativeMethods::Capstan_WriteText, this, tag, text, step, description);
  }

  /** Waits for the disk. Readers see each summary even without this. */
  public void flush() {
    NativeCall.run(handle, NativeMethods::Capstan_SummaryWriterFlush);
  }

  /** Closes the file. Writing afterwards is an error, also from a traced function. */
  @Override
  public void close() {
    try (handle) {
      NativeCall.run(handle, NativeMethods::Capstan_SummaryWriterClose);
    } catch (IllegalStateException closedAlready) {
      // As for any AutoCloseable, closing again does nothing.
    }
  }
}
