package capstan;

import static capstan.interop.NativeMethods.Capstan_DeleteTensorList;
import static capstan.interop.NativeMethods.Capstan_TensorListGet;
import static capstan.interop.NativeMethods.Capstan_TensorListSize;
import static capstan.interop.NativeMethods.TF_DeleteBuffer;
import static capstan.interop.NativeMethods.TF_DeleteStatus;
import static capstan.interop.NativeMethods.TF_GetCode;
import static capstan.interop.NativeMethods.TF_Message;

import capstan.interop.Callbacks;
import capstan.interop.NativeMemory;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;

/** Turns what native calls give back into Java values and exceptions. */
final class Results {
  private Results() {}

  /** The value of a {@code Capstan_Result}. */
  static long value(long result) {
    if ((result & 1) != 0) {
      try {
        throw failure(result - 1);
      } finally {
        TF_DeleteStatus(result - 1);
      }
    }
    return result;
  }

  /** The exception for a failed status. If a callback threw one, this throws that itself. */
  static CapstanException failure(long status) {
    String message = TF_Message(status);
    Throwable thrown = Callbacks.takeFailure(message);
    if (thrown != null) {
      ErrorPlace.addLayer(thrown, message);
      Results.<RuntimeException>rethrow(thrown);
    }
    return Exceptions.of(TF_GetCode(status), ErrorPlace.complete(message));
  }

  /** Other JVM languages throw checked exceptions from any lambda. */
  @SuppressWarnings("unchecked")
  static <T extends Throwable> void rethrow(Throwable thrown) throws T {
    throw (T) thrown;
  }

  /** Takes over a {@code TF_Buffer}. */
  static byte[] bytes(long buffer) {
    try {
      return NativeMemory.contentsOf(buffer);
    } finally {
      TF_DeleteBuffer(buffer);
    }
  }

  static String text(long buffer) {
    return new String(bytes(buffer), StandardCharsets.UTF_8);
  }

  /** Takes over a string tensor. */
  static List<String> names(long tensor) {
    try (Tensor names = Tensor.adopt(tensor)) {
      return Arrays.stream(names.toByteStrings())
          .map(bytes -> new String(bytes, StandardCharsets.UTF_8))
          .toList();
    }
  }

  /** Takes over an integer tensor. */
  static long[] longs(long tensor) {
    try (Tensor numbers = Tensor.adopt(tensor)) {
      return numbers.toLongArray();
    }
  }

  /** Takes over a {@code Capstan_TensorList}. */
  static List<Tensor> tensors(long list) {
    return tensors(items(list));
  }

  /** Takes over handles, of which 0 becomes null. */
  static List<Tensor> tensors(long[] handles) {
    ThreadState state = ThreadState.current();
    Tensor[] tensors = new Tensor[handles.length];
    for (int i = 0; i < tensors.length; i++) {
      tensors[i] = Tensor.adopt(state, handles[i]);
    }
    return Collections.unmodifiableList(Arrays.asList(tensors));
  }

  /** The first of some results, or null. It closes the others. */
  static Tensor first(List<Tensor> results) {
    for (int i = 1; i < results.size(); i++) {
      if (results.get(i) != null) {
        results.get(i).close();
      }
    }
    return results.isEmpty() ? null : results.get(0);
  }

  static List<Variable> variables(long list) {
    return Arrays.stream(items(list)).mapToObj(Variable::new).toList();
  }

  /** Takes over a {@code Capstan_TensorList}, and leaves its handles to the caller. */
  static long[] items(long list) {
    long[] handles = new long[Capstan_TensorListSize(list)];
    Capstan_TensorListGet(list, handles, handles.length);
    Capstan_DeleteTensorList(list);
    return handles;
  }
}
