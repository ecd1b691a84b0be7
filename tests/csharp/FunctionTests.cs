namespace Capstan.Tests;

public sealed class FunctionTests : TestBase
{
    [Fact]
    public void AFunctionIsTracedOnceForEachSignatureAndSaysSo()
    {
        var messages = new List<string>();
        CapstanRuntime.SetLogCallback((_, message) => messages.Add(message));
        using var function = new TracedFunction(x => [x[0] * 2], "twice");
        function.Call(1f);
        Collect();
        Near(6, function.Call(3f)[0]);
        Near([2, 2], function.Call(Tensor.Ones([2]))[0]);
        CapstanRuntime.SetLogCallback(null);

        Assert.Equal(2, function.TraceCount);
        Assert.Equal(2, messages.Count(message => message.Contains("twice")));
    }

    [Fact]
    public void OneTraceServesEveryInputThatFitsTheSignature()
    {
        using var function = new TracedFunction(
            x =>
            {
                Assert.True(x[0].IsSymbolic);
                Assert.Equal(Shape.Create(-1, 2), x[0].Shape);
                Assert.Throws<FailedPreconditionException>(x[0].ToArray<float>);
                return [x[0].Sum()];
            },
            signature: [new TensorSpec(DataType.Float32, [-1, 2])],
            jitCompile: true);
        Near(2, function.Call(Tensor.Ones([1, 2]))[0]);
        Near(10, function.Call(Tensor.Ones([5, 2]))[0]);
        Assert.Throws<InvalidArgumentException>(() => function.Call(Tensor.Ones([5, 3])));
        Assert.Equal(1, function.TraceCount);
    }

    [Fact]
    public void AVariableCanBeMadeInATraceAndItsEffectsKeepTheirOrder()
    {
        Variable? total = null;
        using var function = new TracedFunction(x =>
        {
            using (TracedFunction.Suspend())
            {
                total = new Variable(Tensor.Ones([]));
            }

            var before = total.Read();
            total.AssignAdd(x[0]);
            return [before, total];
        });
        Near([1, 3], Tensor.Stack(function.Call(2f)));
        Near([3, 5], Tensor.Stack(function.Call(2f)));
        total!.Dispose();
    }

    [Fact]
    public void ACapturedVariableHasItsShapeInBranchesAndLoops()
    {
        using var w = new Variable(Tensor.From([1f, 2f]));
        Tensor Scale(Tensor x)
        {
            Assert.Equal(Shape.Create(2), w.Read().Shape);
            return x * w;
        }

        using var function = new TracedFunction(x => ControlFlow.While(
            loop => loop[0] < 3,
            loop => [loop[0] + 1, ControlFlow.Cond(loop[0] > 0, () => Scale(loop[1]), () => loop[1])],
            0,
            x[0]));
        using var tape = new GradientTape();
        Near([2, 4], tape.Gradient(function.Call(Tensor.Ones([2]))[1], w));
    }

    [Theory]
    [InlineData(0, 6)]
    [InlineData(1, 1)]
    [InlineData(9, -1)]
    public void ASwitchDifferentiatesTheBranchThatItTook(int index, double slope)
    {
        Tensor Choose(Tensor x) => ControlFlow.Switch(index, () => x * x, () => x + 1, () => -x);
        Near(slope, Run(traced: false, x => GradientOf(Choose, x), Tensor.Scalar(3f)));
        Near(slope, Run(traced: true, x => GradientOf(Choose, x), Tensor.Scalar(3f)));
    }

    [Fact]
    public void MistakesInATraceAreErrorsThatLeaveItUsable()
    {
        Tensor? leaked = null;
        var fail = true;
        using var function = new TracedFunction(x => fail ? throw new FormatException() : [leaked = (x[0] + 1).Keep()]);
        Assert.Throws<FormatException>(() => function.Call(1f));
        fail = false;
        Near(2, function.Call(1f)[0]);
        Assert.ThrowsAny<CapstanException>(() => leaked! + 1);
        leaked!.Dispose();

        Assert.Throws<InvalidArgumentException>(
            () => Run(traced: true, x => ControlFlow.Cond(x > 0, () => 1, () => 1.0), Tensor.Scalar(1f)));
        Assert.ThrowsAny<CapstanException>(() => Run(traced: true, _ => null!, Tensor.Scalar(1f)));
    }

    [Fact]
    public void RunawayRecursionIsAnError()
    {
        TracedFunction? function = null;
        using (function = new TracedFunction(x => function!.Call(Tensor.Concat([x[0], x[0][..1]]))))
        {
            // A small stack makes it quick.
            Exception? error = null;
            var thread = new Thread(() => error = Record.Exception(() => function.Call(Tensor.Ones([1]))), 1 << 20);
            thread.Start();
            thread.Join();
            Assert.IsType<ResourceExhaustedException>(error);
        }
    }

    [Fact]
    public void AGraphTakesGradientsForAnOpTypeAndForOneNode()
    {
        using var graph = new Graph();
        using var building = graph.AsDefault();
        var (x, unused) = (graph.Placeholder("x", DataType.Float32, []), graph.Placeholder("unused", DataType.Float32));
        var (first, second) = (x.Square(), x.Square());
        graph.SetOpGradient("Square", (node, gradients) => [gradients[0] * node.Outputs[0] * 100]);
        graph.SetNodeGradient(second, (node, gradients) => [gradients[0] * node.Inputs[0]]);
        Collect();
        var custom = graph.Gradients([first + second], [x, unused]);
        graph.SetOpGradient("Square", null);
        var builtIn = graph.Gradients([first], [x], [10])[0]!;

        using var session = new Session(graph);
        var results = session.Run([custom[0]!, builtIn], [(x, 3)]);
        Near(903, results[0]);
        Near(60, results[1]);
        Assert.Null(custom[1]);
        Assert.Contains("x", Assert.Throws<InvalidArgumentException>(() => session.Run([first])).Message);

        graph.SetNodeGradient(first, (_, _) => throw new FormatException());
        Assert.Throws<FormatException>(() => graph.Gradients([first], [x]));
    }

    [Fact]
    public void AGraphIsExportedAndImported()
    {
        using Graph original = new(), copy = new();
        string output;
        using (original.AsDefault())
        {
            output = original.NodeNameOf(original.Placeholder("x", DataType.Int32) * 2);
        }

        copy.Import(original.ToGraphDef(), prefix: "in");
        using var session = new Session(copy);
        Near(
            [2, 4],
            session.Run(
                [copy.GetTensor($"in/{output}:0")],
                [(copy.GetTensor("in/x"), Tensor.From([1, 2]))],
                [$"in/{output}"])[0]);
        Assert.Contains("in/x", copy.NodeNames);
        Assert.Throws<NotFoundException>(() => copy.GetTensor("x"));
        Assert.ThrowsAny<CapstanException>(() => copy.GetTensor("in/x:5"));
        Assert.Throws<InvalidArgumentException>(() => copy.Import([1, 2, 3]));
    }

    [Fact]
    public void AGraphDifferentiatesForVariablesAndRefusesWhatWouldBeSilentlyWrong()
    {
        using var w = new Variable(2f);
        using var graph = new Graph();
        using var building = graph.AsDefault();
        var x = graph.Placeholder("x", DataType.Float32, [2]);
        var slope = graph.Gradients([(x * w * w).Sum()], [w])[0]!;
        using var session = new Session(graph);
        Near(12, session.Run([slope], [(x, Tensor.From([1f, 2f]))])[0]);

        var error = Assert.Throws<InvalidArgumentException>(
            () => session.Run([slope], [(x, Tensor.From([1f, 2f, 3f]))]));
        Assert.Contains("'x:0' is float32[2], so it cannot be fed float32[3]", error.Message);
        Assert.Throws<NotFoundException>(() => graph.SetOpGradient("square", (_, gradients) => gradients));
        Assert.Throws<ArgumentException>(() => graph.GetTensor("x:a"));
    }

    [Fact]
    public void ANumberTakesTheSignaturesDataType()
    {
        using var half = new TracedFunction(x => [x[0] / 2], signature: [new(DataType.Float32, [])]);
        Near(1.5, half.Call(3)[0]);
    }
}
