package capstan;

import static capstan.interop.NativeMethods.Capstan_CheckpointAddLayer;
import static capstan.interop.NativeMethods.Capstan_CheckpointAddOptimizer;
import static capstan.interop.NativeMethods.Capstan_CheckpointAddVariable;
import static capstan.interop.NativeMethods.Capstan_CheckpointKeys;
import static capstan.interop.NativeMethods.Capstan_CheckpointRestore;
import static capstan.interop.NativeMethods.Capstan_CheckpointSave;
import static capstan.interop.NativeMethods.Capstan_NewCheckpoint;
import static capstan.interop.NativeMethods.Capstan_ReadCheckpoint;

import capstan.interop.NativeMethods;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Objects;
import java.util.function.ObjLongConsumer;

/**
 * A set of named variables, saved in TensorFlow's checkpoint format. Layers and optimizers are
 * asked for their variables at each save and restore. The checkpoint owns none of them.
 */
public final class Checkpoint {
  /** Each adds itself to a native checkpoint. */
  private final List<ObjLongConsumer<NativeCall>> parts = new ArrayList<>();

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
    Objects.requireNonNull(variable, "variable");
    return addPart(
        name,
        (call, self) ->
            Capstan_CheckpointAddVariable(self, name, call.pointer(variable), call.status()));
  }

  /** Adds a layer's variables, under keys such as {@code name/kernel}. It must be built by then. */
  public Checkpoint add(String name, Layer layer) {
    Objects.requireNonNull(layer, "layer");
    return addPart(
        name,
        (call, self) ->
            Capstan_CheckpointAddLayer(self, name, call.pointer(layer.handle), call.status()));
  }

  /**
   * Adds an optimizer's state for a layer's variables, and the random stream's, so that training
   * resumes exactly.
   */
  public Checkpoint add(String name, Optimizer optimizer, Layer layer) {
    return addOptimizer(name, optimizer, Objects.requireNonNull(layer, "layer"), List.of());
  }

  /** The same for these variables. A restore must list them in the same order. */
  public Checkpoint add(String name, Optimizer optimizer, List<Variable> variables) {
    return addOptimizer(name, optimizer, null, List.copyOf(variables));
  }

  /** Writes {@code PREFIX.index} and its data file. If that fails, an earlier save stays whole. */
  public void save(Path prefix) {
    run((call, self) -> Capstan_CheckpointSave(self, NativeCall.path(prefix), call.status()));
  }

  /**
   * Assigns every variable, or none if a key is missing, a shape differs, a file is corrupt, or a
   * layer lacks a variable that was saved for it.
   */
  public void restore(Path prefix) {
    run((call, self) -> Capstan_CheckpointRestore(self, NativeCall.path(prefix), call.status()));
  }

  private Checkpoint addOptimizer(
      String name, Optimizer optimizer, Layer layer, List<Variable> variables) {
    Objects.requireNonNull(optimizer, "optimizer");
    return addPart(
        name,
        (call, self) ->
            Capstan_CheckpointAddOptimizer(
                self,
                name,
                call.pointer(optimizer.handle),
                layer == null ? 0 : call.pointer(layer.handle),
                call.pointers(variables),
                variables.size(),
                call.status()));
  }

  private Checkpoint addPart(String name, ObjLongConsumer<NativeCall> add) {
    if (name.isEmpty()) {
      throw new IllegalArgumentException("a part of a checkpoint needs a name");
    }
    parts.add(add);
    return this;
  }

  private void run(ObjLongConsumer<NativeCall> transfer) {
    try (NativeCall call = new NativeCall()) {
      long made = call.check(Capstan_NewCheckpoint(call.status()));
      long self =
          call.temporary(Handle.of("Checkpoint", made, NativeMethods::Capstan_DeleteCheckpoint));
      for (ObjLongConsumer<NativeCall> part : parts) {
        part.accept(call, self);
        call.checkUsage();
      }
      transfer.accept(call, self);
      call.check();
    }
  }
}
