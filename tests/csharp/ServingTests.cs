namespace Capstan.Tests;

public sealed class ServingTests : TestBase
{
    [Fact]
    public void ASessionOutlastsItsTimeLimit()
    {
        using var graph = new Graph();
        var (x, y) = BuildLoop(graph);
        using var session = new Session(graph, TimeSpan.FromMilliseconds(200));
        Assert.Contains("200 ms", Assert.Throws<DeadlineExceededException>(() => session.Run([y], [(x, 0f)])).Message);
        Near(16, session.Run([y], [(x, 1f)])[0]);
    }

    [Fact]
    public async Task ATokenStopsEveryKindOfLoop()
    {
        using var traced = SaveLoop();
        using var model = Load();
        using var graph = new Graph();
        var (input, output) = BuildLoop(graph);
        using var session = new Session(graph);
        Func<Tensor, Tensor>[] loops =
        [
            DoubleUpToTen,
            x => traced.Call(x)[0],
            x => model.Functions["f"].Call(x)[0],
            x => session.Run([output], [(input, x)])[0],
        ];
        var zero = Tensor.Scalar(0f);
        foreach (var loop in loops)
        {
            using var source = new CancellationTokenSource(TimeSpan.FromMilliseconds(20));
            using (Cancellation.On(source.Token))
            {
                var error = await Assert.ThrowsAsync<OperationCanceledException>(() => Task.Run(() => loop(zero)));
                Assert.Equal(source.Token, error.CancellationToken);
            }

            Near(16, loop(Tensor.Scalar(1f)));
        }
    }

    [Fact]
    public void AnOuterTokenStopsALayerToo()
    {
        using var layer = new Dense(1);
        var x = Tensor.Ones([1, 1]);
        layer.Call(x);
        using var outer = Cancellation.On(new CancellationToken(canceled: true));
        using var inner = Cancellation.On(CancellationToken.None);
        Assert.Throws<OperationCanceledException>(() => layer.Call(x));
    }

    [Fact]
    public void ACallThatHasBegunOutlivesItsModel()
    {
        SaveLoop().Dispose();
        using var model = Load();
        var function = model.Signatures["serving_default"];
        Near(16, function.Call(new Inputs(Tensor.Scalar(1f), model.Dispose))[0]);
        Assert.Throws<ObjectDisposedException>(() => function.Call(1f));
    }

    [Fact]
    public async Task ModelsAreSwappedUnderLoadWithoutAFailure()
    {
        SaveLoop().Dispose();
        using var current = new Swappable<SavedModel>(Load());
        using var done = new CancellationTokenSource();
        var calls = 0;
        void Serve()
        {
            while (!done.IsCancellationRequested)
            {
                using var scope = new TensorScope();
                Near(16, current.Use(model => model.Signatures["serving_default"].Call(1f)[0]));
                Interlocked.Increment(ref calls);
            }
        }

        Task[] servers =
            [.. Enumerable.Range(0, 3).Select(_ => Task.Factory.StartNew(Serve, TaskCreationOptions.LongRunning))];
        for (var swap = 0; swap < 100 || (Volatile.Read(ref calls) < 1000 && !servers[0].IsCompleted); swap++)
        {
            current.Replace(Load());
        }

        await done.CancelAsync();
        await Task.WhenAll(servers);
    }

    [Fact]
    public async Task AReplacedModelIsDisposedWhenItsLastUseEnds()
    {
        var (first, second) = (Tensor.Scalar(1f), Tensor.Scalar(2f));
        var current = new Swappable<Tensor>(first);
        var replaced = new TaskCompletionSource();
        var use = current.UseAsync(async used =>
        {
            await replaced.Task;
            return used.ToScalar<float>();
        });
        current.Replace(second);
        Assert.Same(second, current.Use(used => used));
        replaced.SetResult();
        Assert.Equal(1, await use);
        Assert.True(first.IsDisposed);
        current.Dispose();
        Assert.True(second.IsDisposed);
        Assert.Throws<ObjectDisposedException>(() => current.Use(used => used));
    }

    /// <summary>It never ends for 0, and gives 16 for 1.</summary>
    private static Tensor DoubleUpToTen(Tensor x) => ControlFlow.While(v => v[0] < 10, v => [v[0] * 2], x)[0];

    private static (Tensor Input, Tensor Output) BuildLoop(Graph graph)
    {
        using var building = graph.AsDefault();
        var input = graph.Placeholder("x", DataType.Float32, Shape.Scalar);
        return (input, DoubleUpToTen(input));
    }

    private SavedModel Load() => SavedModel.Load(TempPath("loop"));

    private TracedFunction SaveLoop()
    {
        var function = new TracedFunction(
            x => [DoubleUpToTen(x[0])], signature: [new TensorSpec(DataType.Float32, [])]);
        using var model = new SavedModel();
        model.AddFunction("f", function);
        model.Save(TempPath("loop"));
        return function;
    }

    /// <summary>One input, whose reading does something in the middle of the call.</summary>
    private sealed class Inputs(Operand input, Action onRead) : IReadOnlyList<Operand>
    {
        public int Count => 1;

        public Operand this[int index]
        {
            get
            {
                onRead();
                return input;
            }
        }

        public IEnumerator<Operand> GetEnumerator() => Enumerable.Repeat(this[0], 1).GetEnumerator();

        System.Collections.IEnumerator System.Collections.IEnumerable.GetEnumerator() => GetEnumerator();
    }
}
