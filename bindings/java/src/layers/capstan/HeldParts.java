package capstan;

import static capstan.interop.NativeMethods.Capstan_TensorId;
import static capstan.interop.NativeMethods.TFE_DeleteTensorHandle;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.atomic.AtomicInteger;

/** The Java objects that a layer keeps open. Each is closed when its last holder releases it. */
final class HeldParts {
  private final List<LayerPart> parts = new ArrayList<>();
  private final Map<Long, Variable> variablesById = new HashMap<>();

  synchronized void hold(LayerPart part) {
    holdersOf(part).incrementAndGet();
    parts.add(part);
    if (part instanceof Variable variable) {
      variablesById.put(variable.id, variable);
    }
  }

  /** Takes over variables' handles, and gives the objects that stand for them. */
  synchronized List<Variable> adopt(long[] handles) {
    return Arrays.stream(handles).mapToObj(this::objectFor).toList();
  }

  void release() {
    List<LayerPart> released;
    synchronized (this) {
      released = List.copyOf(parts);
      parts.clear();
      variablesById.clear();
    }
    for (LayerPart part : released) {
      if (holdersOf(part).decrementAndGet() > 0) {
        continue;
      }
      if (part instanceof Layer layer) {
        layer.close();
      } else {
        ((Variable) part).close();
      }
    }
  }

  private Variable objectFor(long handle) {
    Variable known = variablesById.get(Capstan_TensorId(handle));
    if (known != null && !known.isClosed()) {
      TFE_DeleteTensorHandle(handle);
      return known;
    }
    if (known != null) {
      parts.removeIf(part -> part == known);
    }
    Variable made = new Variable(handle);
    hold(made);
    return made;
  }

  private static AtomicInteger holdersOf(LayerPart part) {
    return part instanceof Layer layer ? layer.holders : ((Variable) part).holders;
  }
}
