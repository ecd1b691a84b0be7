package capstan;

import static capstan.interop.NativeMethods.Capstan_Activate;
import static capstan.interop.NativeMethods.Capstan_InitialValue;
import static capstan.interop.NativeMethods.Capstan_Loss;

import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.StringJoiner;
import java.util.function.ToLongFunction;
import java.util.stream.Stream;

/** What the classes that are generated from the library's catalog call. */
final class BuiltIns {
  private BuiltIns() {}

  /** The text in which the C API takes arguments, from each one's name and value in turn. */
  static String arguments(Object... namesAndValues) {
    StringJoiner text = new StringJoiner(",");
    for (int i = 0; i < namesAndValues.length; i += 2) {
      String name = (String) namesAndValues[i];
      text.add(name + "=" + format(Objects.requireNonNull(namesAndValues[i + 1], name)));
    }
    return text.toString();
  }

  static String arguments(Map<String, Object> values) {
    return arguments(
        values.entrySet().stream()
            .flatMap(entry -> Stream.of(entry.getKey(), entry.getValue()))
            .toArray());
  }

  /** Makes a layer of others, whose pointers are valid meanwhile. */
  static long compose(List<Layer> parts, ToLongFunction<long[]> create) {
    try (NativeCall call = new NativeCall()) {
      return create.applyAsLong(NativeCall.map(parts, part -> call.pointer(part.handle)));
    }
  }

  static Tensor activate(Activation activation, Operand input) {
    try (NativeCall call = new NativeCall()) {
      return call.tensor(Capstan_Activate(call.frame(), activation.name(), call.value(input)));
    }
  }

  static Tensor initialValue(Initializer initializer, DataType type, long[] dims) {
    return NativeCall.tensorOf(
        frame -> Capstan_InitialValue(frame, initializer.name(), type.code(), dims, dims.length));
  }

  static Tensor loss(
      String kind, String arguments, Operand labels, Operand predictions, Operand weights) {
    try (NativeCall call = new NativeCall()) {
      return call.tensor(
          Capstan_Loss(
              call.frame(),
              kind,
              arguments,
              call.value(labels),
              call.value(predictions),
              call.optionalValue(weights)));
    }
  }

  private static String format(Object value) {
    if (value instanceof Window window) {
      return format(new long[] {window.height(), window.width()})
          + ","
          + arguments(
              "strides",
              new long[] {window.strideHeight(), window.strideWidth()},
              "padding",
              window.padding());
    }
    if (value instanceof long[] integers) {
      return Arrays.toString(integers);
    }
    return value instanceof double[] numbers ? Arrays.toString(numbers) : value.toString();
  }
}
