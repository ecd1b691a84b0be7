namespace Capstan.Tests;

/// <summary>What has gone wrong for users of similar libraries, with TensorFlow's answers.</summary>
public sealed class ScenarioTests : TestBase
{
    [Theory]
    [InlineData(false)]
    [InlineData(true)]
    public void ATensorUsedThreeTimesGetsAllThreeGradients(bool traced) =>
        Near(13.5, Run(traced, x => GradientOf(x => 0.5 * x * x * x, x), Tensor.Scalar(3.0)), tolerance: 0);

    [Fact]
    public void ATensorUsedThreeTimesInAGraphGetsAllThreeGradients()
    {
        using var graph = new Graph();
        using var building = graph.AsDefault();
        var x = graph.Placeholder("x", DataType.Float64);
        var gradient = graph.Gradients([0.5 * x * x * x], [x])[0]!;
        using var session = new Session(graph);
        Near(13.5, session.Run([gradient], [(x, 3)])[0], tolerance: 0);
    }

    [Fact]
    public void AGradientPassesThroughAJoinAndASlice()
    {
        var (a, b) = (Tensor.From([1f, 2f]), Tensor.From([3f, 4f, 5f]));
        using var tape = new GradientTape();
        tape.Watch(a, b);
        var gradients = tape.Gradients(Tensor.Concat([a, b])[1..4].Square().Sum(), [a, b]);
        Near([0, 4], gradients[0]);
        Near([6, 8, 0], gradients[1]);
    }

    [Fact]
    public void AGradientFollowsTheChosenElements()
    {
        Near([-3, 4, 6], GradientOf(x => Tensor.Where(x > 0, x * x, -3 * x).Sum(), Tensor.From([-1f, 2f, 3f])));
        Near([0, 1, 0], GradientOf(x => x.Clip(0, 2).Sum(), Tensor.From([-1f, 1f, 5f])));
    }

    [Fact]
    public void StoppedAndUnusedVariablesHaveNoGradientAndAreSkipped()
    {
        using Variable w = new(3f), s = new(2f), u = new(7f);
        using var tape = new GradientTape(persistent: true);
        var loss = (4 * w / s.StopGradient()).Square();

        var gradients = tape.Gradients(loss, [w, s, u]);
        Assert.Equal([24, null, null], gradients.Select(gradient => gradient?.ToScalar<float>()));
        Assert.Equal(
            [24, 0, 0],
            tape.Gradients(loss, [w, s, u], Unconnected.Zeros).Select(gradient => gradient?.ToScalar<float>()));

        using var optimizer = new Sgd(0.125);
        optimizer.Apply(gradients, [w, s, u]);
        Near([0, 2, 7], Tensor.Stack([w, s, u]));
    }

    [Fact]
    public void ATracedStepUsesTheOldValuesOfAllVariables()
    {
        using Variable a = new(2f), b = new(3f);
        using var optimizer = new Sgd(1.0 / 32);
        using var step = new TracedFunction(_ =>
        {
            using var tape = new GradientTape();
            optimizer.Minimize(tape, ((a * b) - 1).Square(), [a, b]);
            return [];
        });

        for (var repeat = 0; repeat < 20; repeat++)
        {
            a.Assign(2);
            b.Assign(3);
            var earlier = a.Read();
            step.Call();
            Near([1.0625, 2.375, 2], Tensor.Stack([a, b, earlier]), tolerance: 0);
        }

        Assert.Equal(1, step.TraceCount);
    }

    [Theory]
    [InlineData(false)]
    [InlineData(true)]
    public void NestedTapesGiveSecondDerivativesAndJacobians(bool traced)
    {
        static Tensor Function(Tensor x) => x.Pow(3) + x.Tanh();
        static Tensor Slope(Tensor x) => GradientOf(Function, x);
        static Tensor Jacobian(Tensor v)
        {
            using var tape = new GradientTape();
            tape.Watch(v);
            return tape.Jacobian(Tensor.Stack([v[0] * v[1], v[0].Square()]), v)!;
        }

        Near(
            [0.5871172, 1.5364477, 2.273138],
            Run(traced, x => Tensor.Stack([Function(x), Slope(x), GradientOf(Slope, x)]), Tensor.Scalar(0.5)));
        Assert.Equal(
            new float[,] { { 3, 2 }, { 4, 0 } }, Run(traced, Jacobian, Tensor.From([2f, 3f])).ToArray2D<float>());
    }

    [Theory]
    [InlineData(4, 5.0625, 13.5, 27)]
    [InlineData(0, 1, 0, 0)]
    public void ATracedLoopIsDifferentiableTwice(int trips, double value, double first, double second)
    {
        using var power = new TracedFunction(inputs =>
            [ControlFlow.While(loop => loop[0] < inputs[1], loop => [loop[0] + 1, loop[1] * inputs[0]], 0, 1f)[1]]);
        Tensor Power(Tensor x) => power.Call(x, trips)[0];
        Tensor Slope(Tensor x) => GradientOf(Power, x);
        Tensor Curvature(Tensor x) => GradientOf(Slope, x);

        foreach (var tapesAreTraced in new[] { false, true })
        {
            Near(
                [value, first, second],
                Run(tapesAreTraced, x => Tensor.Stack([Power(x), Slope(x), Curvature(x)]), Tensor.Scalar(1.5f)));
        }
    }

    [Theory]
    [InlineData(2, 12)]
    [InlineData(-1, -2)]
    public void APersistentTapeDifferentiatesATracedBranchTwice(float value, double expected)
    {
        using var function = new TracedFunction(x => [ControlFlow.Cond(x[0] > 0, () => x[0].Pow(3), () => -2 * x[0])]);
        var x = Tensor.Scalar(value);
        using var tape = new GradientTape(persistent: true);
        tape.Watch(x);
        var y = function.Call(x)[0];
        Near(expected, tape.Gradient(y, x));
        Near(expected, tape.Gradient(y, x));
    }

    [Theory]
    [InlineData(false)]
    [InlineData(true)]
    public void ACustomBackwardFunctionClipsTheGradient(bool traced)
    {
        static Tensor Clipping(Tensor x) =>
            CustomGradient.Apply(x, (_, value) => value, (_, gradient) => gradient.Clip(-1, 1));
        static Tensor Loss(Tensor x) => (Clipping(x) * Tensor.From([5f, 0.5f])).Sum();
        Near([1, 0.5], Run(traced, x => GradientOf(Loss, x), Tensor.From([1f, 2f])));
    }

    [Theory]
    [InlineData(0)]
    [InlineData(2)]
    public void ABackwardFunctionWithTheWrongCountIsAnErrorThatGivesBothCounts(int count)
    {
        Tensor Identity(Tensor x) =>
            CustomGradient.Apply(
                [x], (_, inputs) => inputs, (_, gradients) => [.. Enumerable.Repeat(gradients[0], count)])[0];
        var error = Assert.Throws<InvalidArgumentException>(() => GradientOf(Identity, Tensor.From([1f, 2f])));
        Assert.Matches($@"\b{count}\b", error.Message);
        Assert.Matches(@"\b1\b", error.Message);
    }

    [Fact]
    public void ASavedFunctionTrainsInANewProcessAndIsSavedAgain()
    {
        var directory = TempPath("mödel_模型_😀");
        using (var w = new Variable(2f))
        using (var model = new SavedModel())
        {
            using var f = new TracedFunction(
                x => [ControlFlow.Cond(x[0] > 0, () => w * w * x[0], () => w * x[0])],
                signature: [new TensorSpec(DataType.Float32, [])]);
            model.AddVariable("w", w);
            model.AddFunction("f", f);
            model.Save(directory);
        }

        ChildProcess.Lines("Tests", directory);

        using var trained = SavedModel.Load(directory);
        Near(0.75, trained.Functions["f"].Call(3f)[0]);
        Near(0.75, trained.Signatures["serving_default"].Call(3f)[0]);
    }

    [Fact]
    public void AdamResumesExactlyFromACheckpoint()
    {
        static void Step(Variable w, Adam optimizer)
        {
            using var tape = new GradientTape();
            optimizer.Minimize(tape, w * w, [w]);
        }

        using Variable w = new(1f), restored = new(100f);
        using Adam optimizer = new(0.5), restoredOptimizer = new(0.5);
        Step(w, optimizer);
        Near(0.5000008, w);
        Step(w, optimizer);
        Near(0.033906, w);
        new Checkpoint().Add("w", w).Add("adam", optimizer, [w]).Save(TempPath("state"));
        new Checkpoint().Add("w", restored).Add("adam", restoredOptimizer, [restored]).Restore(TempPath("state"));

        Step(w, optimizer);
        Step(restored, restoredOptimizer);
        Near(-0.3359084, restored);
        Assert.Equal(w.ToScalar<float>(), restored.ToScalar<float>());
    }

    [Fact]
    public void StringsOfAnyBytesOutliveTheTensorThatTheyCameFrom()
    {
        byte[] hundred = [.. Enumerable.Repeat((byte)'x', 100)];
        byte[][] strings = [[], [.. "é"u8], [.. "模型"u8], [.. "😀"u8], [.. "a\0b"u8], [0xFF, 0xD8, 0, 0x80], hundred];
        var input = Tensor.FromByteStrings(strings);
        var output = Ops.Identity(input);
        input.Dispose();
        Assert.Equal([0, 2, 6, 4, 3, 4, 100], output.ToByteStrings().Select(bytes => bytes.Length));
        Assert.Equal(strings, output.ToByteStrings());
        Assert.Equal(["", "é", "模型", "😀", "a\0b"], output[..5].ToStrings());
    }

    [Fact]
    public async Task TapesOnFourThreadsShareAVariable()
    {
        using var w = new Variable(3f);
        using var together = new Barrier(4);
        float Differentiate(int k)
        {
            using var tape = new GradientTape();
            together.SignalAndWait();
            var loss = k * w * w;
            together.SignalAndWait();
            return tape.Gradient(loss, w)!.ToScalar<float>();
        }

        var gradients = await Task.WhenAll(
            Enumerable.Range(1, 4).Select(
                k => Task.Factory.StartNew(() => Differentiate(k), TaskCreationOptions.LongRunning)));
        Assert.Equal([6, 12, 18, 24], gradients);
    }

    [Fact]
    public async Task ATapeAndAScopeFollowAnAwaitToAnotherThread()
    {
        using var w = new Variable(3f);
        using var scope = new TensorScope();
        using var tape = new GradientTape();
        var before = Environment.CurrentManagedThreadId;

        await default(NewThread);

        Assert.NotEqual(before, Environment.CurrentManagedThreadId);
        var loss = w * w;
        Near(6, tape.Gradient(loss, w));
        scope.Dispose();
        Assert.True(loss.IsDisposed);
    }

    [Fact]
    public void RepeatedRowsOfAGatherAddUp()
    {
        using var table = new Variable(Tensor.From(new float[,] { { 1, 2 }, { 3, 4 }, { 5, 6 } }));
        using var tape = new GradientTape(persistent: true);
        var loss = table.Gather(Tensor.From([2, 0, 2])).Square().Sum();
        var sparse = tape.SparseGradients(loss, [table])[0]!;

        Assert.True(sparse.IsSparse);
        Near([2, 4, 0, 0, 20, 24], sparse.ToDense());
        Near([2, 4, 0, 0, 20, 24], tape.Gradient(loss, table));

        using var optimizer = new Sgd(0.5);
        optimizer.Apply([sparse], [table]);
        Near([0, 0, 3, 4, -5, -6], table);
    }

    [Fact]
    public void ScalarSummariesFollowTheHeaderInOrder()
    {
        var writer = new SummaryWriter(TempPath("log"));
        writer.Scalar("loss", 4, step: 0);
        writer.Scalar("loss", 2, step: 1);
        writer.Scalar("loss", 1, step: 2);
        writer.Dispose();

        var events = EventFile.Read(writer.Path);
        Assert.Equal("brain.Event:2", events[0].FileVersion);
        Assert.Equal(
            [("loss", 0, 4), ("loss", 1, 2), ("loss", 2, 1)],
            events.Skip(1).Select(item => (item.Tag, item.Step, BitConverter.ToSingle(item.Content))));
    }

    /// <summary>
    /// The part of <see cref="ASavedFunctionTrainsInANewProcessAndIsSavedAgain"/> that the new process runs.
    /// </summary>
    internal static void TrainTheSavedFunction(string directory)
    {
        using var model = SavedModel.Load(directory);
        var w = model.GetVariable("w");
        using var tape = new GradientTape(persistent: true);
        var (positive, negative) = (model.Functions["f"].Call(3f)[0], model.Functions["f"].Call(-3f)[0]);
        Near(
            [12, 12, -6, -3],
            Tensor.Stack([positive, tape.Gradient(positive, w)!, negative, tape.Gradient(negative, w)!]));

        using var optimizer = new Sgd(0.125);
        optimizer.Minimize(tape, positive, [w]);
        model.Save(directory);
    }

    /// <summary>Goes on after <c>await</c> on a thread that never ran the code before it.</summary>
    private readonly struct NewThread : System.Runtime.CompilerServices.ICriticalNotifyCompletion
    {
        public bool IsCompleted => false;

        public NewThread GetAwaiter() => this;

        public void GetResult()
        {
        }

        public void OnCompleted(Action continuation) => new Thread(continuation.Invoke).Start();

        public void UnsafeOnCompleted(Action continuation) => new Thread(continuation.Invoke).UnsafeStart();
    }
}
