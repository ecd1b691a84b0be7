namespace Capstan.Parity;

internal static class GradientPrograms
{
    public static void Tapes()
    {
        using var w = new Variable(Tensor.From([1f, 2f, 4f]));
        var (x, unused) = (Tensor.From([-1f, 0f, 2f]), Tensor.Scalar(1f));
        using var tape = new GradientTape(persistent: true);
        tape.Watch(x);
        var y = x.Clip(0, 2) / w;
        var rows = w.Gather(Tensor.From([2, 0, 2])).Square();
        Show(tape.Gradients(y, [x, w, unused]), tape.Gradients(y, [unused], Unconnected.Zeros));
        Show(tape.Gradient(y, w, outputGradient: x), tape.Jacobian(y, w), tape.Explain(y, unused));
        var sparse = tape.SparseGradients(rows, [w])[0]!;
        Show(sparse.Values, sparse.RowIndices, sparse.ToDense(), tape.WatchedVariables);
        Refuse(() => tape.Gradients([y], [w], [x, x]), () => tape.Gradient(y, w, unused));

        using var once = new GradientTape();
        var z = w * w;
        Show(once.Gradient(z, w));
        Refuse(() => once.Gradient(z, w));
    }

    public static void CustomGradients()
    {
        var x = Tensor.From([1f, 2f]);
        using var tape = new GradientTape(persistent: true);
        tape.Watch(x);
        var clipped = CustomGradient.Apply(x, (_, input) => input, (_, gradient) => gradient.Clip(-1, 1));
        var wrong = CustomGradient.Apply([x], (_, inputs) => inputs, (_, _) => []);
        Show(tape.Gradient(clipped * Tensor.From([5f, 0.5f]), x));
        Refuse(() => tape.Gradient(wrong[0], x));
    }

    public static void BranchesAndLoops()
    {
        using var function = new TracedFunction(
            x =>
            [
                ControlFlow.Cond(x[0].Sum() > 0, () => x[0].Square(), () => -x[0]),
                ControlFlow.Switch(x[0].Size(0), () => x[0], () => x[0] * 2),
                ControlFlow.While(v => v[0].Sum() < 20, v => [v[0] * 1.5], x[0])[0],
                x[0].Sum() / x[0].Size(0, x[0].DataType),
                x[0].Transpose(),
            ],
            signature: [new TensorSpec(DataType.Float32, Shape.Unknown)]);
        var input = Tensor.From([2f, 4f]);
        using var tape = new GradientTape();
        tape.Watch(input);
        var results = function.Call(input);
        Show(results, tape.Gradients(results, [input]), function.TraceCount);
        Refuse(
            () => function.Call(Tensor.Scalar(1)), () => function.Call(input, input),
            () => ControlFlow.Cond(input, () => input, () => input));
    }

    public static void Graphs()
    {
        using var graph = new Graph();
        using var session = new Session(graph);
        using var fed = new Variable(Tensor.From([1f, 5f]));
        var x = graph.Placeholder("x", DataType.Float32, [-1]);
        using (graph.AsDefault())
        {
            var y = (x / 2).Clip(0, 2).Reshape(1, -1).Sum();
            Show(graph.NodeNames, session.Run([y], [(x, fed)]));
            Refuse(() => graph.GetTensor("absent"), () => graph.GetTensor("x:y"), () => session.Run([y]));
        }
    }
}
