package capstan;

import static capstan.interop.NativeMethods.Capstan_DeleteFunction;
import static capstan.interop.NativeMethods.Capstan_FunctionCall;
import static capstan.interop.NativeMethods.Capstan_FunctionSetSignature;
import static capstan.interop.NativeMethods.Capstan_FunctionTraceCount;
import static capstan.interop.NativeMethods.Capstan_NewFunction;

import capstan.interop.NativeMethods;
import java.lang.ref.Reference;
import java.lang.ref.WeakReference;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.Objects;
import java.util.function.BiFunction;
import java.util.function.Function;
import java.util.function.Supplier;

/**
 * A Java function that is recorded as a graph, and from then on runs in one native call. The Java
 * code runs once for each new signature of types and shapes, on symbolic tensors. Outer tensors and
 * variables that it uses are captured, and its side effects keep their order. It may hold tapes,
 * optimizer steps and {@link ControlFlow}, and is differentiable. Threads may share it.
 */
public final class TracedFunction implements AutoCloseable {
  private final Handle handle;
  private final BackwardKeeper backwards = new BackwardKeeper();
  private final Function<List<Tensor>, ? extends List<? extends Operand>> body;

  private TracedFunction(
      Builder options, Function<List<Tensor>, ? extends List<? extends Operand>> body) {
    this.body = Objects.requireNonNull(body, "body");
    // The body often refers to the object that holds this one. If native code held it strongly, the
    // collector could free neither.
    WeakReference<TracedFunction> self = new WeakReference<>(this);
    try (NativeCall call = new NativeCall()) {
      long callback = call.temporary(Invocation.callback(inputs -> trace(self.get(), inputs)));
      long function =
          Capstan_NewFunction(callback, options.name, options.jitCompile, call.status());
      handle =
          Handle.of("TracedFunction", call.check(function), NativeMethods::Capstan_DeleteFunction);
      if (options.signature != null) {
        setSignature(call, options.signature);
      }
    }
  }

  /** Starts on a function with a name, a fixed signature or further optimisation. */
  public static Builder builder() {
    return new Builder();
  }

  /** A function of no inputs and one result. */
  public static TracedFunction of(Supplier<? extends Operand> body) {
    return builder().of(body);
  }

  /** A function of one input and one result. */
  public static TracedFunction of(Function<Tensor, ? extends Operand> body) {
    return builder().of(body);
  }

  /** A function of two inputs and one result. */
  public static TracedFunction of(BiFunction<Tensor, Tensor, ? extends Operand> body) {
    return builder().of(body);
  }

  /** A function of any number of inputs and results. */
  public static TracedFunction ofLists(
      Function<List<Tensor>, ? extends List<? extends Operand>> body) {
    return builder().ofLists(body);
  }

  /** Calls it and returns its first result, or null if it has none. */
  public Tensor call(Operand... inputs) {
    return Results.first(callAll(Arrays.asList(inputs)));
  }

  /** Calls it and returns all of its results. */
  public List<Tensor> callAll(List<? extends Operand> inputs) {
    try (NativeCall call = new NativeCall()) {
      return call.tensors(
          Capstan_FunctionCall(
              call.frame(),
              call.pointer(handle),
              call.values(inputs),
              inputs.size(),
              call.status()));
    } finally {
      backwards.shareWithRecorders();
      Reference.reachabilityFence(this);
    }
  }

  /** How many times it has been traced. */
  public int traceCount() {
    return handle.query(NativeMethods::Capstan_FunctionTraceCount);
  }

  /** Frees its graphs, and lets go of what they captured. */
  @Override
  public void close() {
    handle.close();
  }

  /** For a model to add it. That must keep this object reachable. */
  Handle handleForModel() {
    backwards.offerToModels();
    return handle;
  }

  private static List<? extends Operand> trace(TracedFunction function, List<Tensor> inputs) {
    if (function == null) {
      throw new IllegalStateException("the TracedFunction has been collected");
    }
    ThreadState.current().keepBackwardsIn(function.backwards);
    return function.body.apply(inputs);
  }

  private void setSignature(NativeCall call, List<TensorSpec> specs) {
    FlatSpecs flat = FlatSpecs.of(specs);
    long[] dims = flat.dims();
    Capstan_FunctionSetSignature(
        call.pointer(handle),
        flat.types(),
        flat.ranks(),
        specs.size(),
        dims,
        dims.length,
        call.status());
    call.check();
  }

  /** The options of a traced function. */
  public static final class Builder {
    private String name = "function";
    private List<TensorSpec> signature;
    private boolean jitCompile;

    private Builder() {}

    /** The name that errors, logs and saved files show. */
    public Builder name(String name) {
      this.name = Objects.requireNonNull(name, "name");
      return this;
    }

    /** One trace then serves all inputs that fit these specs, and any others are an error. */
    public Builder signature(TensorSpec... inputs) {
      signature = List.of(inputs);
      return this;
    }

    /** Whether to optimise for the first run even under {@link Optimization#WHEN_REUSED}. */
    public Builder jitCompile(boolean jitCompile) {
      this.jitCompile = jitCompile;
      return this;
    }

    /** Makes a function of no inputs and one result. */
    public TracedFunction of(Supplier<? extends Operand> body) {
      return ofArity(0, inputs -> body.get());
    }

    /** Makes a function of one input and one result. */
    public TracedFunction of(Function<Tensor, ? extends Operand> body) {
      return ofArity(1, inputs -> body.apply(inputs.get(0)));
    }

    /** Makes a function of two inputs and one result. */
    public TracedFunction of(BiFunction<Tensor, Tensor, ? extends Operand> body) {
      return ofArity(2, inputs -> body.apply(inputs.get(0), inputs.get(1)));
    }

    /** Makes a function of any number of inputs and results. */
    public TracedFunction ofLists(Function<List<Tensor>, ? extends List<? extends Operand>> body) {
      return new TracedFunction(this, body);
    }

    private TracedFunction ofArity(int arity, Function<List<Tensor>, Operand> body) {
      String label = name;
      return ofLists(
          inputs -> {
            if (inputs.size() != arity) {
              throw new IllegalArgumentException(
                  label + " takes " + arity + " inputs, but was given " + inputs.size());
            }
            return Collections.singletonList(body.apply(inputs));
          });
    }
  }
}
