package capstan;

import static capstan.interop.NativeMethods.Capstan_DeleteTensors;

import java.util.Arrays;

/**
 * Owns the tensors that this thread makes while it is open, and frees them together when it closes.
 * That is sooner and cheaper than leaving them to the collector. Scopes nest. A scope never owns a
 * variable, and a tape keeps its own references to what it needs.
 */
public final class TensorScope implements AutoCloseable {
  private final ThreadState state = ThreadState.current();
  private final TensorScope outer = state.scope();
  private Tensor[] tensors = new Tensor[16];
  private int count;
  private volatile boolean closed;

  /** Opens a scope inside this thread's present one. */
  public TensorScope() {
    state.enter(this);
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
    TensorScope found = state.isCurrent() ? outer : null;
    while (found != null && found.closed) {
      found = found.outer;
    }
    return found;
  }

  void add(Tensor tensor) {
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
