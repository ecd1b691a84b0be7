package capstan;

import static capstan.interop.NativeMethods.Capstan_DeleteCallback;
import static capstan.interop.NativeMethods.Capstan_InvocationFrame;
import static capstan.interop.NativeMethods.Capstan_InvocationInputs;
import static capstan.interop.NativeMethods.Capstan_InvocationReturn;
import static capstan.interop.NativeMethods.Capstan_InvocationSaved;

import capstan.interop.Callbacks;
import capstan.interop.NativeMethods;
import java.lang.ref.WeakReference;
import java.util.List;
import java.util.Objects;
import java.util.function.BiFunction;
import java.util.function.Function;

/**
 * One call of Java code by the library, under the frame that it chose and in a scope of its own.
 */
final class Invocation {
  private final Thread thread = Thread.currentThread();
  private final NativeCall call = new NativeCall();
  private final boolean hasScope;
  private long pointer;

  private Invocation(long pointer, boolean hasScope) {
    this.hasScope = hasScope;
    this.pointer = pointer;
  }

  /** A {@code Capstan_Callback} that maps tensors to tensors. */
  static Handle callback(Function<List<Tensor>, ? extends List<? extends Operand>> body) {
    Objects.requireNonNull(body, "the function is null");
    return callback((invocation, inputs) -> body.apply(inputs));
  }

  static Handle callback(BiFunction<Invocation, List<Tensor>, List<? extends Operand>> body) {
    return create(body, true);
  }

  /**
   * One whose body its Java owner keeps alive. Were native code to, a body that refers to its owner
   * would stop the collector from freeing either.
   */
  static Handle weakCallback(Function<List<Tensor>, List<? extends Operand>> body) {
    var weak = new WeakReference<>(body);
    return callback(
        inputs -> Objects.requireNonNull(weak.get(), "its owner is gone").apply(inputs));
  }

  /** One whose tensors go to its caller's scope, as they would if Java had called it. */
  static Handle callbackInCallersScope(Function<List<Tensor>, List<? extends Operand>> body) {
    return create((invocation, inputs) -> body.apply(inputs), false);
  }

  private static Handle create(
      BiFunction<Invocation, List<Tensor>, List<? extends Operand>> body, boolean hasScope) {
    long callback =
        Callbacks.create((pointer, status) -> new Invocation(pointer, hasScope).run(body));
    return Handle.of("callback", callback, NativeMethods::Capstan_DeleteCallback);
  }

  long pointer() {
    if (Thread.currentThread() != thread || pointer == 0) {
      throw new IllegalStateException(
          "a context is valid only during the call that received it, and on its thread");
    }
    return pointer;
  }

  List<Tensor> saved() {
    return Results.tensors(Capstan_InvocationSaved(pointer()));
  }

  void closeAfterwards(Handle handle) {
    call.temporary(handle);
  }

  @SuppressWarnings("try")
  private void run(BiFunction<Invocation, List<Tensor>, List<? extends Operand>> body) {
    ThreadState state = ThreadState.current();
    try (Region frame =
            state.push(ThreadState.Kind.CALLBACK, outer -> Capstan_InvocationFrame(pointer));
        TensorScope scope = hasScope ? new TensorScope() : null;
        call) {
      List<? extends Operand> results =
          body.apply(this, Results.tensors(Capstan_InvocationInputs(pointer)));
      Objects.requireNonNull(results, "the function returned null instead of a list");
      Capstan_InvocationReturn(pointer, call.optionalValues(results), results.size());
    } finally {
      pointer = 0;
    }
  }
}
