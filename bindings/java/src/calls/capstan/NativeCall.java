package capstan;

import static capstan.interop.NativeMethods.TFE_TensorHandleResolve;
import static capstan.interop.NativeMethods.TF_DeleteStatus;
import static capstan.interop.NativeMethods.TF_DeleteTensor;
import static capstan.interop.NativeMethods.TF_GetCode;
import static capstan.interop.NativeMethods.TF_NewStatus;
import static capstan.interop.NativeMethods.TF_OK;

import capstan.interop.NativeMethods;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Collection;
import java.util.List;
import java.util.Objects;
import java.util.function.BiConsumer;
import java.util.function.BiFunction;
import java.util.function.LongConsumer;
import java.util.function.LongFunction;
import java.util.function.LongUnaryOperator;
import java.util.function.ToLongFunction;

/** The arguments and status of a native call. It keeps them valid until it is closed. */
final class NativeCall implements AutoCloseable {
  private final ThreadState state = ThreadState.current();
  private final List<Handle> pinned = new ArrayList<>();
  private List<Handle> owned;
  private long status;

  /** Makes a call that needs only a status. */
  static <T> T get(LongFunction<T> withStatus) {
    try (NativeCall call = new NativeCall()) {
      return call.check(withStatus.apply(call.status()));
    }
  }

  /** Makes a call that needs only one pointer and a status. */
  static <T> T get(Handle handle, BiFunction<Long, Long, T> withPointerAndStatus) {
    try (NativeCall call = new NativeCall()) {
      return call.check(withPointerAndStatus.apply(call.pointer(handle), call.status()));
    }
  }

  static void run(LongConsumer withStatus) {
    try (NativeCall call = new NativeCall()) {
      withStatus.accept(call.status());
      call.check();
    }
  }

  static void run(Handle handle, BiConsumer<Long, Long> withPointerAndStatus) {
    try (NativeCall call = new NativeCall()) {
      withPointerAndStatus.accept(call.pointer(handle), call.status());
      call.check();
    }
  }

  /** Makes a call that needs only the frame, and takes over its {@code Capstan_Result}. */
  static Tensor tensorOf(LongUnaryOperator withFrame) {
    ThreadState state = ThreadState.current();
    return Tensor.adopt(state, Results.value(withFrame.applyAsLong(state.frame())));
  }

  /** Refuses a path of another file system, such as a zip's, which native code would misread. */
  static String path(Path path) {
    return path.toFile().getPath();
  }

  /** A callback or another thread may end the frame during the call, so it is pinned too. */
  long frame() {
    return optionalPointer(state.frameHandle());
  }

  long status() {
    if (status == 0) {
      status = TF_NewStatus();
    }
    return status;
  }

  /** For a variable, this is its resource handle. */
  long pointer(Handle handle) {
    long pointer = Objects.requireNonNull(handle, "an argument is null").pin();
    pinned.add(handle);
    return pointer;
  }

  long optionalPointer(Handle handle) {
    return handle == null ? 0 : pointer(handle);
  }

  long[] pointers(List<? extends Handle> handles) {
    return map(handles, this::pointer);
  }

  /** The pointer of something made for this call, and closed with it. */
  long temporary(Handle handle) {
    if (owned == null) {
      owned = new ArrayList<>();
    }
    owned.add(handle);
    return pointer(handle);
  }

  /** A tensor's handle, or that of a variable's present value. */
  long value(Operand operand) {
    return operand instanceof Variable variable ? temporary(variable.read()) : pointer(operand);
  }

  long optionalValue(Operand operand) {
    return operand == null ? 0 : value(operand);
  }

  long[] values(List<? extends Operand> operands) {
    return map(operands, this::value);
  }

  long[] optionalValues(List<? extends Operand> operands) {
    return operands == null ? null : map(operands, this::optionalValue);
  }

  /** A string tensor, or 0 for null. */
  long names(Collection<String> names) {
    return names == null ? 0 : temporary(Elements.eagerStrings(names.toArray(String[]::new)));
  }

  /** A new {@code TF_Tensor} with the operand's value. */
  long resolved(Operand operand) {
    long tensor = check(TFE_TensorHandleResolve(value(operand), status()));
    return temporary(Handle.of("tensor", tensor, NativeMethods::TF_DeleteTensor));
  }

  void check() {
    if (status != 0 && TF_GetCode(status) != TF_OK) {
      throw Results.failure(status);
    }
  }

  <T> T check(T result) {
    check();
    return result;
  }

  /** For a call that can fail only by a slip in the program, which Java has its own types for. */
  void checkUsage() {
    try {
      check();
    } catch (InvalidArgumentException error) {
      throw new IllegalArgumentException(error.getMessage(), error);
    } catch (FailedPreconditionException error) {
      throw new IllegalStateException(error.getMessage(), error);
    }
  }

  /** Takes over the tensor of a {@code Capstan_Result}. */
  Tensor tensor(long result) {
    return Tensor.adopt(state, Results.value(result));
  }

  /** Checks the status, and takes over a {@code Capstan_TensorList}. */
  List<Tensor> tensors(long list) {
    check();
    return Results.tensors(list);
  }

  @Override
  public void close() {
    for (Handle handle : pinned) {
      handle.unpin();
    }
    if (owned != null) {
      owned.forEach(Handle::close);
    }
    if (status != 0) {
      TF_DeleteStatus(status);
    }
  }

  static <T> long[] map(List<? extends T> items, ToLongFunction<T> pointerOf) {
    long[] pointers = new long[items.size()];
    int next = 0;
    for (T item : items) {
      pointers[next++] = pointerOf.applyAsLong(item);
    }
    return pointers;
  }
}
