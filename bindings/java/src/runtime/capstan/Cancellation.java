package capstan;

import static capstan.interop.NativeMethods.Capstan_FrameWithCancellation;
import static capstan.interop.NativeMethods.Capstan_NewCancellation;

import capstan.interop.NativeMethods;
import java.time.Duration;

/**
 * Stops running calls between two ops. What earlier ops assigned stays assigned, and the function,
 * model or session can be called again.
 *
 * <p>An interrupt needs nothing from here. It makes a running function, model, loop or session
 * throw {@link CancelledException}, and the thread stays interrupted.
 */
public final class Cancellation {
  private Cancellation() {}

  /** Once this time has passed, calls in the region throw {@link DeadlineExceededException}. */
  public static Region after(Duration timeout) {
    Handle source =
        Handle.of(
            "Cancellation",
            Capstan_NewCancellation(milliseconds(timeout)),
            NativeMethods::Capstan_DeleteCancellation);
    Region region =
        ThreadState.current()
            .push(frame -> source.query(own -> Capstan_FrameWithCancellation(frame, own)));
    return () -> {
      region.close();
      source.close();
    };
  }

  /** At least one, since the library takes 0 for no limit. */
  static long milliseconds(Duration timeout) {
    if (timeout.compareTo(Duration.ofMillis(Long.MAX_VALUE)) >= 0) {
      return Long.MAX_VALUE;
    }
    return timeout.isNegative() ? 1 : Math.max(1, timeout.toMillis());
  }
}
