package capstan;

import static capstan.interop.NativeMethods.Capstan_DeleteFrame;

import capstan.interop.NativeMethods;
import java.util.ArrayList;
import java.util.List;
import java.util.function.LongUnaryOperator;

/** A thread's innermost scope and its frames. Only that thread changes them. */
final class ThreadState {
  private static final ThreadLocal<ThreadState> CURRENT = ThreadLocal.withInitial(ThreadState::new);

  private final Thread thread = Thread.currentThread();
  private final List<Frame> frames = new ArrayList<>();

  /** The last of the frames, or null. */
  private Frame innermost;

  /** Whether a frame has ended and is still listed. Any thread may end one. */
  private volatile boolean stale;

  private TensorScope scope;

  static ThreadState current() {
    return CURRENT.get();
  }

  boolean isCurrent() {
    return thread == Thread.currentThread();
  }

  /** The innermost open scope, or null. */
  TensorScope scope() {
    while (scope != null && scope.isClosed()) {
      scope = scope.outer();
    }
    return scope;
  }

  void enter(TensorScope inner) {
    scope = inner;
  }

  /** The {@code Capstan_Frame} for a call that starts now, and that runs no Java code. */
  long frame() {
    if (stale) {
      dropEndedFrames();
    }
    return innermostPointer();
  }

  /** The same frame for any other call to pin, or null. */
  Handle frameHandle() {
    return frame() == 0 ? null : innermost.handle;
  }

  private long innermostPointer() {
    return innermost == null ? 0 : innermost.pointer;
  }

  /** Makes current the new frame that {@code derive} makes of the present one. */
  Frame push(LongUnaryOperator derive) {
    return add(new Frame(false, derive));
  }

  /**
   * The same for a callback's frame. It shields the earlier ones, which an outer call is using, and
   * the later ones end with it.
   */
  Frame pushForCallback(LongUnaryOperator derive) {
    return add(new Frame(true, derive));
  }

  private Frame add(Frame added) {
    added.deriveFrom(frame());
    frames.add(added);
    innermost = added;
    return added;
  }

  private void dropEndedFrames() {
    stale = false;
    int next = frames.size();
    while (next > 0 && (!frames.get(next - 1).ofCallback || frames.get(next - 1).ended)) {
      next--;
    }
    innermost = next == 0 ? null : frames.get(next - 1);
    boolean rederive = false;
    boolean orphaned = false;
    while (next < frames.size()) {
      Frame frame = frames.get(next);
      if (frame.ended || orphaned || (rederive && !frame.tryToDeriveFrom(innermostPointer()))) {
        rederive |= !frame.inert;
        orphaned |= frame.ofCallback;
        frames.remove(next).handle.close();
      } else {
        innermost = frame;
        next++;
      }
    }
  }

  /** One entry of the thread's stack of frames. */
  final class Frame implements Region {
    private final boolean ofCallback;
    private final LongUnaryOperator derive;
    private Handle handle;
    private long pointer;
    private boolean inert;
    private volatile boolean ended;

    private Frame(boolean ofCallback, LongUnaryOperator derive) {
      this.ofCallback = ofCallback;
      this.derive = derive;
    }

    boolean hasEnded() {
      return ended;
    }

    private void deriveFrom(long outer) {
      long derived = derive.applyAsLong(outer);
      Handle replaced = handle;
      handle = Handle.of("frame", derived, NativeMethods::Capstan_DeleteFrame);
      pointer = derived;
      if (replaced != null) {
        replaced.close();
      }
    }

    /** False if its tape or writer has been closed meanwhile. */
    private boolean tryToDeriveFrom(long outer) {
      try {
        deriveFrom(outer);
        return true;
      } catch (IllegalStateException closed) {
        return false;
      }
    }

    /** For a tape that stops: that does nothing in any frame, so the later ones can stay. */
    void closeAsInert() {
      inert = true;
      close();
    }

    /** The later frames are derived again without this one. */
    @Override
    public void close() {
      ended = true;
      stale = true;
      if (isCurrent()) {
        dropEndedFrames();
      }
    }
  }
}
