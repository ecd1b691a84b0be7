package capstan;

import java.util.Arrays;
import java.util.List;
import java.util.Objects;

/** Specs as the C API takes them, with the shapes end to end. */
record FlatSpecs(int[] types, int[] ranks, long[] dims) {
  static FlatSpecs of(List<TensorSpec> specs) {
    return new FlatSpecs(
        specs.stream().mapToInt(spec -> spec.dataType().code()).toArray(),
        specs.stream().mapToInt(spec -> spec.shape().rawRank()).toArray(),
        specs.stream()
            .map(spec -> spec.shape().dims())
            .filter(Objects::nonNull)
            .flatMapToLong(Arrays::stream)
            .toArray());
  }
}
