namespace Capstan.Tests;

public sealed class GradientTests : TestBase
{
    [Fact]
    public void ATapeRecordsOnlyWhileItRuns()
    {
        using var w = new Variable(1f);
        using var tape = new GradientTape();
        var terms = new List<Tensor> { w * 1 };
        using (tape.Pause())
        {
            terms.Add(w * 10);
        }

        using (GradientTape.PauseAll())
        {
            terms.Add(w * 100);
        }

        OnBareThread(() =>
        {
            using var unrecorded = GradientTape.PauseAll();
            terms.Add(w * 1000);
        });
        tape.Stop();
        terms.Add(w * 10000);
        tape.Resume();
        Near(3, tape.Gradient(Ops.AddN(terms) + (w * 2), w));
        terms.ForEach(term => term.Dispose());
    }

    [Fact]
    public void OnlyAPersistentTapeCanBeAskedTwice()
    {
        using var w = new Variable(1f);
        using var tape = new GradientTape();
        var y = w * 2;
        tape.Gradient(y, w);
        Assert.Contains("persistent", Assert.ThrowsAny<CapstanException>(() => tape.Gradient(y, w)).Message);
    }

    [Fact]
    public void SeveralTargetsAreWeightedAndSummed()
    {
        using var w = new Variable(3.0);
        using var tape = new GradientTape();
        Tensor[] targets = [w * w, w * 5];
        Assert.Throws<ArgumentException>(() => tape.Gradients(targets, [w], [1]));
        Near(65, tape.Gradients(targets, [w], [10, null])[0]);
    }

    [Fact]
    public void ATapeListsTheVeryVariablesThatItWatches()
    {
        using Variable first = new(1f), second = new(2f), frozen = new(3f, trainable: false);
        using var automatic = new GradientTape();
        using var manual = new GradientTape(watchAccessedVariables: false);
        manual.Watch(frozen);
        var product = second * first * frozen;
        Assert.Equal([second, first], automatic.WatchedVariables);
        Assert.Equal([frozen], manual.WatchedVariables);
        Near(2, manual.Gradient(product, frozen));
    }

    [Fact]
    public void ANullGradientExplainsItself()
    {
        var (used, stopped, unused, unwatched, integer) = (
            Tensor.Scalar(1f), Tensor.Scalar(2f), Tensor.Scalar(3f), Tensor.Scalar(4f), Tensor.Scalar(5));
        using var tape = new GradientTape();
        tape.Watch(used, stopped, unused, integer);
        var y = used * stopped.StopGradient() * unwatched * integer.Cast(DataType.Float32);
        Assert.Null(tape.Explain(y, used));
        Assert.Contains("StopGradient", tape.Explain(y, stopped));
        Assert.Contains("used", tape.Explain(y, unused));
        Assert.Contains("watch", tape.Explain(y, unwatched));
        Assert.Contains("int32", tape.Explain(y, integer));
    }

    [Theory]
    [InlineData(false)]
    [InlineData(true)]
    public void SavedTensorsOutliveTheirScopeAndTheBackwardFunctionIsDifferentiable(bool traced)
    {
        static Tensor Cube(Tensor x)
        {
            using var scope = new TensorScope();
            return CustomGradient.Apply(
                x * 1,
                (context, value) =>
                {
                    context.Save(value);
                    return value.Pow(3);
                },
                (context, gradient) => gradient * 30 * context.Saved[0].Square()).MoveToOuterScope();
        }

        Near(
            [120, 120],
            Run(
                traced,
                x => Tensor.Stack([GradientOf(Cube, x), GradientOf(x => GradientOf(Cube, x), x)]),
                Tensor.Scalar(2f)));
    }

    [Fact]
    public void ACustomGradientGivesOneForEachVariableThatItRead()
    {
        using var w = new Variable(3f);
        using var tape = new GradientTape();
        var y = CustomGradient.Apply([2f], (_, inputs) => [inputs[0] * w], (context, gradients) =>
        {
            Assert.Same(w, Assert.Single(context.Variables));
            return [null, gradients[0] * 7];
        });
        Near(7, tape.Gradient(y[0], w));
    }

    [Theory]
    [InlineData(false)]
    [InlineData(true)]
    public void AnExceptionFromABackwardFunctionReachesTheCallerAsItself(bool traced)
    {
        var thrown = new FormatException("half a pair \ud83d and a NUL \0");
        Tensor Failing(Tensor x) => CustomGradient.Apply(x, (_, value) => value, (_, _) => throw thrown);
        Tensor Nesting(Tensor x) =>
            CustomGradient.Apply(x, (_, value) => value, (_, gradient) => GradientOf(Failing, gradient));

        Assert.Same(
            thrown, Assert.Throws<FormatException>(() => Run(traced, x => GradientOf(Nesting, x), Tensor.Scalar(1f))));
        Assert.Throws<InvalidArgumentException>(() => Tensor.Ones([2]) + Tensor.Ones([3]));
        Near(2, GradientOf(x => x * x, Tensor.Scalar(1f)));
    }

    [Fact]
    public void AFailureThatACallbackHandlesDoesNotFailTheOuterCall()
    {
        static Tensor Careful(Tensor x) => CustomGradient.Apply(x, (_, value) => value, (_, gradient) =>
        {
            Assert.Throws<FormatException>(
                () => ControlFlow.Cond(Tensor.Scalar(true), Operand () => throw new FormatException(), () => 1));
            return gradient * 5;
        });
        Near(5, GradientOf(Careful, Tensor.Scalar(1f)));
    }

    [Fact]
    public void ABackwardResultOfTheWrongShapeIsAnErrorThatGivesBothShapes()
    {
        static Tensor Wrong(Tensor x) => CustomGradient.Apply(x, (_, value) => value, (_, _) => Tensor.Ones([3]));
        var error = Assert.Throws<InvalidArgumentException>(() => GradientOf(Wrong, Tensor.Ones([2])));
        Assert.Contains("[2]", error.Message);
        Assert.Contains("[3]", error.Message);
    }

    [Fact]
    public void SavingAfterTheForwardFunctionIsAnError()
    {
        ForwardContext? leaked = null;
        CustomGradient.Apply(
            1f, (context, value) => (leaked = context) is null ? -value : value, (_, gradient) => gradient);
        Assert.Throws<InvalidOperationException>(() => leaked!.Save(1f));
    }

    [Fact]
    public void APauseEndsWhenItIsDisposedThoughATapeThatBeganInItGoesOn()
    {
        using var w = new Variable(3f);
        using var outer = new GradientTape();
        var pause = outer.Pause();
        using var inner = new GradientTape();
        var hidden = w * 2;
        pause.Dispose();
        var sum = hidden + (w * w);
        Near(8, inner.Gradient(sum, w));
        Near(6, outer.Gradient(sum, w));
    }

    [Fact]
    public void OpsRunAgainAfterAGraphsBlockThoughATapeThatBeganInItGoesOn()
    {
        using var w = new Variable(3f);
        using var graph = new Graph();
        var building = graph.AsDefault();
        using var tape = new GradientTape();
        building.Dispose();
        Near(6, tape.Gradient(w * w, w));
    }
}
