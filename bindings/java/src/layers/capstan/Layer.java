package capstan;

import static capstan.interop.NativeMethods.Capstan_LayerAddLayer;
import static capstan.interop.NativeMethods.Capstan_LayerAddVariable;
import static capstan.interop.NativeMethods.Capstan_LayerBuild;
import static capstan.interop.NativeMethods.Capstan_LayerCall;
import static capstan.interop.NativeMethods.Capstan_LayerCallAll;
import static capstan.interop.NativeMethods.Capstan_LayerRegularizationLoss;
import static capstan.interop.NativeMethods.Capstan_LayerRegularize;
import static capstan.interop.NativeMethods.Capstan_LayerSetTrainable;
import static capstan.interop.NativeMethods.Capstan_LayerVariables;
import static capstan.interop.NativeMethods.Capstan_NewHostLayer;
import static capstan.interop.NativeMethods.Capstan_NewLayer;

import capstan.interop.NativeMethods;
import java.lang.ref.Reference;
import java.lang.ref.WeakReference;
import java.util.Arrays;
import java.util.Collections;
import java.util.Iterator;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.BiFunction;
import java.util.function.LongFunction;
import java.util.function.ObjLongConsumer;

/**
 * A function with variables. To write your own, add its parts in the constructor and use them in
 * {@link #forward}, or in {@link #forwardAll} for several inputs or outputs:
 *
 * <pre>{@code
 * final class Skip extends Layer {
 *   private final Dense inner = add("inner", new Dense(64, Activation.RELU));
 *
 *   protected Tensor forward(Tensor input, boolean training) {
 *     return input.add(inner.call(input, training));
 *   }
 * }
 * }</pre>
 *
 * <p>A built-in layer makes its variables in its first call. A layer owns its parts. One that is a
 * part of several is closed with the last of them.
 */
public abstract class Layer extends WeightMethods implements AutoCloseable, LayerPart {
  final Handle handle;
  final HeldParts held = new HeldParts();
  final AtomicInteger holders = new AtomicInteger();
  private volatile boolean settled;

  /** A layer with no parts yet. */
  protected Layer() {
    // If native code held this strongly, the collector could free neither.
    WeakReference<Layer> self = new WeakReference<>(this);
    try (NativeCall call = new NativeCall()) {
      long forward =
          call.temporary(Invocation.callbackInCallersScope(inputs -> self.get().run(inputs)));
      long isBuilt =
          call.temporary(Invocation.callback(none -> List.of(Tensor.scalar(self.get().isBuilt()))));
      String name = getClass().getSimpleName();
      long layer =
          Capstan_NewHostLayer(name.isEmpty() ? "Layer" : name, forward, isBuilt, 0, call.status());
      handle = Handle.of("Layer", call.check(layer), NativeMethods::Capstan_DeleteLayer);
    }
    settled = true;
  }

  Layer(String kind, String arguments) {
    this(status -> Capstan_NewLayer(kind, arguments, status));
  }

  Layer(LongFunction<Long> create) {
    handle = Handle.of("Layer", NativeCall.get(create), NativeMethods::Capstan_DeleteLayer);
  }

  /** Computes the output of a layer that takes and gives one tensor. */
  protected Tensor forward(Tensor input, boolean training) {
    throw new IllegalStateException(
        getClass().getSimpleName() + " must override forward or forwardAll");
  }

  /** Computes any number of outputs. An input is null where {@link #callAll} was given null. */
  protected List<? extends Operand> forwardAll(List<Tensor> inputs, boolean training) {
    if (inputs.size() != 1 || inputs.get(0) == null) {
      throw new InvalidArgumentException(
          getClass().getSimpleName() + " takes one input, but got " + inputs.size());
    }
    return Collections.singletonList(forward(inputs.get(0), training));
  }

  /** Makes a layer or a variable a part of this layer, which is then listed and saved with it. */
  protected final <T extends LayerPart> T add(String name, T part) {
    register(name, part, false);
    return part;
  }

  /** Adds a new trainable float32 variable. It is made at once, even inside a trace. */
  protected final Variable add(String name, Initializer initializer, long... dims) {
    return add(name, Variable.initialized(name, () -> initializer.create(dims)));
  }

  /** Adds a variable that must never be trained, such as a moving average. */
  protected final Variable addState(String name, Variable variable) {
    register(name, variable, true);
    return variable;
  }

  /** Applies the layer for inference. */
  public final Tensor call(Operand input) {
    return call(input, false);
  }

  /** Gives the first output. Dropout and batch normalisation behave differently in training. */
  public final Tensor call(Operand input, boolean training) {
    try (NativeCall call = new NativeCall()) {
      long layer = call.pointer(handle);
      Tensor output =
          call.tensor(Capstan_LayerCall(call.frame(), layer, call.value(input), training));
      settle();
      return output;
    }
  }

  /** Applies the layer for inference to any number of inputs. */
  public final List<Tensor> callAll(List<? extends Operand> inputs) {
    return callAll(inputs, false);
  }

  /** Applies the layer to any number of inputs, of which an optional one may be null. */
  public final List<Tensor> callAll(List<? extends Operand> inputs, boolean training) {
    try (NativeCall call = new NativeCall()) {
      long layer = call.pointer(handle);
      long[] values = call.optionalValues(Objects.requireNonNull(inputs, "inputs"));
      List<Tensor> outputs =
          call.tensors(
              Capstan_LayerCallAll(
                  call.frame(), layer, values, values.length, training, call.status()));
      settle();
      return outputs;
    }
  }

  /**
   * Makes the variables now, by a call on zeros. It is traced if more than the batch size is
   * unknown.
   */
  @SuppressWarnings("try")
  public final void build(TensorSpec... inputs) {
    FlatSpecs specs = FlatSpecs.of(List.of(inputs));
    try (TensorScope scope = new TensorScope()) {
      NativeCall.run(
          handle,
          (layer, status) ->
              Capstan_LayerBuild(
                  layer,
                  specs.types(),
                  specs.ranks(),
                  inputs.length,
                  specs.dims(),
                  specs.dims().length,
                  status));
    }
    settle();
  }

  /**
   * Lists the layers in it, with their output shapes and the numbers of their parameters. It is
   * built for the inputs. With none, it must have been, and the shapes go by its first call.
   */
  public final ModelSummary summary(TensorSpec... inputs) {
    ModelSummary summary = new ModelSummary(handle, inputs);
    settle();
    return summary;
  }

  /** Whether it has all of its variables. Override this if yours makes some in its first call. */
  public boolean isBuilt() {
    return ask(NativeMethods::Capstan_LayerIsBuilt);
  }

  /** Whether it is trained, and not frozen. */
  public final boolean isTrainable() {
    return ask(NativeMethods::Capstan_LayerIsTrainable);
  }

  /** Freezes or unfreezes every layer and weight in it, those that are made later included. */
  public final void setTrainable(boolean trainable) {
    NativeCall.run(
        handle, (layer, status) -> Capstan_LayerSetTrainable(layer, null, trainable, status));
  }

  /** The same for the layer at a path, or else the weights whose paths or names start with it. */
  public final void setTrainable(String path, boolean trainable) {
    Objects.requireNonNull(path, "path");
    try (NativeCall call = new NativeCall()) {
      Capstan_LayerSetTrainable(call.pointer(handle), path, trainable, call.status());
      call.checkUsage();
    }
  }

  /** Each of {@link #variables} by a path such as {@code inner/kernel}. */
  public final Map<String, Variable> namedVariables() {
    long[] items = Results.items(ask(NativeMethods::Capstan_LayerNamedVariables));
    Iterator<Variable> variables =
        held.adopt(Arrays.copyOfRange(items, 1, items.length)).iterator();
    Map<String, Variable> named = new LinkedHashMap<>();
    Results.names(items[0]).forEach(path -> named.put(path, variables.next()));
    return Collections.unmodifiableMap(named);
  }

  /**
   * Each variable once, in the order of the parts.
   *
   * @throws IllegalStateException if a layer is not built, or uses one that it did not add
   */
  public final List<Variable> variables() {
    return list(false);
  }

  /** Those of {@link #variables} that are trainable now. */
  public final List<Variable> trainableVariables() {
    return list(true);
  }

  /**
   * Puts a penalty on weights of this layer, those made later included, in place of any that it
   * had. A weight takes that of the innermost layer that chooses it. A fit adds the penalties to
   * its loss.
   *
   * @param patterns paths or names of weights, in which {@code *} stands for any text. None stands
   *     for the kernels and embeddings.
   * @return this layer
   */
  public final Layer regularize(Regularizer regularizer, String... patterns) {
    use(
        (call, self) -> {
          long names = call.names(List.of(patterns));
          Capstan_LayerRegularize(
              self, regularizer.l1Factor(), regularizer.l2Factor(), names, call.status());
          call.checkUsage();
        });
    return this;
  }

  /**
   * The sum of its trainable weights' penalties, to add to a loss after the layer's call. It is
   * float32 unless the weights are float64.
   */
  public final Tensor regularizationLoss() {
    try (NativeCall call = new NativeCall()) {
      return call.tensor(Capstan_LayerRegularizationLoss(call.frame(), call.pointer(handle)));
    } finally {
      Reference.reachabilityFence(this);
    }
  }

  /** Closes it and its parts. While another layer has it as a part, that is left to the other. */
  @Override
  public void close() {
    if (holders.get() == 0) {
      handle.close();
      held.release();
    }
  }

  /** Takes charge of the variables that the library made, so that their size is accounted for. */
  void settle() {
    if (!settled) {
      settled = true;
      try {
        settleParts();
      } catch (IllegalStateException closedMeanwhile) {
        settled = false;
      }
    }
    Reference.reachabilityFence(this);
  }

  void settleParts() {
    variables();
  }

  private List<? extends Operand> run(List<Tensor> inputs) {
    try (Tensor training = inputs.get(inputs.size() - 1)) {
      return forwardAll(inputs.subList(0, inputs.size() - 1), training.toBoolean());
    }
  }

  private List<Variable> list(boolean trainableOnly) {
    return held.adopt(
        Results.items(
            ask((layer, status) -> Capstan_LayerVariables(layer, trainableOnly, status))));
  }

  private void register(String name, LayerPart part, boolean isState) {
    Objects.requireNonNull(part, "the part is null");
    try (NativeCall call = new NativeCall()) {
      long self = call.pointer(handle);
      if (part instanceof Layer layer) {
        Capstan_LayerAddLayer(self, name, call.pointer(layer.handle), call.status());
      } else {
        Capstan_LayerAddVariable(self, name, call.pointer((Variable) part), isState, call.status());
      }
      call.checkUsage();
    }
    held.hold(part);
  }

  @Override
  void use(ObjLongConsumer<NativeCall> action) {
    try (NativeCall call = new NativeCall()) {
      action.accept(call, call.pointer(handle));
    } finally {
      Reference.reachabilityFence(this);
    }
  }

  @Override
  <T> T ask(BiFunction<Long, Long, T> question) {
    try (NativeCall call = new NativeCall()) {
      T answer = question.apply(call.pointer(handle), call.status());
      call.checkUsage();
      return answer;
    } finally {
      Reference.reachabilityFence(this);
    }
  }
}
