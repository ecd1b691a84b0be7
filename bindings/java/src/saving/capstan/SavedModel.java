package capstan;

import static capstan.interop.NativeMethods.Capstan_LoadModel;
import static capstan.interop.NativeMethods.Capstan_ModelAddFunction;
import static capstan.interop.NativeMethods.Capstan_ModelAddLayer;
import static capstan.interop.NativeMethods.Capstan_ModelAddVariable;
import static capstan.interop.NativeMethods.Capstan_ModelAsLayer;
import static capstan.interop.NativeMethods.Capstan_ModelFunctionNames;
import static capstan.interop.NativeMethods.Capstan_ModelGetFunction;
import static capstan.interop.NativeMethods.Capstan_ModelGetSignature;
import static capstan.interop.NativeMethods.Capstan_ModelGetVariable;
import static capstan.interop.NativeMethods.Capstan_ModelSignatureNames;
import static capstan.interop.NativeMethods.Capstan_NewModel;
import static capstan.interop.NativeMethods.Capstan_SaveModel;

import capstan.interop.NativeMethods;
import java.lang.ref.Reference;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.BiFunction;

/**
 * Variables and the functions that use them, in TensorFlow's SavedModel format. Load one, call and
 * fine-tune it and save it back, or make a new one of traced functions. The variables and functions
 * that it hands out are closed with it.
 *
 * <p>As a layer it runs {@code __call__}, or else {@code serving_default}, and its variables' paths
 * are their keys.
 */
public final class SavedModel extends Layer {
  private final Handle model;
  private final Map<String, ModelFunction> signatures = new ConcurrentHashMap<>();
  private final Map<String, ModelFunction> functions = new ConcurrentHashMap<>();

  /** Kept reachable in case the library has yet to trace them. */
  private final Set<TracedFunction> added = ConcurrentHashMap.newKeySet();

  /** An empty model, to add to and save. */
  public SavedModel() {
    this(NativeCall.get(NativeMethods::Capstan_NewModel));
  }

  private SavedModel(long pointer) {
    super(status -> Capstan_ModelAsLayer(pointer, status));
    model = Handle.of("SavedModel", pointer, NativeMethods::Capstan_DeleteModel);
    settle();
  }

  /**
   * Loads a model's directory, or the saved_model.pb in it. The tags choose a meta graph; by
   * default it is the only one, or else the one tagged {@code serve}. An op that Capstan lacks
   * fails the calls that need it, and not the load.
   */
  public static SavedModel load(Path path, String... tags) {
    String chosen = tags.length == 0 ? null : String.join(",", tags);
    return new SavedModel(
        NativeCall.get(status -> Capstan_LoadModel(NativeCall.path(path), chosen, status)));
  }

  /** Names a variable of a new model. Those that its functions use are saved even without this. */
  public SavedModel add(String key, Variable variable) {
    try (NativeCall call = new NativeCall()) {
      Capstan_ModelAddVariable(call.pointer(model), key, call.pointer(variable), call.status());
      return call.check(this);
    }
  }

  /** Names a layer's variables, with keys such as {@code name/kernel}. */
  public SavedModel add(String name, Layer layer) {
    try (NativeCall call = new NativeCall()) {
      Capstan_ModelAddLayer(call.pointer(model), name, call.pointer(layer.handle), call.status());
      Reference.reachabilityFence(layer);
      call.checkUsage();
      return this;
    }
  }

  /**
   * Adds a function and a signature of this name to a new model. The first is also {@code
   * serving_default}. It must have a fixed signature, or else exactly one trace.
   */
  public SavedModel add(String name, TracedFunction function) {
    return add(name, function, null, null);
  }

  /** The same, with names for its inputs and results. Null gives input_0, output_0 and so on. */
  public SavedModel add(
      String name, TracedFunction function, List<String> inputNames, List<String> outputNames) {
    try (NativeCall call = new NativeCall()) {
      Capstan_ModelAddFunction(
          call.pointer(model),
          name,
          call.pointer(function.handleForModel()),
          call.names(inputNames),
          call.names(outputNames),
          call.status());
      call.check();
      added.add(function);
      return this;
    }
  }

  /** Writes the model with its variables' present values. If that fails, an earlier save stays. */
  public void save(Path directory) {
    NativeCall.run(
        model, (self, status) -> Capstan_SaveModel(self, NativeCall.path(directory), status));
  }

  /** The variable with this key, or else the only one with this name. */
  public Variable variable(String key) {
    long found =
        NativeCall.get(model, (self, status) -> Capstan_ModelGetVariable(self, key, status));
    return held.adopt(new long[] {found}).get(0);
  }

  /** The names of the signatures, sorted. */
  public List<String> signatureNames() {
    return Results.names(NativeCall.get(model, NativeMethods::Capstan_ModelSignatureNames));
  }

  /** The names of the functions, sorted: paths such as {@code encoder/__call__}. */
  public List<String> functionNames() {
    return Results.names(NativeCall.get(model, NativeMethods::Capstan_ModelFunctionNames));
  }

  /** The signature of this name, such as {@code serving_default}. */
  public ModelFunction signature(String name) {
    return find(
        signatures, name, (self, status) -> Capstan_ModelGetSignature(self, name, status));
  }

  /** The function of this name. */
  public ModelFunction function(String name) {
    return find(functions, name, (self, status) -> Capstan_ModelGetFunction(self, name, status));
  }

  /** Frees the model. While a layer has it as a part, that is left to the layer. */
  @Override
  public void close() {
    super.close();
    if (handle.isClosed()) {
      model.close();
      signatures.values().forEach(ModelFunction::close);
      functions.values().forEach(ModelFunction::close);
    }
  }

  private ModelFunction find(
      Map<String, ModelFunction> known, String name, BiFunction<Long, Long, Long> get) {
    model.requireOpen();
    return known.computeIfAbsent(name, absent -> new ModelFunction(NativeCall.get(model, get)));
  }
}
