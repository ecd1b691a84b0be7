package capstan;

import static capstan.interop.NativeMethods.Capstan_DeleteTensors;

import java.util.ArrayDeque;
import java.util.Arrays;
import java.util.Deque;

/**
 * Owns the tensors that this thread makes while it is open, and frees them together when it closes.
 * That is sooner and cheaper than leaving them to the collector. Scopes nest. A scope never owns a
 * variable, and a tape keeps its own references to what it needs. {@link CapstanContext} carries a
 * scope to other threads.
 */
public final class TensorScope implements AutoCloseable {
  /** Null in a shared scope, which any thread may add to under its lock. */
  private final ThreadState state;

  private final TensorScope outer;
  private Tensor[] tensors = new Tensor[16];
  private int count;
  private volatile boolean closed;

  /** What other threads add to in its place, so that its own thread takes no lock. */
  private volatile TensorScope shared;

  /** Opens a scope inside this thread's present one. */
  public TensorScope() {
    state = ThreadState.current();
    outer = state.scope();
    state.enter(this);
  }

  private TensorScope(TensorScope sharedOuter) {
    state = null;
    outer = sharedOuter;
  }

  /** Whether it has been closed. */
  public boolean isClosed() {
    return closed;
  }

  /** Closes the tensors that it still owns. */
  @Override
  public void close() {
    if (closed) {
      return;
    }
    closed = true;
    closeTensors();
    if (shared != null) {
      shared.closeShared();
    }
  }

  /** The end of the message for a closed tensor of {@code owner}, which may be null. */
  static String hintForClosed(TensorScope owner) {
    if (owner == null || !owner.closed || owner.state == null || owner.state.isCurrent()) {
      return "; keep() lets a tensor outlive its TensorScope";
    }
    return " with a TensorScope of the thread "
        + owner.state.threadName()
        + ", where it was made; a stage such as thenApply runs on whichever thread completes the"
        + " future. keep() the tensor, or make it under CapstanContext.capture()";
  }

  /** The scope that stands for this one on other threads, and closes with it. */
  TensorScope shared() {
    Deque<TensorScope> lacking = new ArrayDeque<>();
    TensorScope found = this;
    for (; found != null && found.state != null && found.shared == null; found = found.outer) {
      lacking.push(found);
    }
    TensorScope made = found == null || found.state == null ? found : found.shared;
    for (TensorScope scope : lacking) {
      made = new TensorScope(made);
      scope.shared = made;
      if (scope.closed) {
        made.closeShared();
      }
    }
    return made;
  }

  private void closeShared() {
    synchronized (this) {
      if (closed) {
        return;
      }
      closed = true;
    }
    closeTensors();
  }

  private void closeTensors() {
    Tensor[] owned = tensors;
    long[] handles = new long[Math.min(count, owned.length)];
    for (int i = 0; i < handles.length; i++) {
      if (owned[i] != null && owned[i].scope == this) {
        handles[i] = owned[i].closeInBatch();
      }
      owned[i] = null;
    }
    if (handles.length > 0) {
      Capstan_DeleteTensors(handles, handles.length);
    }
  }

  TensorScope outer() {
    return outer;
  }

  /** The nearest enclosing scope that the calling thread may add to, or null. */
  TensorScope openOuter() {
    TensorScope found = state == null || state.isCurrent() ? outer : null;
    while (found != null && found.closed) {
      found = found.outer;
    }
    return found;
  }

  void add(Tensor tensor) {
    if (state == null) {
      addShared(tensor);
    } else {
      append(tensor);
    }
  }

  private void addShared(Tensor tensor) {
    for (TensorScope scope = this; scope != null; scope = scope.outer) {
      synchronized (scope) {
        if (!scope.closed) {
          scope.append(tensor);
          return;
        }
      }
    }
    tensor.keep();
  }

  private void append(Tensor tensor) {
    if (count == tensors.length) {
      makeRoom();
    }
    tensor.scope = this;
    tensors[count++] = tensor;
  }

  /** Forgets those that were closed or have left, so a long-lived scope does not grow for ever. */
  private void makeRoom() {
    Tensor[] remaining = new Tensor[count];
    int kept = 0;
    for (Tensor tensor : tensors) {
      if (tensor != null && tensor.scope == this && !tensor.isClosed()) {
        remaining[kept++] = tensor;
      }
    }
    tensors = kept > count / 2 ? Arrays.copyOf(remaining, 2 * count) : remaining;
    count = kept;
  }
}
