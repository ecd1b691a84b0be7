package capstan;

import java.util.List;
import java.util.Objects;
import java.util.concurrent.Executor;
import java.util.function.Function;
import java.util.function.Supplier;

/**
 * A thread's scope, tapes, trace, summary writer and time limit, for other threads to work under.
 *
 * <pre>{@code
 * Executor recorded = CapstanContext.capture().executor(pool);
 * Tensor y = CompletableFuture.supplyAsync(() -> w.square(), recorded).join();
 * }</pre>
 *
 * <p>Any number of threads may use one at once. It keeps nothing open: work that starts after the
 * scope or tape has been closed runs under the outer ones.
 */
@SuppressWarnings("try")
public final class CapstanContext {
  private final List<ThreadState.Frame> frames;
  private final TensorScope scope;

  private CapstanContext(ThreadState state) {
    frames = state.chain();
    TensorScope own = state.scope();
    scope = own == null ? null : own.shared();
  }

  /** The calling thread's. */
  public static CapstanContext capture() {
    return new CapstanContext(ThreadState.current());
  }

  /** An executor that runs each task on {@code delegate}, under this context. */
  public Executor executor(Executor delegate) {
    Objects.requireNonNull(delegate, "delegate");
    return task -> delegate.execute(() -> run(task));
  }

  /** A function that runs under this context on any thread: for a parallel stream or a stage. */
  public <T, R> Function<T, R> wrap(Function<? super T, ? extends R> function) {
    Objects.requireNonNull(function, "function");
    return argument -> call(() -> function.apply(argument));
  }

  /** Computes something on the calling thread, under this context. */
  public <T> T call(Supplier<? extends T> work) {
    try (Region entered = enter()) {
      return work.get();
    }
  }

  /** Does something on the calling thread, under this context. */
  public void run(Runnable work) {
    try (Region entered = enter()) {
      work.run();
    }
  }

  /** Puts this context in place of the calling thread's own, until that one closes the region. */
  public Region enter() {
    ThreadState state = ThreadState.current();
    TensorScope own = state.scope();
    ThreadState.Frame frame = state.pushCarried(frames);
    state.enter(scope);
    return () -> {
      if (frame.hasEnded()) {
        return;
      }
      if (!state.isCurrent()) {
        throw new IllegalStateException("only the thread that entered a context can leave it");
      }
      frame.close();
      state.enter(own);
    };
  }
}
