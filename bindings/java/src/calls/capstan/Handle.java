package capstan;

import static capstan.interop.NativeMethods.TFE_DeleteTensorHandle;

import java.lang.invoke.MethodHandles;
import java.lang.invoke.VarHandle;
import java.lang.ref.Cleaner;
import java.lang.ref.Reference;
import java.util.function.LongConsumer;
import java.util.function.LongFunction;

/**
 * Owns a native pointer. Each use pins it, and a close that meets a pin leaves the freeing to the
 * last unpin, so neither another thread nor a callback can free what a call is using.
 */
class Handle implements AutoCloseable {
  private static final int CLOSED = Integer.MIN_VALUE;
  private static final VarHandle STATE;

  static {
    try {
      STATE = MethodHandles.lookup().findVarHandle(Handle.class, "state", int.class);
    } catch (ReflectiveOperationException error) {
      throw new ExceptionInInitializerError(error);
    }
  }

  private final long pointer;

  /** The number of pins, and the bit CLOSED. */
  private volatile int state;

  /** Null only for a tensor that a scope owns, since registering costs more than a small op. */
  private Cleaner.Cleanable cleanable;

  Handle(long pointer) {
    this.pointer = pointer;
  }

  /** Takes over {@code pointer}. {@code kind} names the public class in errors. */
  static Handle of(String kind, long pointer, LongConsumer delete) {
    if (pointer == 0) {
      throw new ResourceExhaustedException("no native memory for a " + kind);
    }
    Handle handle =
        new Handle(pointer) {
          @Override
          String kind() {
            return kind;
          }
        };
    handle.freeWhenUnreachable(delete);
    return handle;
  }

  String kind() {
    return getClass().getSimpleName();
  }

  /** The caller must hold a pin, or the only reference. */
  final void freeWhenUnreachable(LongConsumer delete) {
    if (cleanable == null) {
      long owned = pointer;
      cleanable = Reclaimer.register(this, () -> delete.accept(owned));
    }
  }

  final long pin() {
    int seen = 0;
    while (!STATE.weakCompareAndSet(this, seen, seen + 1)) {
      seen = state;
      if (seen < 0) {
        throw closed();
      }
    }
    return pointer;
  }

  final void unpin() {
    if ((int) STATE.getAndAdd(this, -1) == CLOSED + 1) {
      free();
    }
    Reference.reachabilityFence(this);
  }

  /** Applies a function that cannot fail to the pointer. */
  final <T> T query(LongFunction<T> function) {
    long pinned = pin();
    try {
      return function.apply(pinned);
    } finally {
      unpin();
    }
  }

  final void requireOpen() {
    if (state < 0) {
      throw closed();
    }
  }

  /** Whether it has been closed. */
  public boolean isClosed() {
    return state < 0;
  }

  /** Frees the native memory. Closing again does nothing. */
  @Override
  public void close() {
    if (markClosed()) {
      free();
    }
  }

  /** Closes a tensor and returns the handle that the caller must now delete, or 0. */
  final long closeInBatch() {
    if (!markClosed()) {
      return 0;
    }
    if (cleanable == null) {
      return pointer;
    }
    free();
    return 0;
  }

  private boolean markClosed() {
    return (int) STATE.compareAndExchange(this, 0, CLOSED) == 0
        || (int) STATE.getAndBitwiseOr(this, CLOSED) == 0;
  }

  private void free() {
    if (cleanable == null) {
      TFE_DeleteTensorHandle(pointer);
    } else {
      cleanable.clean();
    }
  }

  private IllegalStateException closed() {
    String hint = this instanceof Tensor tensor ? TensorScope.hintForClosed(tensor.scope) : "";
    return new IllegalStateException("this " + kind() + " has been closed" + hint);
  }
}
