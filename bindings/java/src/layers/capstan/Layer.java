package capstan;

import java.util.Arrays;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.function.BiConsumer;

/**
 * A function with variables. To write your own, register its parts in the constructor and use them
 * in {@link #forward}:
 *
 * <pre>{@code
 * final class Residual extends Layer {
 *   private final Dense inner = add("inner", new Dense(64, Activation.RELU));
 *
 *   protected Tensor forward(Tensor input, boolean training) {
 *     return input.add(inner.call(input, training));
 *   }
 * }
 * }</pre>
 *
 * <p>The built-in layers make their variables in their first call, with the type of their input.
 */
public abstract class Layer implements AutoCloseable {
  /** Layers and variables. It is replaced rather than changed, so readers need no lock. */
  private volatile Map<String, Object> parts = new LinkedHashMap<>();

  private volatile boolean closed;

  /** A layer with no parts yet. */
  protected Layer() {}

  /** Computes the output. */
  protected abstract Tensor forward(Tensor input, boolean training);

  /** Makes another layer a part of this one, which is then listed, saved and closed with it. */
  protected final <T extends Layer> T add(String name, T layer) {
    register(name, layer);
    return layer;
  }

  /** Makes a variable a part of this layer, which is then listed, saved and closed with it. */
  protected final Variable add(String name, Variable variable) {
    register(name, variable);
    return variable;
  }

  /** Adds a new trainable float32 variable. It is made at once, even inside a trace. */
  protected final Variable add(String name, Initializer initializer, long... dims) {
    return add(name, Variable.initialized(name, () -> initializer.create(dims)));
  }

  /** Applies the layer for inference. */
  public final Tensor call(Operand input) {
    return call(input, false);
  }

  /** Applies the layer. Dropout and batch normalisation behave differently in training. */
  public final Tensor call(Operand input, boolean training) {
    requireOpen();
    return forward(input instanceof Variable variable ? variable.read() : (Tensor) input, training);
  }

  /**
   * Makes the variables now, by a call on zeros in which an unknown batch size is 1. If any other
   * dimension is unknown, the call is traced instead.
   */
  @SuppressWarnings("try")
  public final void build(TensorSpec input) {
    long[] dims = input.shape().dims();
    try (TensorScope scope = new TensorScope()) {
      if (dims == null || Arrays.stream(dims).skip(1).anyMatch(dim -> dim == Shape.UNKNOWN_SIZE)) {
        try (Graph graph = new Graph();
            Region traced = graph.asDefault()) {
          call(graph.placeholder("input", input).toTensor());
        }
      } else {
        try (Region eager = CapstanRuntime.runEagerly()) {
          call(Tensor.zeros(input.dataType(), Arrays.stream(dims).map(Math::abs).toArray()));
        }
      }
    }
  }

  /** Whether it has all of its variables. Override this if yours makes some in its first call. */
  public boolean isBuilt() {
    return parts.values().stream()
        .allMatch(part -> !(part instanceof Layer layer) || layer.isBuilt());
  }

  /** Each variable once, by a path such as {@code inner/kernel}, in the order of the parts. */
  public final Map<String, Variable> namedVariables() {
    Map<Variable, String> paths = new LinkedHashMap<>();
    forEachVariable("", paths::putIfAbsent);
    Map<String, Variable> named = new LinkedHashMap<>();
    paths.forEach((variable, path) -> named.put(path, variable));
    return Collections.unmodifiableMap(named);
  }

  /** Each variable once. */
  public final List<Variable> variables() {
    Set<Variable> distinct = new LinkedHashSet<>();
    forEachVariable(null, (variable, path) -> distinct.add(variable));
    return List.copyOf(distinct);
  }

  /** The variables that training should change. */
  public final List<Variable> trainableVariables() {
    return variables().stream().filter(Variable::isTrainable).toList();
  }

  /** Closes its layers and variables. */
  @Override
  public void close() {
    closed = true;
    for (Object part : parts.values()) {
      if (part instanceof Layer layer) {
        layer.close();
      } else {
        ((Variable) part).close();
      }
    }
  }

  /** A layer that is not built has no variables, so saving or restoring it would do nothing. */
  final Layer requireBuilt(String name) {
    if (isBuilt()) {
      return this;
    }
    parts.forEach(
        (inner, part) -> {
          if (part instanceof Layer layer) {
            layer.requireBuilt(name + "/" + inner);
          }
        });
    throw new IllegalStateException(
        "the layer for " + name + " does not have all its variables yet; call or build it first");
  }

  /** Gives each variable with its path, or with null if {@code prefix} is null. */
  void forEachVariable(String prefix, BiConsumer<Variable, String> action) {
    requireOpen();
    parts.forEach(
        (name, part) -> {
          if (part instanceof Layer layer) {
            layer.forEachVariable(prefix == null ? null : prefix + name + "/", action);
          } else {
            action.accept((Variable) part, prefix == null ? null : prefix + name);
          }
        });
  }

  private synchronized void register(String name, Object part) {
    Objects.requireNonNull(part, "the part is null");
    if (name.isEmpty() || parts.containsKey(name)) {
      throw new IllegalArgumentException("a part needs a name of its own, not '" + name + "'");
    }
    Map<String, Object> grown = new LinkedHashMap<>(parts);
    grown.put(name, part);
    parts = grown;
  }

  private void requireOpen() {
    if (closed) {
      throw new IllegalStateException("this Layer has been closed");
    }
  }
}
