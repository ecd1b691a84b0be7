package capstan;

import static java.lang.invoke.MethodType.methodType;

import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandleProxies;
import java.lang.invoke.MethodHandles;
import java.lang.ref.Cleaner;
import java.lang.ref.PhantomReference;
import java.lang.ref.Reference;
import java.lang.ref.ReferenceQueue;
import java.util.Objects;

/**
 * A {@link Cleaner} that does not keep its own class loader alive. The JDK's would: its thread
 * holds each action, and so every static field, until the action's object has been collected.
 */
final class Reclaimer {
  private static final ReferenceQueue<Object> QUEUE = new ReferenceQueue<>();

  /** The head of the ring of claims, and its lock. */
  private static final Claim RING = new Claim(null, null);

  private static Farewell farewell = new Farewell(false);

  static {
    // The loop starts at the first collection, on a thread that inherits nothing from this one.
    Cleaner.create().register(new Object(), loopOfJdkClasses());
  }

  private Reclaimer() {}

  /** The action runs once: when asked to, or when the object or this class loader is garbage. */
  static Cleaner.Cleanable register(Object object, Runnable action) {
    Claim claim = new Claim(object, action);
    synchronized (RING) {
      claim.previous = RING;
      claim.next = RING.next;
      RING.next.previous = claim;
      RING.next = claim;
    }
    Reference.reachabilityFence(object);
    return claim;
  }

  /** {@code while (true) ((Runnable) QUEUE.remove()).run()}, with no frame of ours as it waits. */
  private static Runnable loopOfJdkClasses() {
    Thread thread = Thread.currentThread();
    ClassLoader context = thread.getContextClassLoader();
    try {
      MethodHandles.Lookup lookup = MethodHandles.publicLookup();
      MethodHandle next =
          lookup.bind(QUEUE, "remove", methodType(Reference.class))
              .asType(methodType(Runnable.class));
      MethodHandle run = lookup.findVirtual(Runnable.class, "run", methodType(void.class));
      // It arrives once this class is gone, and ends the loop by not being a Runnable.
      Object end = new PhantomReference<>(Reclaimer.class, QUEUE);
      MethodHandle holdsEnd =
          lookup.findStatic(Objects.class, "nonNull", methodType(boolean.class, Object.class))
              .bindTo(end);
      MethodHandle loop =
          MethodHandles.whileLoop(null, holdsEnd, MethodHandles.filterReturnValue(next, run));
      // The proxy's class would belong to the context's loader.
      thread.setContextClassLoader(null);
      return MethodHandleProxies.asInterfaceInstance(Runnable.class, loop);
    } catch (ReflectiveOperationException error) {
      throw new AssertionError("every JVM has these methods", error);
    } finally {
      thread.setContextClassLoader(context);
    }
  }

  private static Claim first() {
    synchronized (RING) {
      return RING.next;
    }
  }

  private static final class Claim extends PhantomReference<Object>
      implements Cleaner.Cleanable, Runnable {
    private final Runnable action;
    private Claim previous = this;
    private Claim next = this;

    Claim(Object object, Runnable action) {
      super(object, QUEUE);
      this.action = action;
    }

    @Override
    public void clean() {
      synchronized (RING) {
        if (next == this) {
          return;
        }
        previous.next = next;
        next.previous = previous;
        previous = this;
        next = this;
      }
      clear();
      action.run();
    }

    @Override
    public void run() {
      try {
        clean();
      } catch (RuntimeException | Error ignored) {
        // As in a Cleaner: there is nobody to tell, and the other claims must go on.
      }
    }
  }

  /** Frees what a dropped class loader left open. Only a finalizer can run its code by then. */
  private static final class Farewell {
    private final boolean isLast;

    Farewell(boolean isLast) {
      this.isLast = isLast;
    }

    @Override
    @SuppressWarnings({"deprecation", "removal"})
    protected void finalize() {
      if (!isLast) {
        // The program's own finalizers may still use its objects, so this waits for them.
        farewell = new Farewell(true);
        return;
      }
      for (Claim claim = first(); claim != RING; claim = first()) {
        claim.run();
      }
    }
  }
}
