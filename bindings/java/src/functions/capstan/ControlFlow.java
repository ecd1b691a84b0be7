package capstan;

import static capstan.interop.NativeMethods.Capstan_Cond;
import static capstan.interop.NativeMethods.Capstan_Switch;
import static capstan.interop.NativeMethods.Capstan_While;

import java.util.ArrayList;
import java.util.List;
import java.util.function.Function;
import java.util.function.Supplier;

/**
 * Branches and loops that depend on tensors, differentiable to any order. In a trace each becomes
 * one op; outside one they simply call the functions that apply. Each function runs in a scope of
 * its own, from which only its results come out.
 */
public final class ControlFlow {
  private ControlFlow() {}

  /** The result of one of two branches, chosen by a bool scalar. */
  public static Tensor cond(
      Operand condition, Supplier<? extends Operand> ifTrue, Supplier<? extends Operand> ifFalse) {
    return condAll(condition, asList(ifTrue), asList(ifFalse)).get(0);
  }

  /** The same for branches with any number of results, which must agree in number and type. */
  public static List<Tensor> condAll(
      Operand condition,
      Supplier<? extends List<? extends Operand>> ifTrue,
      Supplier<? extends List<? extends Operand>> ifFalse) {
    try (NativeCall call = new NativeCall()) {
      return call.tensors(
          Capstan_Cond(
              call.frame(),
              call.value(condition),
              branch(call, ifTrue),
              branch(call, ifFalse),
              call.status()));
    }
  }

  /** The result of the branch at an int32 index, or of the last one if that is out of range. */
  public static Tensor switchCase(Operand index, List<Supplier<? extends Operand>> branches) {
    List<Supplier<? extends List<? extends Operand>>> ofLists = new ArrayList<>();
    branches.forEach(branch -> ofLists.add(asList(branch)));
    return switchCaseAll(index, ofLists).get(0);
  }

  /** The same for branches with any number of results, which must agree in number and type. */
  public static List<Tensor> switchCaseAll(
      Operand index, List<Supplier<? extends List<? extends Operand>>> branches) {
    try (NativeCall call = new NativeCall()) {
      long[] callbacks = NativeCall.map(branches, branch -> branch(call, branch));
      return call.tensors(
          Capstan_Switch(
              call.frame(), call.value(index), callbacks, callbacks.length, call.status()));
    }
  }

  /**
   * Replaces the values by what {@code body} makes of them for as long as {@code condition} gives
   * true, and returns the last ones. Their types must stay the same; their shapes may change.
   */
  public static List<Tensor> whileLoop(
      Function<List<Tensor>, ? extends Operand> condition,
      Function<List<Tensor>, ? extends List<? extends Operand>> body,
      List<? extends Operand> initialValues) {
    try (NativeCall call = new NativeCall()) {
      return call.tensors(
          Capstan_While(
              call.frame(),
              call.temporary(Invocation.callback(values -> List.of(condition.apply(values)))),
              call.temporary(Invocation.callback(body)),
              call.values(initialValues),
              initialValues.size(),
              call.status()));
    }
  }

  private static Supplier<List<Operand>> asList(Supplier<? extends Operand> branch) {
    return () -> List.of(branch.get());
  }

  private static long branch(NativeCall call, Supplier<? extends List<? extends Operand>> branch) {
    return call.temporary(Invocation.callback(none -> branch.get()));
  }
}
