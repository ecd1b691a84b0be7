package capstan;

import static capstan.interop.NativeMethods.Capstan_FrameIsRecording;
import static capstan.interop.NativeMethods.Capstan_FrameIsTracing;

import java.lang.ref.WeakReference;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.WeakHashMap;
import java.util.function.BiFunction;

/**
 * Keeps alive the backward functions that a tape or function has recorded. The library holds them
 * weakly, so the collector sees the whole cycle if one refers to the keeper's owner.
 */
final class BackwardKeeper {
  /** Those of the functions that were added to models. */
  private static final Set<BackwardKeeper> IN_MODELS =
      Collections.newSetFromMap(new WeakHashMap<>());

  /** An entry goes once the library has let go of its key. Null until there is one. */
  private volatile Map<Backward<?>, Object> kept;

  /** What the library holds of a backward function. */
  static final class Backward<F extends BiFunction<?, ?, ?>> {
    private final WeakReference<F> function;

    /** The function itself, once something has recorded it that has no keeper. */
    private volatile Object pin;

    /** Hands the function to whatever records this thread's ops. */
    Backward(F function) {
      this.function = new WeakReference<>(function);
      if (mayBeRecorded()) {
        giveToRecorders(Map.of(this, function));
      }
    }

    F function() {
      F found = function.get();
      if (found == null) {
        throw new IllegalStateException("the owner of a custom gradient has been collected");
      }
      return found;
    }
  }

  /** After a call of its function: whatever recorded that call needs the same ones. */
  void shareWithRecorders() {
    if (kept != null && mayBeRecorded()) {
      giveToRecorders(copy());
    }
  }

  /** For a function that is being added to a model. */
  void offerToModels() {
    synchronized (IN_MODELS) {
      IN_MODELS.add(this);
    }
  }

  /** For a model's function. It cannot tell which of the few on offer it runs, so it keeps all. */
  static BackwardKeeper forModelFunction() {
    BackwardKeeper keeper = new BackwardKeeper();
    synchronized (IN_MODELS) {
      IN_MODELS.stream().filter(each -> each.kept != null).forEach(each -> keeper.add(each.copy()));
    }
    return keeper;
  }

  private static boolean mayBeRecorded() {
    long frame = ThreadState.current().frame();
    return frame != 0 && (Capstan_FrameIsTracing(frame) || Capstan_FrameIsRecording(frame));
  }

  private static void giveToRecorders(Map<Backward<?>, Object> functions) {
    ThreadState state = ThreadState.current();
    List<ThreadState.Frame> chain = state.chain();
    boolean tracing = Capstan_FrameIsTracing(state.frame());
    boolean owned = false;
    for (ThreadState.Frame frame : chain) {
      BackwardKeeper keeper = frame.keeper();
      if (keeper != null) {
        keeper.add(functions);
        owned |= tracing == (frame.kind() == ThreadState.Kind.CALLBACK);
      }
    }
    if (!owned) {
      functions.forEach((backward, function) -> backward.pin = function);
    }
  }

  private synchronized Map<Backward<?>, Object> copy() {
    return new HashMap<>(kept);
  }

  private synchronized void add(Map<Backward<?>, Object> functions) {
    if (kept == null) {
      kept = new WeakHashMap<>();
    }
    kept.putAll(functions);
  }
}
