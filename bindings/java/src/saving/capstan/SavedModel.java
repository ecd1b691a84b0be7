package capstan;

import static capstan.interop.NativeMethods.Capstan_DeleteModel;
import static capstan.interop.NativeMethods.Capstan_LoadModel;
import static capstan.interop.NativeMethods.Capstan_ModelAddFunction;
import static capstan.interop.NativeMethods.Capstan_ModelAddVariable;
import static capstan.interop.NativeMethods.Capstan_ModelFunctionNames;
import static capstan.interop.NativeMethods.Capstan_ModelGetFunction;
import static capstan.interop.NativeMethods.Capstan_ModelGetSignature;
import static capstan.interop.NativeMethods.Capstan_ModelGetVariable;
import static capstan.interop.NativeMethods.Capstan_ModelSignatureNames;
import static capstan.interop.NativeMethods.Capstan_ModelVariableKeys;
import static capstan.interop.NativeMethods.Capstan_ModelVariables;
import static capstan.interop.NativeMethods.Capstan_NewModel;
import static capstan.interop.NativeMethods.Capstan_SaveModel;

import capstan.interop.NativeMethods;
import java.nio.file.Path;
import java.util.Collections;
import java.util.Iterator;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.BiFunction;

/**
 * Variables and the functions that use them, in TensorFlow's SavedModel format. Load one, call and
 * fine-tune it and save it back, or make a new one of traced functions. The variables and functions
 * that it hands out are closed with it.
 */
public final class SavedModel implements AutoCloseable {
  private final Handle handle;
  private final Map<Variable, Variable> variables = new ConcurrentHashMap<>();
  private final Map<String, ModelFunction> signatures = new ConcurrentHashMap<>();
  private final Map<String, ModelFunction> functions = new ConcurrentHashMap<>();

  /** Kept reachable in case the library has yet to trace them. */
  private final Set<TracedFunction> added = ConcurrentHashMap.newKeySet();

  /** An empty model, to add to and save. */
  public SavedModel() {
    this(NativeCall.get(NativeMethods::Capstan_NewModel));
  }

  private SavedModel(long model) {
    handle = Handle.of("SavedModel", model, NativeMethods::Capstan_DeleteModel);
  }

  /**
   * Loads a model's directory, or the saved_model.pb in it. The tags choose a meta graph; by
   * default it is the only one, or else the one tagged {@code serve}. An op that Capstan lacks
   * fails the calls that need it, and not the load.
   */
  public static SavedModel load(Path path, String... tags) {
    String chosen = tags.length == 0 ? null : String.join(",", tags);
    long model = NativeCall.get(status -> Capstan_LoadModel(NativeCall.path(path), chosen, status));
    return new SavedModel(model);
  }

  /** Names a variable of a new model. Those that its functions use are saved even without this. */
  public SavedModel add(String key, Variable variable) {
    try (NativeCall call = new NativeCall()) {
      Capstan_ModelAddVariable(call.pointer(handle), key, call.pointer(variable), call.status());
      return call.check(this);
    }
  }

  /** Names a layer's variables, with keys such as {@code name/kernel}. */
  public SavedModel add(String name, Layer layer) {
    Objects.requireNonNull(name, "name");
    layer
        .requireBuilt(name)
        .namedVariables()
        .forEach((path, variable) -> add(name + "/" + path, variable));
    return this;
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
          call.pointer(handle),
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
        handle, (model, status) -> Capstan_SaveModel(model, NativeCall.path(directory), status));
  }

  /** Each variable once. */
  public List<Variable> variables() {
    return Results.variables(NativeCall.get(handle, NativeMethods::Capstan_ModelVariables)).stream()
        .map(this::own)
        .toList();
  }

  /** Those that training should change. */
  public List<Variable> trainableVariables() {
    return variables().stream().filter(Variable::isTrainable).toList();
  }

  /** The variables by their keys, such as {@code dense/kernel}, which unlike names are unique. */
  public Map<String, Variable> namedVariables() {
    Iterator<Variable> inOrder = variables().iterator();
    Map<String, Variable> keyed = new LinkedHashMap<>();
    Results.names(NativeCall.get(handle, NativeMethods::Capstan_ModelVariableKeys))
        .forEach(key -> keyed.put(key, inOrder.next()));
    return Collections.unmodifiableMap(keyed);
  }

  /** The variable with this key, or else the only one with this name. */
  public Variable variable(String key) {
    long found =
        NativeCall.get(handle, (model, status) -> Capstan_ModelGetVariable(model, key, status));
    return own(new Variable(found));
  }

  /** The names of the signatures, sorted. */
  public List<String> signatureNames() {
    return Results.names(NativeCall.get(handle, NativeMethods::Capstan_ModelSignatureNames));
  }

  /** The names of the functions, sorted: paths such as {@code encoder/__call__}. */
  public List<String> functionNames() {
    return Results.names(NativeCall.get(handle, NativeMethods::Capstan_ModelFunctionNames));
  }

  /** The signature of this name, such as {@code serving_default}. */
  public ModelFunction signature(String name) {
    return find(
        signatures, name, (model, status) -> Capstan_ModelGetSignature(model, name, status));
  }

  /** The function of this name. */
  public ModelFunction function(String name) {
    return find(functions, name, (model, status) -> Capstan_ModelGetFunction(model, name, status));
  }

  /** Frees the model. */
  @Override
  public void close() {
    handle.close();
    variables.values().forEach(Variable::close);
    signatures.values().forEach(ModelFunction::close);
    functions.values().forEach(ModelFunction::close);
  }

  private Variable own(Variable fresh) {
    Variable kept = variables.merge(fresh, fresh, (old, made) -> old.isClosed() ? made : old);
    if (kept != fresh) {
      fresh.close();
    }
    return kept;
  }

  private ModelFunction find(
      Map<String, ModelFunction> known, String name, BiFunction<Long, Long, Long> get) {
    handle.requireOpen();
    return known.computeIfAbsent(name, absent -> new ModelFunction(NativeCall.get(handle, get)));
  }
}
