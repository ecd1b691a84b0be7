package capstan;

import static capstan.interop.NativeMethods.Capstan_CheckpointKeys;
import static capstan.interop.NativeMethods.Capstan_ReadCheckpoint;
import static capstan.interop.NativeMethods.Capstan_RestoreCheckpoint;
import static capstan.interop.NativeMethods.Capstan_SaveCheckpoint;

import capstan.interop.NativeMethods;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.function.Function;

/**
 * A set of named variables, saved in TensorFlow's checkpoint format. Layers and optimizers are
 * asked for their variables at each save and restore. The checkpoint owns none of them.
 */
public final class Checkpoint {
  /** Each gives its variables by what their keys add to its name. */
  private final Map<String, Function<NativeCall, Map<String, Variable>>> parts =
      new LinkedHashMap<>();

  private final List<String> layerNames = new ArrayList<>();

  /** An empty set. */
  public Checkpoint() {}

  /** The keys of the checkpoint at a prefix, sorted. */
  public static List<String> keys(Path prefix) {
    return Results.names(
        NativeCall.get(status -> Capstan_CheckpointKeys(NativeCall.path(prefix), status)));
  }

  /** One tensor of the checkpoint at a prefix. */
  public static Tensor read(Path prefix, String key) {
    return Tensor.adopt(
        NativeCall.get(status -> Capstan_ReadCheckpoint(NativeCall.path(prefix), key, status)));
  }

  /** Adds a variable under this key. */
  public Checkpoint add(String name, Variable variable) {
    Map<String, Variable> single = Map.of("", variable);
    return addPart(name, call -> single);
  }

  /** Adds a layer's variables, under keys such as {@code name/kernel}. It must be built by then. */
  public Checkpoint add(String name, Layer layer) {
    Objects.requireNonNull(layer, "layer");
    addPart(name, call -> layer.requireBuilt(name).namedVariables());
    layerNames.add(name);
    return this;
  }

  /** Adds an optimizer's state for a layer's trainable variables, by their paths. */
  public Checkpoint add(String name, Optimizer optimizer, Layer layer) {
    Objects.requireNonNull(optimizer, "optimizer");
    Objects.requireNonNull(layer, "layer");
    return addPart(
        name,
        call -> {
          var trainable = new LinkedHashMap<>(layer.requireBuilt(name).namedVariables());
          trainable.values().removeIf(variable -> !variable.isTrainable());
          return optimizer.state(trainable, call);
        });
  }

  /** Adds an optimizer's state for these variables. A restore must list them in the same order. */
  public Checkpoint add(String name, Optimizer optimizer, List<Variable> variables) {
    Objects.requireNonNull(optimizer, "optimizer");
    Map<String, Variable> numbered = new LinkedHashMap<>();
    List.copyOf(variables).forEach(each -> numbered.put(String.valueOf(numbered.size()), each));
    return addPart(name, call -> optimizer.state(numbered, call));
  }

  /** Writes {@code PREFIX.index} and its data file. If that fails, an earlier save stays whole. */
  public void save(Path prefix) {
    transfer(prefix, List.of(), NativeMethods::Capstan_SaveCheckpoint);
  }

  /**
   * Assigns every variable, or none if a key is missing, a shape differs, a file is corrupt, or a
   * layer lacks a variable that was saved for it.
   */
  public void restore(Path prefix) {
    transfer(prefix, layerNames, NativeMethods::Capstan_RestoreCheckpoint);
  }

  /** Python's keys, with parts such as .ATTRIBUTES, include much that is no variable of a layer. */
  private static void requireAllUsed(Path prefix, List<String> layers, Set<String> used) {
    for (String key : layers.isEmpty() ? List.<String>of() : keys(prefix)) {
      if (!used.contains(key)
          && !key.contains("/.")
          && layers.stream().anyMatch(layer -> key.startsWith(layer + "/"))) {
        throw new InvalidArgumentException(
            "%s has %s, which its layer lacks: it is of another model, or the layer is not built"
                .formatted(prefix, key));
      }
    }
  }

  private interface Transfer {
    void run(String prefix, long keys, long[] variables, int count, long status);
  }

  private void transfer(Path prefix, List<String> wholeLayers, Transfer transfer) {
    try (NativeCall call = new NativeCall()) {
      Map<String, Variable> all = new LinkedHashMap<>();
      for (var part : parts.entrySet()) {
        for (var item : part.getValue().apply(call).entrySet()) {
          String key = part.getKey() + (item.getKey().isEmpty() ? "" : "/" + item.getKey());
          if (all.putIfAbsent(key, item.getValue()) != null) {
            throw new IllegalStateException("two variables of the checkpoint have the key " + key);
          }
        }
      }
      requireAllUsed(prefix, wholeLayers, all.keySet());
      long[] variables = call.pointers(List.copyOf(all.values()));
      transfer.run(
          NativeCall.path(prefix), call.names(all.keySet()), variables, all.size(), call.status());
      call.check();
    }
  }

  private Checkpoint addPart(String name, Function<NativeCall, Map<String, Variable>> variables) {
    if (name.isEmpty() || parts.putIfAbsent(name, variables) != null) {
      throw new IllegalArgumentException(
          "a checkpoint's part needs a name of its own, not '" + name + "'");
    }
    return this;
  }
}
