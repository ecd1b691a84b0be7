using System.Xml.Linq;

namespace Capstan.Tests;

public sealed class FitTests : TestBase
{
    private readonly MeanSquaredError _loss = new();

    // On these, each step at a rate of 0.25 halves the distance of the one weight from 4.
    private static Tensor Ones => Tensor.Ones([2, 1]);

    private static Tensor Fours => Tensor.Full([2, 1], 4);

    [Fact]
    public void EveryWatchReachesTheLibrary()
    {
        using var model = OneWeight();
        using var optimizer = new Sgd(0.25);
        var checkpoints = new Checkpoints(TempPath("mödel")) { Keep = 1 };
        var history = model.Fit(Ones, Fours, optimizer, _loss, new()
        {
            Epochs = 100,
            Validation = (Ones, Ones * 3),
            EarlyStopping = new() { Patience = 2 },
            Plateau = new() { Patience = 1, Factor = 0.5 },
            Checkpoints = checkpoints,
            TensorBoard = new(TempPath("logs")) { EverySteps = 2, Histograms = true },
        });
        Assert.Equal([16, 4, 1, 0.25], history["loss"]);
        Assert.Equal([0.25, 0.25, 0.25, 0.125], history["learning_rate"]);
        Assert.Equal((4, 2, true), (history.Epochs, history.BestEpoch, history.StoppedEarly));
        Near([3], model.Variables[0]);
        Assert.Contains("val_loss", Assert.Throws<KeyNotFoundException>(() => history["lost"]).Message);

        new Checkpoint().Add("model", model).Restore(checkpoints.FindLatest()!);
        Near([3.625], model.Variables[0]);
        new Checkpoint().Add("model", model).Restore(checkpoints.Best);
        Near([3], model.Variables[0]);
        Assert.Null(new Checkpoints(TempPath("none")).FindLatest());

        var events = EventFile.Read(Directory.GetFiles(TempPath("logs")).Single()).ToLookup(item => item.Tag);
        Assert.Equal([1f, 0f], events["val_loss"].Take(2).Select(item => BitConverter.ToSingle(item.Content)));
        Assert.Equal([2, 4], events["step/loss"].Select(item => item.Step));
        Assert.Equal(4, events["weights/kernel"].Count());
    }

    [Fact]
    public void OwnLayersLossesAndMetricsRunOnlyWhileTheyAreTraced()
    {
        using var model = new Difference();
        using var optimizer = new Sgd(0.25);
        using var data = Dataset.FromTensors(Ones * 3, Ones * 2, Fours, Tensor.From([1f, 1f]));
        var history = model.Fit(data, optimizer, Loss.From((labels, y) => (y - labels).Square().Sum(1)), new()
        {
            Epochs = 3,
            BatchSize = 2,
            InputCount = 2,
            Metrics = [Metric.From("<output> & co", (_, y) => y.Sum(1))],
            Callbacks = [FitCallback.AfterEpoch(_ => Collect())],
        });
        Assert.Equal([0, 2, 3], history["<output> & co"]);
        Assert.Equal(2, model.Calls);
        Near([3.5, 3.5], model.PredictAll(new FitData([Ones * 3, Ones * 2]))[0]);

        history.SaveSvg(TempPath("curves.svg"));
        Assert.Contains(XDocument.Load(TempPath("curves.svg")).Descendants(), node => node.Value == "<output> & co");
    }

    [Theory]
    [InlineData("saved/keras_mlp")]
    [InlineData("saved/keras_cnn_batch_norm")]
    [InlineData("saved/keras_lstm")]
    [InlineData("../saving/onnx/two_layers.onnx")]
    public void ALoadedModelLearns(string path)
    {
        RandomTensors.SetSeed(1);
        using var file = SavedModel.Load(ModelPath(path));
        using var model = path.EndsWith(".onnx", StringComparison.Ordinal) ? file.WithInputShape("x", [-1, 2]) : file;
        using var optimizer = new Adam(0.02);
        var input = model.Signatures["serving_default"].InputSpecs[0].Shape;
        var x = RandomTensors.Normal(
            [22, .. Enumerable.Range(1, input.Rank - 1).Select(axis => input.IsKnown(axis) ? input[axis] : 5)]);
        var y = model.Predict(x, new() { BatchSize = 4 });
        Near(model.Call(x).ToArray<double>(), y, tolerance: 1e-5);

        var labels = Ops.ZerosLike(y) + y.Mean(0);
        var before = model.Evaluate(x, labels, _loss)["loss"];
        model.Fit(x, labels, optimizer, _loss, new() { Epochs = 40, BatchSize = 4, AccumulationSteps = 2 });
        Assert.InRange(model.Evaluate(x, labels, _loss)["loss"], 0, before / 2);
    }

    [Fact]
    public void EvaluateWeighsExamplesAndLeavesItsCountsInTheMetrics()
    {
        using var model = new Sequential();
        using var matrix = new ConfusionMatrix();
        var (logits, labels) = (Tensor.From([9f, 0, 9, 0, 0, 9], [3, 2]), Tensor.From([0, 1, 1]));
        var figures = model.Evaluate(
            (logits, labels, Tensor.From([1f, 3, 0])),
            new SparseCategoricalCrossEntropy(),
            new() { BatchSize = 1, Metrics = [new Accuracy(), matrix], WeighMetrics = true });
        Assert.Equal(["loss", "accuracy"], figures.Keys);
        Assert.Equal(9, figures["loss"], 1e-3);
        Assert.Equal(0.25, figures["accuracy"]);
        Near([1, 0, 3, 0], matrix.ResultTensor());
    }

    [Fact]
    public void ARunThatACallbackBrokeResumesWithThatCallbacksState()
    {
        var options = new FitOptions { Epochs = 2, BatchSize = 1, Checkpoints = new(TempPath("")) { EverySteps = 1 } };
        using Layer broken = OneWeight(), resumed = OneWeight();
        using Optimizer first = new Sgd(0.25), second = new Sgd(0.25);
        Assert.Throws<TimeoutException>(
            () => broken.Fit(Ones, Fours, first, _loss, options with { Callbacks = [new Counter(failsAt: 4)] }));

        var counter = new Counter(failsAt: -1);
        options = options with { Callbacks = [counter] };
        var error = Assert.Throws<FailedPreconditionException>(
            () => resumed.Fit(Ones, Fours, second, _loss, options with { BatchSize = 2 }));
        Assert.Contains("batches of size 2", error.Message);
        Assert.Equal([10, 0.625], resumed.Fit(Ones, Fours, second, _loss, options)["loss"]);
        Assert.Equal(4, counter.Steps);
        Assert.Equal(["Begin", "Training", "EpochEnd", "End"], counter.Heard);
    }

    [Fact]
    public void ProgressGoesToALogOrAListener()
    {
        using var model = OneWeight();
        using var optimizer = new Sgd(0.25);
        using var log = new StringWriter();
        model.Fit(Ones, Fours, optimizer, _loss, new() { Epochs = 2, Progress = Progress.Lines(log) });
        Assert.Matches(
            @"^epoch 1/2  loss 16\.0000 .* examples/s .* left\r?\nepoch 2/2  loss 4\.0000 .*/s\r?\n$", log.ToString());

        var listener = new Listener();
        model.Fit(Ones, Fours, optimizer, _loss, new() { BatchSize = 1, Progress = listener });
        var first = listener[0];
        Assert.Equal(
            (FitStage.Training, 1, 1, 1, 2), (first.Stage, first.Epoch, first.Epochs, first.Step, first.Steps));
        Assert.Equal(1, first.Figures["loss"]);
        Assert.Equal(1 / first.ExamplesPerSecond, first.Remaining!.Value.TotalSeconds, 1e-3);
        Assert.Equal(FitStage.EpochEnd, listener[^1].Stage);
    }

    [Fact]
    public async Task FitAsyncOutlivesItsTensorsAndIsCancelled()
    {
        using var model = OneWeight();
        using var optimizer = new Sgd(0.25);
        using var source = new CancellationTokenSource();
        using var released = new ManualResetEventSlim();
        Task<History> running;
        using (new TensorScope())
        {
            var cancel = FitCallback.AfterStep(step =>
            {
                released.Wait();
                source.Cancel();
            });
            running = model.FitAsync(
                Ones, Fours, optimizer, _loss, new() { Epochs = int.MaxValue, Callbacks = [cancel] }, source.Token);
        }

        released.Set();
        await Assert.ThrowsAnyAsync<OperationCanceledException>(() => running);
        Assert.True(running.IsCanceled);
        Assert.Equal([4], (await model.FitAsync(Ones, Fours, optimizer, _loss))["loss"]);
    }

    [Fact]
    public void ObjectsMayBeDisposedWhileItRuns()
    {
        var (model, optimizer) = (OneWeight(), new Sgd(0.25));
        var dispose = FitCallback.AfterEpoch(epoch =>
        {
            model.Dispose();
            optimizer.Dispose();
            _loss.Dispose();
            if (epoch.Epoch == 2)
            {
                epoch.Stop();
            }
        });
        var history = model.Fit(Ones, Fours, optimizer, _loss, new() { Epochs = 9, Callbacks = [dispose] });
        Assert.Equal([16, 4], history["loss"]);
    }

    private static Dense OneWeight() => new(1, useBias: false, initializer: Initializer.Zeros);

    private sealed class Difference : Layer
    {
        private readonly Dense _dense;

        public Difference() => _dense = AddLayer("dense", OneWeight());

        public int Calls { get; private set; }

        protected override IReadOnlyList<Operand> Forward(Tensor[] inputs, bool training)
        {
            Calls++;
            return [_dense.Call(inputs[0] - inputs[1])];
        }
    }

    private sealed class Counter(int failsAt) : FitCallback
    {
        public int Steps { get; private set; }

        public List<string> Heard { get; } = [];

        protected override void OnBegin(FitContext context) => Heard.Add($"{context.Stage}");

        protected override void OnEpochBegin(FitContext context) => Heard.Add($"{context.Stage}");

        protected override void OnEpochEnd(FitContext context) => Heard.Add($"{context.Stage}");

        protected override void OnEnd(FitContext context) => Heard.Add($"{context.Stage}");

        protected override void OnStepEnd(FitContext context) =>
            Heard.Add(++Steps != failsAt ? $"{context.Stage}" : throw new TimeoutException());

        protected override string SaveState() => new('é', Steps);

        protected override void RestoreState(string state) => Steps = state.Length;
    }

    private sealed class Listener : List<FitProgress>, IProgress<FitProgress>
    {
        public void Report(FitProgress value) => Add(value);
    }
}
