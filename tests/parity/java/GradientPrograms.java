import capstan.ControlFlow;
import capstan.CustomGradient;
import capstan.DataType;
import capstan.Gradient;
import capstan.GradientTape;
import capstan.Graph;
import capstan.Operation;
import capstan.Output;
import capstan.Session;
import capstan.Shape;
import capstan.Tensor;
import capstan.TensorSpec;
import capstan.TracedFunction;
import capstan.Unconnected;
import capstan.Variable;
import java.util.List;
import java.util.Map;

final class GradientPrograms extends Programs {
  public static void tapes() {
    Tensor x = Tensor.of(-1f, 0f, 2f);
    Tensor unused = Tensor.scalar(1f);
    try (var w = new Variable(Tensor.of(1f, 2f, 4f));
        var tape = GradientTape.persistent()) {
      tape.watch(x);
      Tensor y = x.clip(0, 2).div(w);
      Tensor rows = w.gather(Tensor.of(2, 0, 2)).square();
      show(tape.gradients(y, List.of(x, w, unused)));
      show(tape.gradients(y, List.of(unused), Unconnected.ZEROS));
      show(tape.gradients(List.of(y), List.of(w), List.of(x), Unconnected.NULL));
      show(tape.jacobian(y, w), tape.explain(y, unused).orElseThrow());
      Gradient sparse = tape.sparseGradients(rows, List.of(w)).get(0);
      show(sparse.values(), sparse.rowIndices(), sparse.toDense(), tape.watchedVariables());
      refuse(
          () -> tape.gradients(List.of(y), List.of(w), List.of(x, x), Unconnected.NULL),
          () -> tape.gradients(List.of(y), List.of(w), List.of(unused), Unconnected.NULL));

      try (var once = new GradientTape()) {
        Tensor z = w.mul(w);
        show(once.gradient(z, w));
        refuse(() -> once.gradient(z, w));
      }
    }
  }

  public static void customGradients() {
    Tensor x = Tensor.of(1f, 2f);
    try (var tape = GradientTape.persistent()) {
      tape.watch(x);
      Tensor clipped = CustomGradient.apply(x, (c, input) -> input, (c, dy) -> dy.clip(-1, 1));
      List<Tensor> wrong = CustomGradient.apply(List.of(x), (c, in) -> in, (c, dy) -> List.of());
      show(tape.gradient(clipped.mul(Tensor.of(5f, 0.5f)), x));
      refuse(() -> tape.gradient(wrong.get(0), x));
    }
  }

  private static List<Tensor> branchAndLoop(Tensor x) {
    return List.of(
        ControlFlow.cond(x.sum().greater(0), x::square, x::neg),
        ControlFlow.switchCase(x.size(0), List.of(() -> x, () -> x.mul(2))),
        ControlFlow.whileLoop(
                v -> v.get(0).sum().less(20), v -> List.of(v.get(0).mul(1.5)), List.of(x))
            .get(0),
        x.sum().div(x.size(0, x.dataType())),
        x.transpose());
  }

  public static void branchesAndLoops() {
    Tensor input = Tensor.of(2f, 4f);
    try (var function =
            TracedFunction.builder()
                .signature(new TensorSpec(DataType.FLOAT32, Shape.UNKNOWN))
                .ofLists(x -> branchAndLoop(x.get(0)));
        var tape = new GradientTape()) {
      tape.watch(input);
      List<Tensor> results = function.callAll(List.of(input));
      show(results, tape.gradients(results, List.of(input), null, Unconnected.NULL));
      show(function.traceCount());
      refuse(
          () -> function.callAll(List.of(Tensor.scalar(1))),
          () -> function.callAll(List.of(input, input)),
          () -> ControlFlow.cond(input, () -> input, () -> input));
    }
  }

  public static void graphs() {
    try (var graph = new Graph();
        var session = new Session(graph);
        var fed = new Variable(Tensor.of(1f, 5f))) {
      Output x = graph.placeholder("x", TensorSpec.of(DataType.FLOAT32, -1));
      try (var building = graph.asDefault()) {
        Output y = graph.output(x.toTensor().div(2).clip(0, 2).reshape(1, -1).sum());
        show(graph.operations().stream().map(Operation::name).toList());
        show(session.run(Map.of(x, fed), y));
        refuse(
            () -> graph.output("absent"),
            () -> graph.output("x:y"),
            () -> session.run(Map.of(), y));
      }
    }
  }
}
