package capstan;

import static capstan.interop.NativeMethods.Capstan_CopyFrame;
import static capstan.interop.NativeMethods.Capstan_FrameIsTracing;
import static capstan.interop.NativeMethods.Capstan_SetSourceLine;

import capstan.interop.NativeMethods;
import java.lang.ref.Reference;
import java.lang.ref.WeakReference;
import java.util.ArrayList;
import java.util.List;
import java.util.function.LongUnaryOperator;

/** A thread's innermost scope and its frames. Only that thread changes them. */
final class ThreadState {
  /** Weak, or a container's threads would keep this class loader alive after a redeploy. */
  private static final ThreadLocal<WeakReference<ThreadState>> CURRENT = new ThreadLocal<>();

  private final Thread thread = Thread.currentThread();
  private final List<Frame> frames = new ArrayList<>();

  /** The last of the frames, or null. */
  private Frame innermost;

  /** Whether a frame has ended and is still listed. Any thread may end one. */
  private volatile boolean stale;

  private TensorScope scope;

  /** What a frame is for. */
  enum Kind {
    REGION,
    TAPE,

    /**
     * It shields the earlier frames, which an outer call is using. The later ones end with it,
     * except for tapes that were left recording outside a trace.
     */
    CALLBACK,

    /** Another thread's. It hides the earlier frames, and the later ones end with it. */
    CARRIED;

    private boolean shields() {
      return this == CALLBACK || this == CARRIED;
    }
  }

  static ThreadState current() {
    WeakReference<ThreadState> reference = CURRENT.get();
    ThreadState state = reference == null ? null : reference.get();
    return state != null ? state : create();
  }

  private static ThreadState create() {
    ThreadState state = new ThreadState();
    WeakReference<ThreadState> reference = new WeakReference<>(state);
    // The action holds the state until the thread ends, and so lets go of the reference.
    Reclaimer.register(reference, () -> Reference.reachabilityFence(state));
    CURRENT.set(reference);
    return state;
  }

  boolean isCurrent() {
    return thread == Thread.currentThread();
  }

  String threadName() {
    return thread.getName();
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
    if (isTraced()) {
      Capstan_SetSourceLine(ErrorPlace.usersLine());
    }
    return innermostPointer();
  }

  /** Whether the ops of a call that starts now go to the trace of a callback. */
  boolean isTraced() {
    refresh();
    return innermost != null && innermost.traced;
  }

  /** The same frame for any other call to pin, or null. */
  Handle frameHandle() {
    return frame() == 0 ? null : innermost.handle;
  }

  /** The frames that make up the present one, innermost first. Some may be other threads'. */
  List<Frame> chain() {
    refresh();
    List<Frame> chain = new ArrayList<>();
    for (int i = frames.size() - 1; i >= 0; i--) {
      Frame frame = frames.get(i);
      if (frame.kind == Kind.CARRIED) {
        chain.addAll(frame.carried);
        break;
      }
      chain.add(frame);
    }
    return chain;
  }

  /** Makes current the new frame that {@code derive} makes of the present one. */
  Frame push(LongUnaryOperator derive) {
    return push(Kind.REGION, derive);
  }

  Frame push(Kind kind, LongUnaryOperator derive) {
    Frame added = new Frame(kind, derive);
    refresh();
    added.deriveFrom(innermostPointer());
    frames.add(added);
    innermost = added;
    return added;
  }

  /** The same for what watches ops as they run, and so would see nothing of a function's body. */
  Frame pushOutsideTraces(String name, LongUnaryOperator derive) {
    if (Capstan_FrameIsTracing(frame())) {
      throw new IllegalStateException(
          "a " + name + " is no part of a trace: put it around the call of the traced function");
    }
    return push(derive);
  }

  /** Makes current a copy of the first open frame of a {@link #chain}. */
  Frame pushCarried(List<Frame> chain) {
    Frame added = push(Kind.CARRIED, own -> copyFirstOpen(chain));
    added.carried = chain;
    return added;
  }

  /** Makes a traced function the owner of the custom gradients of the body that is running. */
  void keepBackwardsIn(BackwardKeeper keeper) {
    innermost.keepBackwardsIn(keeper);
  }

  private static long copyFirstOpen(List<Frame> chain) {
    for (Frame frame : chain) {
      // Its own thread may replace the handle at any moment.
      while (!frame.ended) {
        try {
          return frame.handle.query(NativeMethods::Capstan_CopyFrame);
        } catch (IllegalStateException replaced) {
          Thread.onSpinWait();
        }
      }
    }
    return Capstan_CopyFrame(0);
  }

  private long innermostPointer() {
    return innermost == null ? 0 : innermost.pointer;
  }

  private void refresh() {
    if (stale) {
      dropEndedFrames();
    }
  }

  private void dropEndedFrames() {
    stale = false;
    int next = frames.size();
    while (next > 0 && (!frames.get(next - 1).kind.shields() || frames.get(next - 1).ended)) {
      next--;
    }
    innermost = next == 0 ? null : frames.get(next - 1);
    boolean rederive = false;
    boolean regionsEnd = false;
    boolean tapesEnd = false;
    while (next < frames.size()) {
      Frame frame = frames.get(next);
      boolean ends = frame.ended || (frame.kind == Kind.TAPE ? tapesEnd : regionsEnd);
      if (!ends && (!rederive || frame.tryToDeriveFrom(innermostPointer()))) {
        innermost = frame;
        next++;
        continue;
      }
      rederive |= !frame.inert;
      if (frame.kind.shields() && next + 1 < frames.size()) {
        regionsEnd = true;
        tapesEnd |= frame.kind == Kind.CARRIED || Capstan_FrameIsTracing(frame.pointer);
      }
      frame.ended = true;
      frames.remove(next).handle.close();
    }
  }

  /** One entry of the thread's stack of frames. */
  final class Frame implements Region {
    private final Kind kind;
    private final LongUnaryOperator derive;
    private volatile Handle handle;
    private long pointer;
    private boolean inert;
    private boolean traced;
    private volatile boolean ended;
    private List<Frame> carried;

    /** Weak, since the thread outlives a forgotten tape. */
    private WeakReference<BackwardKeeper> keeper;

    private Frame(Kind kind, LongUnaryOperator derive) {
      this.kind = kind;
      this.derive = derive;
    }

    Kind kind() {
      return kind;
    }

    boolean hasEnded() {
      return ended;
    }

    /** That of its tape or traced function, or null. */
    BackwardKeeper keeper() {
      return keeper == null ? null : keeper.get();
    }

    void keepBackwardsIn(BackwardKeeper owner) {
      keeper = new WeakReference<>(owner);
    }

    private void deriveFrom(long outer) {
      long derived = derive.applyAsLong(outer);
      Handle replaced = handle;
      handle = Handle.of("frame", derived, NativeMethods::Capstan_DeleteFrame);
      pointer = derived;
      boolean mayBeTraced = kind == Kind.CALLBACK || (innermost != null && innermost.traced);
      traced = mayBeTraced && Capstan_FrameIsTracing(derived);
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
