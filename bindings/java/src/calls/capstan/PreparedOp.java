package capstan;

import static capstan.interop.NativeMethods.Capstan_Call;
import static capstan.interop.NativeMethods.Capstan_Call1;
import static capstan.interop.NativeMethods.Capstan_Call2;
import static capstan.interop.NativeMethods.Capstan_CallAll;
import static capstan.interop.NativeMethods.Capstan_CallWithDouble;
import static capstan.interop.NativeMethods.Capstan_CallWithInt64;
import static capstan.interop.NativeMethods.Capstan_DeleteOp;
import static capstan.interop.NativeMethods.Capstan_PrepareOp;
import static capstan.interop.NativeMethods.TFE_DeleteContextOptions;
import static capstan.interop.NativeMethods.TFE_DeleteOp;
import static capstan.interop.NativeMethods.TFE_NewContext;
import static capstan.interop.NativeMethods.TFE_NewContextOptions;
import static capstan.interop.NativeMethods.TFE_NewOp;

import capstan.interop.NativeMethods;
import java.lang.ref.Cleaner;
import java.lang.ref.Reference;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Objects;

/** An op with its attrs checked, which runs in one native call. Threads share it. */
final class PreparedOp implements AutoCloseable {
  /** It lasts as long as the process, and holds the state of the seeded random ops. */
  private static final long CONTEXT = newContext();

  private final long pointer;
  private final Cleaner.Cleanable cleanable;

  /**
   * Bit i is set if input i is a resource, for which a variable gives its handle, not its value.
   */
  private final int resourceInputs;

  /** A null value, or a missing one at the end, leaves that attr its default. */
  PreparedOp(String name, int resourceInputs, String[] attrNames, Object[] attrValues) {
    this.resourceInputs = resourceInputs;
    try (NativeCall call = new NativeCall()) {
      long op = call.check(TFE_NewOp(CONTEXT, name, call.status()));
      call.temporary(Handle.of("op", op, NativeMethods::TFE_DeleteOp));
      for (int i = 0; i < attrValues.length; i++) {
        if (attrValues[i] != null) {
          Attributes.setOnEagerOp(call, op, attrNames[i], attrValues[i]);
        }
      }
      pointer = call.check(Capstan_PrepareOp(op, call.status()));
    }
    long owned = pointer;
    cleanable = Reclaimer.register(this, () -> Capstan_DeleteOp(owned));
  }

  private static long newContext() {
    long options = TFE_NewContextOptions();
    try {
      return NativeCall.get(status -> TFE_NewContext(options, status));
    } finally {
      TFE_DeleteContextOptions(options);
    }
  }

  /** Spreads out the lists among operands and lists of operands. */
  static Operand[] flatten(Object... inputs) {
    List<Object> flat = new ArrayList<>();
    for (Object input : inputs) {
      if (input instanceof List<?> list) {
        flat.addAll(list);
      } else {
        flat.add(input);
      }
    }
    return flat.toArray(Operand[]::new);
  }

  /** Each call gives the first output, or null if there is none. */
  Tensor call(Operand a) {
    ThreadState state = ThreadState.current();
    long frame = state.frame();
    long x = acquire(0, a, frame);
    try {
      return finish(state, Capstan_Call1(frame, pointer, x));
    } finally {
      release(0, a, x);
    }
  }

  Tensor call(Operand a, Operand b) {
    ThreadState state = ThreadState.current();
    long frame = state.frame();
    long x = acquire(0, a, frame);
    try {
      long y = acquire(1, b, frame);
      try {
        return finish(state, Capstan_Call2(frame, pointer, x, y));
      } finally {
        release(1, b, y);
      }
    } finally {
      release(0, a, x);
    }
  }

  Tensor call(Operand... inputs) {
    try (NativeCall call = new NativeCall()) {
      return call.tensor(Capstan_Call(call.frame(), pointer, handles(call, inputs), inputs.length));
    } finally {
      Reference.reachabilityFence(this);
    }
  }

  List<Tensor> callAll(Operand... inputs) {
    try (NativeCall call = new NativeCall()) {
      long[] handles = handles(call, inputs);
      long[] outputs;
      int count = 8;
      do {
        outputs = new long[count];
        long twice =
            Capstan_CallAll(call.frame(), pointer, handles, handles.length, outputs, count);
        count = Math.toIntExact(Results.value(twice) / 2);
      } while (count > outputs.length);
      return Results.tensors(Arrays.copyOf(outputs, count));
    } finally {
      Reference.reachabilityFence(this);
    }
  }

  Tensor callWith(Operand a, double number, boolean numberFirst) {
    ThreadState state = ThreadState.current();
    long frame = state.frame();
    long x = a.acquireValue(frame);
    try {
      return finish(state, Capstan_CallWithDouble(frame, pointer, x, number, numberFirst));
    } finally {
      a.releaseValue(x);
    }
  }

  Tensor callWith(Operand a, long number, boolean numberFirst) {
    ThreadState state = ThreadState.current();
    long frame = state.frame();
    long x = a.acquireValue(frame);
    try {
      return finish(state, Capstan_CallWithInt64(frame, pointer, x, number, numberFirst));
    } finally {
      a.releaseValue(x);
    }
  }

  /** Gives a handle for the caller to delete. */
  long callOnHandle(long frame, long input) {
    try {
      return Results.value(Capstan_Call1(frame, pointer, input));
    } finally {
      Reference.reachabilityFence(this);
    }
  }

  /** Only for an op that no other thread has seen. The collector frees the shared ones. */
  @Override
  public void close() {
    cleanable.clean();
  }

  private Tensor finish(ThreadState state, long result) {
    Reference.reachabilityFence(this);
    return Tensor.adopt(state, Results.value(result));
  }

  private boolean isResource(int index) {
    return index < Integer.SIZE && (resourceInputs & (1 << index)) != 0;
  }

  private long acquire(int index, Operand input, long frame) {
    Objects.requireNonNull(input, "an op's input is null");
    return isResource(index) ? input.pin() : input.acquireValue(frame);
  }

  private void release(int index, Operand input, long handle) {
    if (isResource(index)) {
      input.unpin();
    } else {
      input.releaseValue(handle);
    }
  }

  private long[] handles(NativeCall call, Operand[] inputs) {
    long[] handles = new long[inputs.length];
    for (int i = 0; i < handles.length; i++) {
      handles[i] = isResource(i) ? call.pointer(inputs[i]) : call.value(inputs[i]);
    }
    return handles;
  }
}
