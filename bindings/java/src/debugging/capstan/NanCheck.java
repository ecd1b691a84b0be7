package capstan;

import static capstan.interop.NativeMethods.Capstan_FrameWithNanCheck;

/** Stops at the first op that makes a NaN. */
public final class NanCheck {
  private NanCheck() {}

  /**
   * In the region, an op of this thread's that computes a NaN throws {@link
   * InvalidArgumentException}, which names it and its layer. That holds for gradients, traced
   * functions, loaded models and fitting too. Functions run unoptimised meanwhile.
   *
   * @throws IllegalStateException if a function is being traced
   */
  public static Region use() {
    return use(true);
  }

  /** As {@link #use()}. False turns it off inside another such region. */
  public static Region use(boolean enabled) {
    return ThreadState.current()
        .pushOutsideTraces("NanCheck", frame -> Capstan_FrameWithNanCheck(frame, enabled));
  }
}
