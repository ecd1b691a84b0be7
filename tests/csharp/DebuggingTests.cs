using System.Runtime.CompilerServices;
using System.Text.Json;

namespace Capstan.Tests;

public sealed class DebuggingTests : TestBase
{
    [Theory]
    [InlineData(false)]
    [InlineData(true)]
    public void AnErrorInALayerOfOnesOwnNamesItsPathAndInputs(bool traced)
    {
        using var model = new Sequential(new Flatten(), new Own(x => x.MatMul(x)));
        var error = Assert.Throws<InvalidArgumentException>(() => Run(traced, x => model.Call(x), Tensor.Ones([2, 3])));
        Assert.Contains("\n  in layer Sequential/1 (Own), called with float32[2,3]", error.Message);
        Assert.Equal(traced, error.Message.EndsWith($"traced at {Line(-3)}", StringComparison.Ordinal));
    }

    [Fact]
    public void AnExceptionOfOnesOwnStaysTheSameAndLearnsItsLayer()
    {
        const string Place = "Sequential/0/0 (Own), called with float32[1]";
        foreach (var thrown in new Exception[] { new FormatException("no"), new AbortedException("no") })
        {
            using var model = new Sequential(new Outer(new Own(_ => throw thrown)));
            Assert.Same(thrown, Record.Exception(() => model.Call(Tensor.Ones([1]))));
            Assert.Equal(thrown is FormatException ? "no" : $"no\n  in layer {Place}", thrown.Message);
            Assert.Equal(thrown is FormatException ? Place : null, thrown.Data["Capstan.Layer"]);
        }
    }

    [Fact]
    public void ALayerThatIsCalledDirectlyIsFoundByTheTreeAndTheStack()
    {
        using var model = new Direct(new Own(x => x.MatMul(x)));
        model.Call(Tensor.Ones([1, 2]));
        var inDense = Assert.Throws<InvalidArgumentException>(() => model.Call(Tensor.Ones([1, 3])));
        Assert.EndsWith("in layer Direct/dense (Dense), called with float32[1,3]", inDense.Message);
        var inOwn = Assert.Throws<InvalidArgumentException>(() => model.Call(Tensor.Ones([4, 2])));
        Assert.EndsWith("\n  in Own.Call, called directly as Direct/last", inOwn.Message);
    }

    [Fact]
    public void ALayerThatOverridesForwardIsKnownWhoeverCallsIt()
    {
        using var model = new Direct(new SelfProduct());
        using var profiler = new Profiler();
        model.Call(Tensor.Ones([1, 2]));
        Assert.Contains(profiler.ByLayer, row => row.Name == "Direct/last (SelfProduct)");
        var summary = model.Summary(new TensorSpec(DataType.Float32, [1, 2]));
        Assert.Matches(@"last +SelfProduct +float32\[1,1\]", summary.ToString());
        var error = Assert.Throws<InvalidArgumentException>(() => model.Call(Tensor.Ones([4, 2])));
        Assert.EndsWith("\n  in layer Direct/last (SelfProduct), called with float32[4,1]", error.Message);
    }

    [Fact]
    public void ATracedFunctionNamesTheLineOfAnOpThatFailsLater()
    {
        using var function = new TracedFunction(inputs =>
        {
            var doubled = inputs[0] * 2;
            var picked = Ops.GatherV2(doubled, inputs[1], 0);
            return [picked + 1];
        });
        Near([3], function.Call(Tensor.Ones([2]), Tensor.From([1]))[0]);
        var error = Assert.Throws<InvalidArgumentException>(() => function.Call(Tensor.Ones([2]), Tensor.From([5])));
        Assert.EndsWith($"\n  traced at {Line(-5)}", error.Message);

        using var peeks = new TracedFunction(inputs => [inputs[0] * inputs[0].ToScalar<float>()]);
        var peeking = Assert.Throws<FailedPreconditionException>(() => peeks.Call(Tensor.Scalar(1f)));
        Assert.EndsWith($"\n  traced at {Line(-2)}", peeking.Message);
    }

    [Theory]
    [InlineData(false)]
    [InlineData(true)]
    public async Task TheNanCheckFollowsTheFlowUntilItsScopeEnds(bool traced)
    {
        using var model = new Sequential(new Own(x => x * x), new Own(x => x.Sqrt()));
        float Slope() => Run(traced, x => GradientOf(y => model.Call(y), x), Tensor.Scalar(0f)).ToScalar<float>();
        using (NanCheck.Use())
        {
            var error = await Assert.ThrowsAsync<InvalidArgumentException>(() => Task.Run(Slope));
            Assert.Contains("made a NaN in the gradient of Mul", error.Message);
            Assert.Contains("in layer Sequential/0 (Own)", error.Message);
            using var off = NanCheck.Use(false);
            Assert.Equal(float.NaN, Slope());
        }

        Assert.Equal(float.NaN, Slope());
        using var misplaced = new TracedFunction(inputs =>
        {
            using var check = NanCheck.Use();
            return inputs;
        });
        Assert.Throws<InvalidOperationException>(() => misplaced.Call());
    }

    [Fact]
    public async Task TheCheckAndTheProfilerReachInsideFit()
    {
        using var model = new Sequential(new Own(x => x.Log()), new Dense(1));
        using var optimizer = new Sgd(0.1);
        using var loss = new MeanSquaredError();
        var (x, y) = (Tensor.Ones([4, 2]), Tensor.Ones([4, 1]));
        using var check = NanCheck.Use();
        using var profiler = new Profiler();
        model.Fit(x, y, optimizer, loss, new() { Metrics = [new MeanAbsoluteErrorMetric()], ValidationSplit = 0.5 });
        Assert.Contains(profiler.ByLayer, row => row is { Name: "Sequential/1 (Dense)", BackwardTime.Ticks: > 0 });
        var error = await Assert.ThrowsAsync<InvalidArgumentException>(() => model.FitAsync(-x, y, optimizer, loss));
        Assert.Contains("Log made a NaN", error.Message);
        Assert.Contains("in layer Sequential/0 (Own), called with float32[", error.Message);
        Assert.Contains($"traced at {Line(-11)}", error.Message);
    }

    [Fact]
    public void ASummaryHasRowsAndCounts()
    {
        using var model = new Sequential(new Dense(3) { Trainable = false }, new Outer(new Dense(2)));
        Assert.Throws<InvalidOperationException>(() => model.Summary());
        var summary = model.Summary(new TensorSpec(DataType.Float32, [-1, 4]));
        Assert.Equal((8, 15), (summary.Trainable, summary.Frozen));
        Assert.Equal(["0", "1", "1/0"], summary.Layers.Select(row => row.Path));
        Assert.Equal(new LayerSummary("1/0", "Dense", "float32[?,2]", 8, 0, ""), summary.Layers[2]);
        Assert.EndsWith("23 parameters", summary.ToString());
        Assert.Equal(summary.ToString(), model.Summary().ToString());
    }

    [Fact]
    public void AProfilerMeasuresUntilItIsDisposed()
    {
        using var model = new Sequential(new Dense(100));
        var x = Tensor.Ones([10, 4]);
        var profiler = new Profiler();
        Assert.Empty(profiler.ByOp);
        using (profiler)
        {
            GradientOf(y => model.Call(y), x);
        }

        model.Call(x);
        Assert.Equal(2, profiler.ByOp.Single(row => row.Name == "MatMul").Calls);
        var layer = profiler.ByLayer.Single(row => row.Name == "Sequential/0 (Dense)");
        Assert.InRange(layer.BackwardTime.Ticks, 1, layer.Time.Ticks - 1);
        Assert.InRange(layer.AllocatedBytes, 4000, 20000);
        Assert.Contains("Sequential/0 (Dense)", profiler.ToString());
        Assert.Throws<ArgumentException>(() => profiler.ToString(-1));

        profiler.SaveChromeTrace(TempPath("trace.json"));
        using var trace = JsonDocument.Parse(File.ReadAllText(TempPath("trace.json")));
        var events = trace.RootElement.GetProperty("traceEvents").EnumerateArray();
        Assert.Equal(2, events.Count(each => each.GetProperty("name").GetString() == "MatMul"));
    }

    private static string Line(int offset, [CallerLineNumber] int line = 0) => $"DebuggingTests.cs:{line + offset}";

    private sealed class Own(Func<Operand, Tensor> function) : Layer
    {
        public override Tensor Call(Operand input, bool training = false) => function(input);
    }

    private sealed class SelfProduct : Layer
    {
        protected override Tensor Forward(Tensor input, bool training) => input.MatMul(input);
    }

    private sealed class Outer : Layer
    {
        private readonly Layer _inner;

        public Outer(Layer inner) => _inner = AddLayer("0", inner);

        protected override IReadOnlyList<Operand> Forward(Tensor[] inputs, bool training) => _inner.CallAll(inputs);
    }

    private sealed class Direct : Layer
    {
        private readonly Dense _dense;
        private readonly Layer _last;

        public Direct(Layer last) => (_dense, _last) = (AddLayer("dense", new Dense(1)), AddLayer("last", last));

        public override Tensor Call(Operand input, bool training = false) => _last.Call(_dense.Call(input));
    }
}
