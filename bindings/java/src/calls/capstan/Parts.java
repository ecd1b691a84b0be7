package capstan;

import static capstan.interop.NativeMethods.Capstan_CheckParts;
import static capstan.interop.NativeMethods.Capstan_PartNames;
import static capstan.interop.NativeMethods.Capstan_PartsToDense;
import static capstan.interop.NativeMethods.Capstan_PartsToSparse;
import static capstan.interop.NativeMethods.Capstan_ValuesNamedBy;

import java.util.Collections;
import java.util.Iterator;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/** A value as the C API takes it: see {@code capstan/parts.h}. */
record Parts(int layout, List<? extends Operand> tensors) {
  static final int DENSE = 0;
  static final int SPARSE = -1;

  static Parts of(TensorValue value) {
    if (value instanceof SparseTensor sparse) {
      return sparse.parts();
    }
    return value instanceof RaggedTensor ragged
        ? ragged.parts()
        : new Parts(DENSE, List.of((Operand) value));
  }

  /** The parts of named values, under their own names. */
  static Map<String, Operand> spread(Map<String, ? extends TensorValue> values) {
    Map<String, Operand> named = new LinkedHashMap<>();
    values.forEach(
        (name, value) -> {
          Parts parts = of(value);
          Iterator<? extends Operand> tensors = parts.tensors.iterator();
          for (String part : namesOf(name, parts.layout)) {
            if (named.put(part, tensors.next()) != null) {
              throw new IllegalArgumentException("the input " + part + " is given twice");
            }
          }
        });
    return named;
  }

  /** Puts together the values that named tensors are the parts of. */
  static Map<String, TensorValue> assemble(Map<String, Tensor> tensors) {
    long[] columns;
    try (NativeCall call = new NativeCall()) {
      long list = Capstan_ValuesNamedBy(call.names(tensors.keySet()), call.status());
      columns = Results.items(call.check(list));
    }
    Map<String, TensorValue> values = new LinkedHashMap<>();
    try (Tensor layouts = Tensor.adopt(columns[1])) {
      Iterator<String> names = Results.names(columns[0]).iterator();
      for (int layout : layouts.toIntArray()) {
        String name = names.next();
        List<Tensor> parts = namesOf(name, layout).stream().map(tensors::get).toList();
        values.put(
            name,
            switch (layout) {
              case DENSE -> parts.get(0);
              case SPARSE -> new SparseTensor(parts);
              default -> new RaggedTensor(parts);
            });
      }
    }
    return Collections.unmodifiableMap(values);
  }

  void check() {
    try (NativeCall call = new NativeCall()) {
      Capstan_CheckParts(layout, call.values(tensors), tensors.size(), call.status());
      call.check();
    }
  }

  /** The filler may be null. */
  Tensor toDense(Operand filler) {
    try (NativeCall call = new NativeCall()) {
      long[] parts = call.values(tensors);
      long value = call.optionalValue(filler);
      return call.tensor(Capstan_PartsToDense(call.frame(), layout, parts, parts.length, value));
    }
  }

  SparseTensor toSparse() {
    try (NativeCall call = new NativeCall()) {
      long[] parts = call.values(tensors);
      long sparse = Capstan_PartsToSparse(call.frame(), layout, parts, parts.length, call.status());
      return new SparseTensor(call.tensors(sparse));
    }
  }

  private static List<String> namesOf(String name, int layout) {
    return Results.names(NativeCall.get(status -> Capstan_PartNames(name, layout, status)));
  }
}
