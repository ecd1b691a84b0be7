package capstan;

import java.util.LinkedHashMap;
import java.util.Map;
import java.util.stream.Stream;

/** The arguments that a builder was given. The library has the defaults of the others. */
final class NamedArguments {
  private final Map<String, Object> values = new LinkedHashMap<>();

  /** Returns {@code builder}. */
  <T> T put(T builder, String name, Object value) {
    values.put(name, value);
    return builder;
  }

  String text() {
    return BuiltIns.arguments(
        values.entrySet().stream().flatMap(e -> Stream.of(e.getKey(), e.getValue())).toArray());
  }
}
