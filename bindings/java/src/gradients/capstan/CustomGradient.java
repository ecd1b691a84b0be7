package capstan;

import static capstan.interop.NativeMethods.Capstan_CustomGradient;
import static capstan.interop.NativeMethods.Capstan_InvocationSave;
import static capstan.interop.NativeMethods.Capstan_InvocationVariables;

import java.lang.ref.Reference;
import java.util.Collections;
import java.util.List;
import java.util.Objects;
import java.util.function.BiFunction;

/**
 * Runs a function with a gradient of your own.
 *
 * <pre>{@code
 * Tensor y = CustomGradient.apply(x, (context, in) -> in, (context, dy) -> dy.clip(-1, 1));
 * }</pre>
 *
 * <p>Each of the two functions runs in a scope of its own, so the backward one gets its tensors
 * from {@link ForwardContext#save} rather than by capturing them. What either throws reaches the
 * caller unchanged.
 */
public final class CustomGradient {
  private CustomGradient() {}

  /** Applies a function of one input and one result. */
  public static Tensor apply(
      Operand input,
      BiFunction<ForwardContext, Tensor, ? extends Operand> forward,
      BiFunction<BackwardContext, Tensor, ? extends Operand> backward) {
    Objects.requireNonNull(backward, "backward");
    return apply(
            List.of(input),
            (context, inputs) -> List.of(forward.apply(context, inputs.get(0))),
            (context, gradients) ->
                Collections.singletonList(backward.apply(context, gradients.get(0))))
        .get(0);
  }

  /**
   * Applies a function of any number of inputs and results.
   *
   * @param inputs every watched tensor that {@code forward} uses
   * @param backward gets a gradient for each result, zeros where none arrived. It returns one, or
   *     null, for each input and then for each of {@link BackwardContext#variables}
   */
  public static List<Tensor> apply(
      List<? extends Operand> inputs,
      BiFunction<ForwardContext, List<Tensor>, ? extends List<? extends Operand>> forward,
      BiFunction<BackwardContext, List<Tensor>, ? extends List<? extends Operand>> backward) {
    Objects.requireNonNull(backward, "backward");
    try (NativeCall call = new NativeCall()) {
      long run =
          call.temporary(
              Invocation.callback((at, in) -> forward.apply(new ForwardContext(at), in)));
      var held = new BackwardKeeper.Backward<>(backward);
      long differentiate =
          call.temporary(
              Invocation.callback((at, in) -> held.function().apply(new BackwardContext(at), in)));
      return call.tensors(
          Capstan_CustomGradient(
              call.frame(), run, differentiate, call.values(inputs), inputs.size(), call.status()));
    } finally {
      Reference.reachabilityFence(backward);
    }
  }

  /** What the forward function may do while it runs. */
  public static final class ForwardContext {
    private final Invocation invocation;

    private ForwardContext(Invocation invocation) {
      this.invocation = invocation;
    }

    /** Keeps values for the backward function, whatever becomes of their scope. */
    public void save(Operand... values) {
      try (NativeCall call = new NativeCall()) {
        for (Operand value : values) {
          Capstan_InvocationSave(invocation.pointer(), call.value(value));
        }
      }
    }
  }

  /** What the backward function may read while it runs. */
  public static final class BackwardContext {
    private final Invocation invocation;
    private final List<Tensor> saved;
    private List<Variable> variables;

    private BackwardContext(Invocation invocation) {
      this.invocation = invocation;
      saved = invocation.saved();
    }

    /** The values that the forward function saved, in order. */
    public List<Tensor> saved() {
      return saved;
    }

    /** The trainable variables that the forward function read, in order. */
    public List<Variable> variables() {
      if (variables == null) {
        variables = Results.variables(Capstan_InvocationVariables(invocation.pointer()));
        variables.forEach(invocation::closeAfterwards);
      }
      return variables;
    }
  }
}
