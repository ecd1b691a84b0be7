package capstan;

import static capstan.interop.NativeMethods.Capstan_LayerAttachAdapters;
import static capstan.interop.NativeMethods.Capstan_LayerDetachAdapters;
import static capstan.interop.NativeMethods.Capstan_LayerLoadWeights;
import static capstan.interop.NativeMethods.Capstan_LayerSaveWeights;

import capstan.interop.NativeMethods;
import java.nio.file.Path;
import java.util.Collection;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.function.BiFunction;
import java.util.function.ObjLongConsumer;

/**
 * The adapters and weight files of {@link Layer}, which is its only subclass. No method is final,
 * since reflection could not then call it from another package.
 */
abstract class WeightMethods extends Fitting {
  /** Attaches low-rank adapters whose alpha is their rank. */
  public void attachAdapters(Collection<String> patterns, int rank) {
    attachAdapters(patterns, rank, rank);
  }

  /**
   * Freezes each matrix W whose path or name matches a pattern, and makes it act as {@code W +
   * alpha / rank * A * B}. A and B are new trainable variables, at its path with {@code .lora_a}
   * and {@code .lora_b}. B starts at zero. In a pattern, {@code *} stands for any text.
   *
   * @throws IllegalArgumentException if a pattern matches no weight, or a chosen one is no matrix
   *     or has an adapter. Nothing is attached.
   */
  public void attachAdapters(Collection<String> patterns, int rank, double alpha) {
    Objects.requireNonNull(patterns, "patterns");
    use(
        (call, self) -> {
          Capstan_LayerAttachAdapters(self, call.names(patterns), rank, alpha, call.status());
          call.checkUsage();
        });
  }

  /**
   * A new layer of the present adapters' variables, to save, load or freeze them alone. It cannot
   * be called. Closing it leaves the adapters attached.
   */
  public Layer adapters() {
    long list = ask(NativeMethods::Capstan_LayerAdapters);
    return new Layer(status -> list) {};
  }

  /**
   * Adds each adapter to its weight, which stays frozen, and takes it off.
   *
   * @throws IllegalStateException if there is no adapter
   */
  public void mergeAdapters() {
    detachAdapters(true);
  }

  /** The same, but what the adapters learned is dropped. */
  public void removeAdapters() {
    detachAdapters(false);
  }

  /** Writes {@link Layer#namedVariables} to a safetensors file, atomically. */
  public void saveWeights(Path path) {
    saveWeights(path, Map.of(), 0);
  }

  /** The same, with the choices of {@link Safetensors#write(Path, Map, Map, long)}. */
  public void saveWeights(Path path, Map<String, String> metadata, long maxShardBytes) {
    use(
        (call, self) -> {
          long notes = call.names(Safetensors.keysAndValues(metadata));
          Capstan_LayerSaveWeights(
              self, NativeCall.path(path), notes, maxShardBytes, call.status());
          call.check();
        });
  }

  /**
   * Gives each variable the tensor of a {@linkplain Safetensors safetensors file} that is named as
   * its path, or as that with dots for slashes. Floating-point values are widened if need be.
   *
   * @throws InvalidArgumentException if names are missing, extra or misshapen. It lists them all,
   *     and nothing is assigned.
   */
  public void loadWeights(Path path) {
    loadWeights(path, List.of());
  }

  /** The same, leaving out the names on either side that match a pattern of {@code skip}. */
  public void loadWeights(Path path, Collection<String> skip) {
    use(
        (call, self) -> {
          Capstan_LayerLoadWeights(self, NativeCall.path(path), call.names(skip), call.status());
          call.check();
        });
  }

  abstract void use(ObjLongConsumer<NativeCall> action);

  abstract <T> T ask(BiFunction<Long, Long, T> question);

  private void detachAdapters(boolean merge) {
    use(
        (call, self) -> {
          Capstan_LayerDetachAdapters(self, merge, call.status());
          call.checkUsage();
        });
  }
}
