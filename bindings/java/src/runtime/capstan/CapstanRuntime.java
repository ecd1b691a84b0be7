package capstan;

import static capstan.interop.NativeMethods.CAPSTAN_LOG_INFO;
import static capstan.interop.NativeMethods.Capstan_EagerFrame;
import static capstan.interop.NativeMethods.Capstan_FrameIsTracing;
import static capstan.interop.NativeMethods.Capstan_GetOptimization;
import static capstan.interop.NativeMethods.Capstan_LiveBytes;
import static capstan.interop.NativeMethods.Capstan_LiveHandles;
import static capstan.interop.NativeMethods.Capstan_PooledBytes;
import static capstan.interop.NativeMethods.Capstan_SetOptimization;
import static capstan.interop.NativeMethods.Capstan_SetThreadCount;
import static capstan.interop.NativeMethods.Capstan_ThreadCount;
import static capstan.interop.NativeMethods.Capstan_TrimPool;
import static capstan.interop.NativeMethods.Capstan_Version;

import capstan.interop.Callbacks;
import capstan.interop.NativeMethods;
import java.util.function.BiConsumer;

/** Settings and counters of the whole process. */
public final class CapstanRuntime {
  private CapstanRuntime() {}

  /** The version of the native library. */
  public static String version() {
    return Capstan_Version();
  }

  /** How many threads one op may use. */
  public static int threadCount() {
    return Capstan_ThreadCount();
  }

  /** Sets how many threads one op may use. 0 restores the default, the cores available. */
  public static void setThreadCount(int count) {
    NativeCall.run(status -> Capstan_SetThreadCount(count, status));
  }

  /** When functions are optimised. The variable CAPSTAN_OPTIMIZE gives the first value. */
  public static Optimization optimization() {
    return Optimization.fromCode(NativeCall.get(NativeMethods::Capstan_GetOptimization));
  }

  /** Sets when functions are optimised. */
  public static void setOptimization(Optimization when) {
    NativeCall.run(status -> Capstan_SetOptimization(when.code, status));
  }

  /** The number of native tensors, including those that tapes and variables hold. */
  public static long liveHandles() {
    return Capstan_LiveHandles();
  }

  /** The bytes of those tensors. */
  public static long liveBytes() {
    return Capstan_LiveBytes();
  }

  /** The bytes that have been freed and are kept for reuse. */
  public static long pooledBytes() {
    return Capstan_PooledBytes();
  }

  /** Gives the pooled bytes back to the system. */
  public static void trimPool() {
    Capstan_TrimPool();
  }

  /**
   * Receives the library's notes, such as each trace of a function, on the thread that caused them.
   * With null they are dropped. {@code System.getLogger("capstan")::log} is a fit.
   */
  public static void setLogCallback(BiConsumer<System.Logger.Level, String> log) {
    Callbacks.setLog(log == null ? null : (level, message) -> log.accept(levelOf(level), message));
  }

  /** Leaves this thread's trace and tapes: in the region, ops run at once and unrecorded. */
  public static Region runEagerly() {
    return ThreadState.current().push(NativeMethods::Capstan_EagerFrame);
  }

  /** Whether this thread's ops are being added to a function or graph instead of running. */
  public static boolean isTracing() {
    return Capstan_FrameIsTracing(ThreadState.current().frame());
  }

  private static System.Logger.Level levelOf(int level) {
    return level == CAPSTAN_LOG_INFO ? System.Logger.Level.INFO : System.Logger.Level.WARNING;
  }
}
