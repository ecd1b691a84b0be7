package capstan;

import static capstan.interop.NativeMethods.Capstan_LoadModel;
import static capstan.interop.NativeMethods.Capstan_LoadModelFromBytes;
import static capstan.interop.NativeMethods.Capstan_ModelAddFunction;
import static capstan.interop.NativeMethods.Capstan_ModelAddLayer;
import static capstan.interop.NativeMethods.Capstan_ModelAddVariable;
import static capstan.interop.NativeMethods.Capstan_ModelAsLayer;
import static capstan.interop.NativeMethods.Capstan_ModelFunctionNames;
import static capstan.interop.NativeMethods.Capstan_ModelGetFunction;
import static capstan.interop.NativeMethods.Capstan_ModelGetSignature;
import static capstan.interop.NativeMethods.Capstan_ModelGetVariable;
import static capstan.interop.NativeMethods.Capstan_ModelSignatureNames;
import static capstan.interop.NativeMethods.Capstan_ModelWithInputShape;
import static capstan.interop.NativeMethods.Capstan_ModelWithOutputs;
import static capstan.interop.NativeMethods.Capstan_NewModel;
import static capstan.interop.NativeMethods.Capstan_SaveModel;

import capstan.interop.NativeMethods;
import java.io.IOException;
import java.io.InputStream;
import java.lang.ref.Reference;
import java.net.JarURLConnection;
import java.net.URISyntaxException;
import java.net.URL;
import java.nio.ByteBuffer;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.BiFunction;

/**
 * Variables and the functions that use them: a TensorFlow SavedModel, or an ONNX model. Load one,
 * call and fine-tune it and save it back, or make a new one of traced functions. The variables and
 * functions that it hands out are closed with it.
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
   * Loads an ONNX file, a SavedModel's directory or the saved_model.pb in it, or a zip archive with
   * one model. The tags choose a SavedModel's meta graph; by default it is the only one, or else
   * the one tagged {@code serve}. An op that Capstan lacks fails the calls that need it, and not
   * the load.
   */
  public static SavedModel load(Path path, String... tags) {
    return new SavedModel(
        NativeCall.get(status -> Capstan_LoadModel(NativeCall.path(path), joined(tags), status)));
  }

  /** Loads the contents of an ONNX file, or of a zip archive with one model. */
  public static SavedModel load(byte[] bytes, String... tags) {
    // Lending the array itself would hold up the collector for the whole load.
    ByteBuffer copy = ByteBuffer.allocateDirect(bytes.length).put(bytes).flip();
    return new SavedModel(
        NativeCall.get(status -> Capstan_LoadModelFromBytes(copy, joined(tags), status)));
  }

  /** The same from the rest of a stream, which must be under 2 GiB. It is left open. */
  public static SavedModel load(InputStream stream, String... tags) throws IOException {
    return load(Objects.requireNonNull(stream, "the stream is null").readAllBytes(), tags);
  }

  /**
   * Loads a resource, as {@link Class#getResource} gives it. In a directory or a jar on the disk,
   * it may be anything that a path may name, so a SavedModel needs no zipping. Any other URL is
   * read as a stream.
   */
  public static SavedModel load(URL resource, String... tags) throws IOException {
    Objects.requireNonNull(resource, "the URL is null: there may be no such resource");
    if (isFile(resource)) {
      return load(pathOf(resource), tags);
    }
    if (resource.openConnection() instanceof JarURLConnection jar && isFile(jar.getJarFileURL())) {
      String entry = Objects.requireNonNullElse(jar.getEntryName(), "");
      return load(Path.of(pathOf(jar.getJarFileURL()).toString(), entry), tags);
    }
    try (InputStream stream = resource.openStream()) {
      return load(stream, tags);
    }
  }

  /** An ONNX model's inputs, and then its nodes' results in the file's order. */
  public List<String> valueNames() {
    return Results.names(NativeCall.get(model, NativeMethods::Capstan_ModelValueNames));
  }

  /**
   * A model that gives these of an ONNX model's {@link #valueNames}, as for a new head. It has only
   * the nodes, inputs and variables that they need, and shares those variables with this one. Close
   * both, in any order.
   */
  public SavedModel withOutputs(String... names) {
    try (NativeCall call = new NativeCall()) {
      long outputs = call.names(List.of(names));
      return new SavedModel(
          call.check(Capstan_ModelWithOutputs(call.pointer(model), outputs, call.status())));
    }
  }

  /**
   * An ONNX model whose input has another shape of the same rank, in which -1 is any length. It
   * shares this one's variables. Close both, in any order. If the graph has the old length written
   * into it, as in a Reshape, calls with another one fail.
   */
  public SavedModel withInputShape(String input, long... dims) {
    return new SavedModel(
        NativeCall.get(
            model,
            (self, status) -> Capstan_ModelWithInputShape(self, input, dims, dims.length, status)));
  }

  /**
   * An ONNX model that takes any number of examples, where the file fixes that number. It shares
   * this one's variables. It is tried on made-up inputs, and refused unless each example gets the
   * result that it had.
   */
  public SavedModel withAnyBatch() {
    return new SavedModel(NativeCall.get(model, NativeMethods::Capstan_ModelWithAnyBatch));
  }

  /**
   * Saves a built layer for inference, as {@link #save} would a model whose one function, {@code
   * predict}, takes these inputs. The variables' keys are their paths under {@code model}.
   */
  public static void export(Layer layer, Path path, TensorSpec... inputs) {
    try (var predict = TracedFunction.builder().signature(inputs).ofLists(layer::callAll);
        var model = new SavedModel()) {
      model.add("model", layer).add("predict", predict).save(path);
    }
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

  /**
   * Writes the model with its variables' present values: as an ONNX file if the path ends in {@code
   * .onnx}, and otherwise as a SavedModel's directory. If that fails, an earlier save stays.
   */
  public void save(Path path) {
    NativeCall.run(model, (self, status) -> Capstan_SaveModel(self, NativeCall.path(path), status));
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

  private static String joined(String[] tags) {
    return tags.length == 0 ? null : String.join(",", tags);
  }

  private static boolean isFile(URL url) {
    return url.getProtocol().equals("file");
  }

  private static Path pathOf(URL file) throws IOException {
    try {
      return Path.of(file.toURI());
    } catch (URISyntaxException error) {
      throw new IOException(file + " is not a valid URL", error);
    }
  }

  private ModelFunction find(
      Map<String, ModelFunction> known, String name, BiFunction<Long, Long, Long> get) {
    model.requireOpen();
    return known.computeIfAbsent(name, absent -> new ModelFunction(NativeCall.get(model, get)));
  }
}
