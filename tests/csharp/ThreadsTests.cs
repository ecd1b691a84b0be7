namespace Capstan.Tests;

public sealed class ThreadsTests : TestBase
{
    private readonly CapstanContext _bare;

    public ThreadsTests() => _bare = CapstanContext.Capture();

    [Fact]
    public void AGradientThatWouldMissAnotherFlowIsAnError()
    {
        using var w = new Variable(8f);
        using var traced = new TracedFunction(_ => [w * w]);
        using var tape = new GradientTape(persistent: true);
        var stray = Elsewhere(() => w * w);
        NamesTheCure(() => tape.Gradient(stray, w));
        NamesTheCure(() => tape.Gradient(stray + (w * w), w));
        var hidden = w * 2;
        NamesTheCure(() => tape.Gradient(Elsewhere(hidden.Square) + hidden, w));
        NamesTheCure(() => tape.Gradient(Elsewhere(() => traced.Call()[0]) + w, w));
    }

    [Fact]
    public async Task ATapeThatAnAsyncMethodOpenedRefusesToMissItsCallersOps()
    {
        static async Task<GradientTape> Open()
        {
            await Task.Yield();
            return new GradientTape();
        }

        using var w = new Variable(8f);
        using var tape = await Open();
        NamesTheCure(() => tape.Gradient(w * w, w));
    }

    [Fact]
    public void AWorkerWithATapeOfItsOwnIsMissedToo()
    {
        using var w = new Variable(8f);
        using var outer = new GradientTape();
        var slope = Elsewhere(() =>
        {
            using var inner = new GradientTape();
            return inner.Gradient(w * w, w)!;
        });
        Near(16, slope);
        NamesTheCure(() => outer.Gradient(slope + w, w));
    }

    [Fact]
    public void TheWatchedVariablesAreNeverAPartOfThem()
    {
        using var w = new Variable(8f);
        using var tape = new GradientTape();
        _ = Elsewhere(() => w * w) + 1;
        NamesTheCure(() => tape.WatchedVariables);
    }

    [Fact]
    public void AConstantMayComeFromAnotherFlow()
    {
        using Variable w = new(8f), teacher = new(2f);
        var earlier = Elsewhere(w.Square);
        using var tape = new GradientTape(persistent: true);
        var paused = Elsewhere(() =>
        {
            using var unrecorded = GradientTape.PauseAll();
            return w * w;
        });
        Near(128, tape.Gradient(w * (earlier + paused), w));
        Near(4, tape.Gradient(w * Elsewhere(teacher.Square), w));
        Near(64, tape.Gradient(w * Elsewhere(w.Square).StopGradient(), w));
        Near(5, tape.Gradient(CustomGradient.Apply(w, (_, x) => Elsewhere(x.Square), (_, dy) => dy * 5), w));
    }

    [Fact]
    public void AContextCarriesATapeAndAScope()
    {
        using var w = new Variable(8f);
        var parts = new Tensor[4];
        using (new TensorScope())
        using (var tape = new GradientTape())
        {
            var context = CapstanContext.Capture();
            OnBareThread(() => Parallel.For(0, parts.Length, i => parts[i] = context.Run(() => w * w)));
            Near(64, tape.Gradient(Tensor.Stack(parts).Sum(), w));
        }

        Assert.All(parts, part => Assert.True(part.IsDisposed));
    }

    [Fact]
    public void ATraceRefusesStateThatAnotherFlowReadUnlessItWasCarried()
    {
        using Variable w = new(8f), count = new(1);
        foreach (var read in new Func<Tensor>[] { w.Square, () => count.Cast(DataType.Float32) })
        {
            using TracedFunction returned = new(_ => [Elsewhere(read)]), used = new(_ => [w + Elsewhere(read)]);
            NamesTheCure(() => returned.Call());
            NamesTheCure(() => used.Call());
        }

        using var carried = new TracedFunction(x =>
        {
            var context = CapstanContext.Capture();
            Tensor? product = null;
            OnBareThread(() => product = context.Run(() => x[0] * w));
            return [product! + Elsewhere(() => Tensor.Scalar(1f))];
        });
        Near(17, carried.Call(2f)[0]);
        w.Assign(3);
        Near(7, carried.Call(2f)[0]);
    }

    [Fact]
    public async Task InferenceRunsBesideTrainingAndTracing()
    {
        using var w = new Variable(8f);
        using var done = new CancellationTokenSource();
        var calls = 0;
        var server = Task.Run(() =>
        {
            while (!done.IsCancellationRequested)
            {
                using var scope = new TensorScope();
                Near(65, (w * w) + 1);
                Interlocked.Increment(ref calls);
            }
        });
        for (var step = 0; (step < 500 || Volatile.Read(ref calls) < 500) && !server.IsCompleted; step++)
        {
            using var scope = new TensorScope();
            using var tape = new GradientTape();
            using var square = new TracedFunction(_ => [w * w]);
            Near(17, tape.Gradient(square.Call()[0] + w, w));
        }

        await done.CancelAsync();
        await server;
    }

    [Fact]
    public void ATapeThatACallbackResumesGoesOn()
    {
        using var w = new Variable(8f);
        using var tape = new GradientTape();
        Operand Branch()
        {
            tape.Stop();
            var constant = w.Read();
            tape.Resume();
            return constant * w;
        }

        var y = ControlFlow.Cond(w > 0, Branch, Branch);
        Near(24, tape.Gradient(y + (w * w), w));
    }

    /// <summary>Computes in a flow that has the test's scope, and no tape or trace.</summary>
    private Tensor Elsewhere(Func<Tensor> work)
    {
        Tensor? result = null;
        OnBareThread(() => result = _bare.Run(work));
        return result!;
    }

    private static void NamesTheCure(Func<object?> action) =>
        Assert.Contains("CapstanContext.Capture()", Assert.Throws<FailedPreconditionException>(action).Message);
}
