package capstan;

import static capstan.interop.NativeMethods.Capstan_LayerSummary;

import java.util.List;
import java.util.stream.IntStream;

/**
 * The layers of a model, with their outputs and the numbers of their parameters. It prints as a
 * table.
 */
public final class ModelSummary {
  private final String text;

  /** The first is the model's own. */
  private final List<Row> rows;

  /**
   * One layer. Its counts include the layers inside.
   *
   * @param path where it is in the model, such as {@code 1/inner}
   * @param kind its class
   * @param outputs their types, such as {@code float32[?,10]}; empty if they are not known
   * @param trainable the number of its trainable parameters
   * @param frozen the number of the others
   * @param sameAs empty, but for a further use of a shared layer: the path of its first row
   */
  public record Row(
      String path, String kind, String outputs, long trainable, long frozen, String sameAs) {}

  @SuppressWarnings("try")
  ModelSummary(Handle layer, TensorSpec... inputs) {
    FlatSpecs specs = FlatSpecs.of(List.of(inputs));
    long[] items;
    try (TensorScope scope = new TensorScope();
        NativeCall call = new NativeCall()) {
      long list =
          Capstan_LayerSummary(
              call.pointer(layer),
              specs.types(),
              specs.ranks(),
              inputs.length,
              specs.dims(),
              specs.dims().length,
              call.status());
      call.checkUsage();
      items = Results.items(list);
    }
    text = Results.names(items[0]).get(0);
    List<String> texts = Results.names(items[1]);
    long[] counts = Results.longs(items[2]);
    rows = IntStream.range(0, counts.length / 2).mapToObj(i -> rowAt(i, texts, counts)).toList();
  }

  /** The number of trainable parameters. Shared ones count once. */
  public long trainable() {
    return rows.get(0).trainable();
  }

  /** The number of the others: frozen weights, and moving statistics. */
  public long frozen() {
    return rows.get(0).frozen();
  }

  /** Each layer in the model, before its parts. For a loaded model, the groups of its variables. */
  public List<Row> layers() {
    return rows.subList(1, rows.size());
  }

  /** The table. */
  @Override
  public String toString() {
    return text;
  }

  private static Row rowAt(int i, List<String> texts, long[] counts) {
    List<String> own = texts.subList(4 * i, 4 * i + 4);
    return new Row(
        own.get(0), own.get(1), own.get(2), counts[2 * i], counts[2 * i + 1], own.get(3));
  }
}
