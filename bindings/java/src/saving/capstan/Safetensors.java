package capstan;

import static capstan.interop.NativeMethods.Capstan_ReadSafetensors;
import static capstan.interop.NativeMethods.Capstan_WriteSafetensors;

import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collection;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;

/**
 * Named tensors in safetensors files. {@link Layer#loadWeights} reads them into a model.
 *
 * <p>A path to read is a file, an index of shards, the file that those stand for, or a directory
 * with {@code model.safetensors} in either form.
 */
public final class Safetensors {
  private Safetensors() {}

  /** Every tensor, in the order of the names. */
  public static Map<String, Tensor> read(Path path) {
    Contents contents = Contents.of(path, null);
    return contents.tensorsNamed(contents.names());
  }

  /** The tensors that have these names. */
  public static Map<String, Tensor> read(Path path, Collection<String> names) {
    List<String> wanted = names.stream().distinct().toList();
    return Contents.of(path, wanted).tensorsNamed(wanted);
  }

  /** The names of the tensors, sorted. */
  public static List<String> names(Path path) {
    return Contents.of(path, List.of()).names();
  }

  /** The notes that were saved with the tensors. */
  public static Map<String, String> metadata(Path path) {
    List<String> texts = Contents.of(path, List.of()).metadata();
    Map<String, String> metadata = new LinkedHashMap<>();
    for (int i = 0; i < texts.size(); i += 2) {
      metadata.put(texts.get(i), texts.get(i + 1));
    }
    return Collections.unmodifiableMap(metadata);
  }

  /** Replaces the file or shards at a path. If that fails, an earlier save stays whole. */
  public static void write(Path path, Map<String, ? extends Operand> tensors) {
    write(path, tensors, Map.of(), 0);
  }

  /**
   * The same, with notes. Unless {@code maxShardBytes} is 0, more bytes than that go to shards,
   * which {@code PATH.index.json} lists.
   */
  public static void write(
      Path path,
      Map<String, ? extends Operand> tensors,
      Map<String, String> metadata,
      long maxShardBytes) {
    try (NativeCall call = new NativeCall()) {
      long[] values = call.values(new ArrayList<>(tensors.values()));
      Capstan_WriteSafetensors(
          NativeCall.path(path),
          call.names(tensors.keySet()),
          values,
          values.length,
          call.names(keysAndValues(metadata)),
          maxShardBytes,
          call.status());
      call.check();
    }
  }

  static List<String> keysAndValues(Map<String, String> metadata) {
    return metadata.entrySet().stream()
        .flatMap(note -> Stream.of(note.getKey(), note.getValue()))
        .toList();
  }

  private record Contents(List<String> names, List<String> metadata, List<Tensor> tensors) {
    static Contents of(Path path, List<String> wanted) {
      try (NativeCall call = new NativeCall()) {
        long list =
            Capstan_ReadSafetensors(NativeCall.path(path), call.names(wanted), call.status());
        long[] items = Results.items(call.check(list));
        return new Contents(
            Results.names(items[0]),
            Results.names(items[1]),
            Results.tensors(Arrays.copyOfRange(items, 2, items.length)));
      }
    }

    Map<String, Tensor> tensorsNamed(List<String> keys) {
      Map<String, Tensor> named = new LinkedHashMap<>();
      for (int i = 0; i < keys.size(); i++) {
        named.put(keys.get(i), tensors.get(i));
      }
      return Collections.unmodifiableMap(named);
    }
  }
}
