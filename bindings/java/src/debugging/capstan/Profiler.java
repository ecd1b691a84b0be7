package capstan;

import static capstan.interop.NativeMethods.Capstan_FrameWithProfile;
import static capstan.interop.NativeMethods.Capstan_NewProfile;
import static capstan.interop.NativeMethods.Capstan_ProfileRows;
import static capstan.interop.NativeMethods.Capstan_ProfileTables;

import capstan.interop.NativeMethods;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.stream.IntStream;

/**
 * Measures the time and memory of this thread's ops, from its creation until it is closed. Its
 * results can be read at any time, afterwards too.
 */
public final class Profiler implements AutoCloseable {
  private static final int USUAL_ROWS = 20;
  private static final int COLUMNS = 5;

  private final Handle profile =
      Handle.of("Profiler", Capstan_NewProfile(), NativeMethods::Capstan_DeleteProfile);
  private final Region region;

  /**
   * What was measured of one kind of op, or of one layer.
   *
   * @param name the op's type, or the layer's path and kind
   * @param calls how many ops ran
   * @param time how long they took
   * @param backwardTime the part of that which went to gradients
   * @param allocatedBytes the memory that was allocated for their results, in all
   * @param peakBytes the most memory that the library had in use after one of them
   */
  public record Row(
      String name,
      long calls,
      Duration time,
      Duration backwardTime,
      long allocatedBytes,
      long peakBytes) {}

  /**
   * Starts measuring.
   *
   * @throws IllegalStateException if a function is being traced
   */
  public Profiler() {
    region =
        ThreadState.current()
            .pushOutsideTraces(
                "Profiler", frame -> profile.query(own -> Capstan_FrameWithProfile(frame, own)));
  }

  /** A row for each kind of op, the slowest first. Fused ops are one, as {@code MatMul+BiasAdd}. */
  public List<Row> byOp() {
    return rows(false);
  }

  /** A row for each layer, the slowest first. It leaves out the ops of the layers inside. */
  public List<Row> byLayer() {
    return rows(true);
  }

  /** Writes the first 200,000 ops as a JSON file that Perfetto and chrome://tracing open. */
  public void saveChromeTrace(Path path) {
    String json = Results.text(NativeCall.get(profile, NativeMethods::Capstan_ProfileChromeTrace));
    try {
      Files.writeString(path, json);
    } catch (IOException error) {
      throw new UncheckedIOException(error);
    }
  }

  /** The tables by op and by layer, with the 20 slowest rows of each. */
  @Override
  public String toString() {
    return toString(USUAL_ROWS);
  }

  /** The tables by op and by layer. The rows after the first {@code rows} are summed. */
  public String toString(int rows) {
    try (NativeCall call = new NativeCall()) {
      long text = Capstan_ProfileTables(call.pointer(profile), rows, call.status());
      call.checkUsage();
      return Results.text(text);
    }
  }

  /** Stops measuring. */
  @Override
  public void close() {
    region.close();
  }

  private List<Row> rows(boolean byLayer) {
    long[] items =
        Results.items(
            NativeCall.get(profile, (own, status) -> Capstan_ProfileRows(own, byLayer, status)));
    List<String> names = Results.names(items[0]);
    long[] counts = Results.longs(items[1]);
    return IntStream.range(0, names.size())
        .mapToObj(i -> rowAt(names.get(i), counts, i * COLUMNS))
        .toList();
  }

  private static Row rowAt(String name, long[] counts, int at) {
    Duration time = Duration.ofNanos(counts[at + 1]);
    Duration backwardTime = Duration.ofNanos(counts[at + 2]);
    return new Row(name, counts[at], time, backwardTime, counts[at + 3], counts[at + 4]);
  }
}
