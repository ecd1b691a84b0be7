package capstan;

import static capstan.interop.NativeMethods.Capstan_LiveBytes;

import java.util.concurrent.CountDownLatch;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.locks.ReentrantLock;

/**
 * Frees forgotten objects. The JVM sees a tensor as a few dozen bytes whatever its size, so this
 * asks for a collection when native memory has grown.
 */
final class Collector {
  private static final long CHECK_INTERVAL = 1 << 20;
  private static final long LEAST_GROWTH = 128 << 20;
  private static final long BYTES_PER_HANDLE = 256;

  private static final AtomicLong UNCHECKED_BYTES = new AtomicLong();
  private static final ReentrantLock LOCK = new ReentrantLock();

  /** The least native memory seen since the last collection, and the heap that survived it. */
  private static long floor;

  private static long liveHeap;

  private Collector() {}

  /** Notes an object of this size that no scope owns. */
  static void account(long bytes) {
    if (UNCHECKED_BYTES.addAndGet(bytes + BYTES_PER_HANDLE) < CHECK_INTERVAL) {
      return;
    }
    // Other threads that allocate wait here during a collection, so none outruns it.
    LOCK.lock();
    try {
      UNCHECKED_BYTES.set(0);
      long live = Capstan_LiveBytes();
      floor = Math.min(floor, live);
      // A collection takes time in proportion to what survives, so it waits for as much garbage.
      if (live - floor > Math.max(LEAST_GROWTH, Math.max(floor / 2, liveHeap))) {
        collect();
        floor = Capstan_LiveBytes();
        liveHeap = Runtime.getRuntime().totalMemory() - Runtime.getRuntime().freeMemory();
      }
    } finally {
      LOCK.unlock();
    }
  }

  /** Returns once the cleaner has reached the garbage, or soon if explicit collections are off. */
  private static void collect() {
    CountDownLatch reached = new CountDownLatch(1);
    Reclaimer.register(new Object(), reached::countDown);
    System.gc();
    try {
      reached.await(100, TimeUnit.MILLISECONDS);
    } catch (InterruptedException interrupted) {
      Thread.currentThread().interrupt();
    }
  }
}
