package capstan;

import static capstan.interop.NativeMethods.Capstan_DeleteLayer;
import static capstan.interop.NativeMethods.Capstan_LayerCall;
import static capstan.interop.NativeMethods.Capstan_LayerCallAll;
import static capstan.interop.NativeMethods.Capstan_LayerIsBuilt;
import static capstan.interop.NativeMethods.Capstan_LayerVariables;

import capstan.interop.NativeMethods;
import java.util.Arrays;
import java.util.List;
import java.util.function.BiConsumer;
import java.util.function.LongFunction;

/** A layer that the library implements. */
abstract class NativeLayer extends Layer {
  private final Handle handle;
  private volatile boolean hasVariables;

  NativeLayer(LongFunction<Long> create) {
    handle = Handle.of("Layer", NativeCall.get(create), NativeMethods::Capstan_DeleteLayer);
  }

  @Override
  protected final Tensor forward(Tensor input, boolean training) {
    try (NativeCall call = new NativeCall()) {
      return call.tensor(
          Capstan_LayerCall(call.frame(), call.pointer(handle), call.pointer(input), training));
    }
  }

  @Override
  public boolean isBuilt() {
    return handle.query(NativeMethods::Capstan_LayerIsBuilt);
  }

  @Override
  public synchronized void close() {
    handle.close();
    super.close();
  }

  /** An optional input may be null. */
  final List<Tensor> forwardAll(boolean training, Operand... inputs) {
    try (NativeCall call = new NativeCall()) {
      long[] values = call.optionalValues(Arrays.asList(inputs));
      return call.tensors(
          Capstan_LayerCallAll(
              call.frame(), call.pointer(handle), values, values.length, training, call.status()));
    }
  }

  @Override
  final void forEachVariable(String prefix, BiConsumer<Variable, String> action) {
    if (!hasVariables) {
      fetchVariables();
    }
    super.forEachVariable(prefix, action);
  }

  private synchronized void fetchVariables() {
    if (!hasVariables && isBuilt()) {
      Results.variables(NativeCall.get(handle, NativeMethods::Capstan_LayerVariables))
          .forEach(variable -> add(variable.name(), variable));
      hasVariables = true;
    }
  }
}
