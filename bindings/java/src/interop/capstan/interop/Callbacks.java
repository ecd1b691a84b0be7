package capstan.interop;

import java.nio.charset.StandardCharsets;
import java.util.Collections;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.WeakHashMap;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.BiConsumer;
import java.util.function.LongBinaryOperator;
import java.util.function.ObjIntConsumer;

/** Lets the library call Java code. */
public final class Callbacks {
  /** Not a ThreadLocal, through which a thread would keep this class loader alive. */
  private static final Map<Thread, Failure> LAST_FAILURES =
      Collections.synchronizedMap(new WeakHashMap<>());

  /** For the same reason, the library's own references to these are weak. */
  private static final Set<Held> HELD = ConcurrentHashMap.newKeySet();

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
    Dispatcher dispatcher = new Dispatcher(Objects.requireNonNull(body, "body"));
    HELD.add(dispatcher);
    long callback = NativeMethods.NewDispatchedCallback(dispatcher);
    if (callback == 0) {
      HELD.remove(dispatcher);
      throw new OutOfMemoryError("no native memory for a callback");
    }
    return callback;
  }

  /**
   * Given the message of a call that has just failed on this thread, returns what a body threw to
   * cause that, or null if the cause was something else.
   */
  public static Throwable takeFailure(String message) {
    Failure failure = LAST_FAILURES.remove(Thread.currentThread());
    return failure != null && message.contains(failure.tag()) ? failure.thrown() : null;
  }

  /**
   * Calls {@code Capstan_SetLogCallback} with a function of a level and a message, or with none for
   * null. What the function throws is ignored.
   */
  public static void setLog(BiConsumer<Integer, String> log) {
    LogDispatcher dispatcher = log == null ? null : new LogDispatcher(log);
    if (dispatcher != null) {
      HELD.add(dispatcher);
    }
    NativeMethods.SetDispatchedLog(dispatcher);
  }

  private record Failure(Throwable thrown, String tag) {}

  /** The library calls these through the JDK's interfaces, and runs one when it lets go of it. */
  private abstract static class Held implements Runnable {
    @Override
    public final void run() {
      HELD.remove(this);
    }
  }

  private static final class LogDispatcher extends Held implements ObjIntConsumer<byte[]> {
    private final BiConsumer<Integer, String> log;

    LogDispatcher(BiConsumer<Integer, String> log) {
      this.log = log;
    }

    @Override
    public void accept(byte[] message, int level) {
      log.accept(level, Utf8.decode(message));
    }
  }

  private static final class Dispatcher extends Held implements LongBinaryOperator {
    private final Body body;

    Dispatcher(Body body) {
      this.body = body;
    }

    @Override
    public long applyAsLong(long invocation, long status) {
      try {
        body.run(invocation, status);
      } catch (Throwable thrown) {
        String tag = "a Java callback threw " + thrown.getClass().getName();
        LAST_FAILURES.put(Thread.currentThread(), new Failure(thrown, tag));
        String text = (tag + ": " + thrown.getMessage()).replace('\0', ' ');
        // The round trip mends any broken surrogate pair, which the stub would refuse.
        String message = Utf8.decode(text.getBytes(StandardCharsets.UTF_8));
        NativeMethods.TF_SetStatus(status, NativeMethods.TF_UNKNOWN, message);
      }
      return 0;
    }
  }
}
