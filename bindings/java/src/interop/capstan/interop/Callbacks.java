package capstan.interop;

import java.nio.charset.StandardCharsets;
import java.util.Objects;
import java.util.function.BiConsumer;

/** Lets the library call Java code. */
public final class Callbacks {
  private static final ThreadLocal<Failure> LAST_FAILURE = new ThreadLocal<>();

  private Callbacks() {}

  /** The body of a {@code Capstan_Callback}. */
  @FunctionalInterface
  public interface Body {
    /** Handles one {@code Capstan_Invocation}. It fails by throwing or by setting the status. */
    void run(long invocation, long status);
  }

  /**
   * Returns a new {@code Capstan_Callback}, to be freed with {@code Capstan_DeleteCallback}. The
   * body stays reachable for as long as the library may call it.
   */
  public static long create(Body body) {
    long callback = NativeMethods.NewDispatchedCallback(new Dispatcher(body));
    if (callback == 0) {
      throw new OutOfMemoryError("no native memory for a callback");
    }
    return callback;
  }

  /**
   * Given the message of a call that has just failed on this thread, returns what a body threw to
   * cause that, or null if the cause was something else.
   */
  public static Throwable takeFailure(String message) {
    Failure failure = LAST_FAILURE.get();
    LAST_FAILURE.remove();
    return failure != null && message.contains(failure.tag()) ? failure.thrown() : null;
  }

  /**
   * Calls {@code Capstan_SetLogCallback} with a function of a level and a message, or with none for
   * null. What the function throws is ignored.
   */
  public static void setLog(BiConsumer<Integer, String> log) {
    NativeMethods.SetDispatchedLog(log == null ? null : new LogDispatcher(log));
  }

  private record LogDispatcher(BiConsumer<Integer, String> log) {
    void dispatch(int level, byte[] message) {
      log.accept(level, Utf8.decode(message));
    }
  }

  private record Failure(Throwable thrown, String tag) {}

  /** What the one native dispatch function calls. */
  private static final class Dispatcher {
    private final Body body;

    Dispatcher(Body body) {
      this.body = Objects.requireNonNull(body, "body");
    }

    void dispatch(long invocation, long status) {
      try {
        body.run(invocation, status);
      } catch (Throwable thrown) {
        String tag = "a Java callback threw " + thrown.getClass().getName();
        LAST_FAILURE.set(new Failure(thrown, tag));
        String text = (tag + ": " + thrown.getMessage()).replace('\0', ' ');
        // The round trip mends any broken surrogate pair, which the stub would refuse.
        String message = Utf8.decode(text.getBytes(StandardCharsets.UTF_8));
        NativeMethods.TF_SetStatus(status, NativeMethods.TF_UNKNOWN, message);
      }
    }
  }
}
