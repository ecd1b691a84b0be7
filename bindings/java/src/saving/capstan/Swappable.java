package capstan;

import java.util.Objects;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.Function;

/**
 * Holds a model that one thread may replace while others use it. A replaced model is closed when
 * its last use ends, so no use meets a closed one.
 *
 * <pre>{@code
 * Tensor y = current.use(model -> model.signature("serving_default").call(x));
 * }</pre>
 *
 * @param <T> a {@link SavedModel}, a layer, or anything else that has to be closed
 */
public final class Swappable<T extends AutoCloseable> implements AutoCloseable {
  /** Null once it is closed. */
  private volatile Held<T> current;

  /** Takes over the first model. */
  public Swappable(T model) {
    current = new Held<>(model);
  }

  /** Does some work with the present model, which stays open until that returns. */
  public <R> R use(Function<? super T, ? extends R> work) {
    Held<T> held;
    do {
      held = requireOpen();
    } while (!held.tryToRetain());
    try {
      return work.apply(held.model);
    } finally {
      held.release();
    }
  }

  /** Takes over a model for all later uses. It does not wait for the earlier ones. */
  public void replace(T model) {
    Held<T> replaced;
    synchronized (this) {
      replaced = requireOpen();
      if (replaced.model == model) {
        return;
      }
      current = new Held<>(model);
    }
    replaced.release();
  }

  /** Closes the present model once its uses have ended. */
  @Override
  public void close() {
    Held<T> last;
    synchronized (this) {
      last = current;
      current = null;
    }
    if (last != null) {
      last.release();
    }
  }

  private Held<T> requireOpen() {
    Held<T> held = current;
    if (held == null) {
      throw new IllegalStateException("this Swappable has been closed");
    }
    return held;
  }

  private static final class Held<T extends AutoCloseable> {
    private final T model;

    /** The uses, and one more while it is the present model. */
    private final AtomicInteger references = new AtomicInteger(1);

    Held(T model) {
      this.model = Objects.requireNonNull(model, "model");
    }

    boolean tryToRetain() {
      return references.getAndUpdate(count -> count == 0 ? 0 : count + 1) > 0;
    }

    void release() {
      if (references.decrementAndGet() > 0) {
        return;
      }
      try {
        model.close();
      } catch (RuntimeException unchecked) {
        throw unchecked;
      } catch (Exception checked) {
        throw new IllegalStateException("a replaced model could not be closed", checked);
      }
    }
  }
}
