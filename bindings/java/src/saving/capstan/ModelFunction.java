package capstan;

import static capstan.interop.NativeMethods.Capstan_DeleteModelFunction;
import static capstan.interop.NativeMethods.Capstan_ModelFunctionCall;
import static capstan.interop.NativeMethods.Capstan_ModelFunctionInputNames;
import static capstan.interop.NativeMethods.Capstan_ModelFunctionInputShape;
import static capstan.interop.NativeMethods.Capstan_ModelFunctionInputType;
import static capstan.interop.NativeMethods.Capstan_ModelFunctionOutputNames;
import static capstan.interop.NativeMethods.Capstan_ModelFunctionOutputNamesFor;
import static capstan.interop.NativeMethods.Capstan_ModelFunctionWithFlag;

import capstan.interop.NativeMethods;
import java.util.Arrays;
import java.util.Collections;
import java.util.Iterator;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;

/**
 * A signature or function of a {@link SavedModel}, valid until that is closed. A call that has
 * begun by then finishes; {@link Swappable} replaces a model that other threads use. Gradients
 * reach its inputs and the model's variables, under a tape and inside a trace. If Python made
 * several traces, the lists of inputs and results describe the one that calls prefer.
 */
public final class ModelFunction {
  private final Handle handle;
  private final BackwardKeeper backwards = BackwardKeeper.forModelFunction();
  private final Map<Map.Entry<String, Boolean>, ModelFunction> variants = new ConcurrentHashMap<>();

  ModelFunction(long function) {
    handle = Handle.of("SavedModel", function, NativeMethods::Capstan_DeleteModelFunction);
  }

  /** The inputs by name, in the order of a call. Python's nested arguments are flat. */
  public Map<String, TensorSpec> inputs() {
    Map<String, TensorSpec> specs = new LinkedHashMap<>();
    try (NativeCall call = new NativeCall()) {
      long function = call.pointer(handle);
      long names = call.check(Capstan_ModelFunctionInputNames(function, call.status()));
      Results.names(names).forEach(name -> specs.put(name, inputSpec(function, specs.size())));
    }
    return Collections.unmodifiableMap(specs);
  }

  /** The names of the inputs, in order. */
  public List<String> inputNames() {
    return Results.names(NativeCall.get(handle, NativeMethods::Capstan_ModelFunctionInputNames));
  }

  /** The names of the results, in order. */
  public List<String> outputNames() {
    return Results.names(NativeCall.get(handle, NativeMethods::Capstan_ModelFunctionOutputNames));
  }

  /** Calls it with inputs by position, and returns its first result, or null if it has none. */
  public Tensor call(Operand... inputs) {
    return Results.first(callAll(Arrays.asList(inputs)));
  }

  /** Calls it with inputs by name, and returns its results by name. */
  public Map<String, Tensor> call(Map<String, ? extends Operand> inputs) {
    try (NativeCall call = new NativeCall()) {
      long function = call.pointer(handle);
      List<String> keys = List.copyOf(inputs.keySet());
      long names = call.names(keys);
      long[] values = call.values(keys.stream().map(inputs::get).toList());
      long outputs =
          Capstan_ModelFunctionOutputNamesFor(
              function, names, values, values.length, call.status());
      List<String> outputNames = Results.names(call.check(outputs));
      Iterator<Tensor> results = run(call, function, names, values).iterator();
      Map<String, Tensor> named = new LinkedHashMap<>();
      outputNames.forEach(name -> named.put(name, results.next()));
      return Collections.unmodifiableMap(named);
    }
  }

  /**
   * Calls it with inputs by name, and returns its results by name. Any of them may be sparse or
   * ragged. Such a value {@code x} stands for the tensors that the other methods call {@code
   * x.values}, {@code x.indices} and so on.
   */
  public Map<String, TensorValue> invoke(Map<String, ? extends TensorValue> inputs) {
    return Parts.assemble(call(Parts.spread(inputs)));
  }

  /** Calls it with inputs by position, and returns all of its results. */
  public List<Tensor> callAll(List<? extends Operand> inputs) {
    try (NativeCall call = new NativeCall()) {
      return run(call, call.pointer(handle), 0, call.values(inputs));
    }
  }

  /**
   * The function as Python traced it with a bool argument set to this value: for example {@code
   * training}, to fine-tune with dropout.
   */
  public ModelFunction withFlag(String name, boolean value) {
    handle.requireOpen();
    return variants.computeIfAbsent(
        Map.entry(name, value),
        absent ->
            new ModelFunction(
                NativeCall.get(
                    handle,
                    (function, status) ->
                        Capstan_ModelFunctionWithFlag(function, name, value, status))));
  }

  void close() {
    handle.close();
    variants.values().forEach(ModelFunction::close);
  }

  private static TensorSpec inputSpec(long function, int index) {
    return new TensorSpec(
        DataType.fromCode(Capstan_ModelFunctionInputType(function, index)),
        Shape.read(dims -> Capstan_ModelFunctionInputShape(function, index, dims, dims.length)));
  }

  private List<Tensor> run(NativeCall call, long function, long names, long[] values) {
    backwards.shareWithRecorders();
    return call.tensors(
        Capstan_ModelFunctionCall(
            call.frame(), function, names, values, values.length, call.status()));
  }
}
