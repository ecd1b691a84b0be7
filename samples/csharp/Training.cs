using System.Diagnostics;

namespace Capstan.Samples;

/// <summary>Trains a classifier on Fashion-MNIST, or on any images in the same format.</summary>
/// <remarks>Under mpirun, the ranks share each batch.</remarks>
internal static class Training
{
    public static void Run(Options options)
    {
        var (network, batchSize, usualEpochs) = options.Text("model") switch
        {
            null or "mlp" => (Perceptron(), 128, 5),
            "cnn" => (ConvolutionalNetwork(), 64, 3),
            var other => throw new UsageException($"--model must be mlp or cnn, not '{other}'."),
        };
        var epochs = options.Number("epochs") ?? usualEpochs;
        var seed = options.Number("seed") ?? 1;

        if (Distributed.Rank > 0)
        {
            Console.SetOut(TextWriter.Null);
        }

        using var model = network;
        using var scope = new TensorScope();
        var directory = options.Text("data") ?? Dataset.FashionMnist;
        var (train, test) = (Dataset.Load(directory, "train"), Dataset.Load(directory, "t10k"));

        // The first call makes the model's variables.
        RandomTensors.SetSeed(seed + Distributed.Rank);
        model.Call(Scale(train.Images[..1]));

        var stepsPerEpoch = (train.Count + batchSize - 1) / batchSize;
        var schedule = LearningRateSchedule.Exponential(stepsPerEpoch, decayRate: 0.6);
        using var optimizer = new Adam(0.002) { Schedule = schedule };
        using var epochsDone = new Variable(0, trainable: false);
        var checkpoint = new Checkpoint()
            .Add("model", model)
            .Add("optimizer", optimizer, model)
            .Add("epochs", epochsDone);
        if (options.Text("resume") is { } resumed && Distributed.Rank == 0)
        {
            checkpoint.Restore(Path.Combine(resumed, "checkpoint"));
        }

        optimizer.Distribute([.. model.Variables, epochsDone]);

        var saveDirectory = Distributed.Rank == 0 ? options.Text("save") : null;
        using var log = options.Text("logdir") is { } logDirectory ? new SummaryWriter(logDirectory) : null;
        for (var epoch = epochsDone.ToScalar<int>() + 1; epoch <= epochs; epoch++)
        {
            var title = $"epoch {epoch}/{epochs}";
            var clock = Stopwatch.StartNew();
            var loss = TrainEpoch(model, optimizer, train, batchSize, title, log);
            var (seconds, megabytes) = (clock.Elapsed.TotalSeconds, CapstanRuntime.LiveBytes / 1e6);
            Console.WriteLine($"{title}  loss {loss:F4}  {seconds:F1} s  {megabytes:F1} MB in tensors");

            epochsDone.Assign(epoch);
            if (log is not null)
            {
                LogEpoch(log, model, test, optimizer.Iterations);
            }

            if (saveDirectory is not null)
            {
                checkpoint.Save(Path.Combine(saveDirectory, "checkpoint"));
            }
        }

        if (saveDirectory is not null)
        {
            Export(model, train.Images.Shape, Path.Combine(saveDirectory, "model"));
        }

        Console.WriteLine($"test accuracy {Accuracy(model, test):F4}");
    }

    private static Sequential Perceptron() => new(
        new Flatten(),
        new Dense(256, Activation.Relu),
        new Dense(128, Activation.Relu),
        new Dense(10));

    private static Sequential ConvolutionalNetwork() => new(
        new Conv2D(32, 3, Activation.Relu),
        new MaxPool2D(2),
        new Conv2D(64, 3, Activation.Relu),
        new MaxPool2D(2),
        new Flatten(),
        new Dense(128, Activation.Relu),
        new Dense(10));

    private static Tensor Scale(Tensor pixels) => pixels.Cast(DataType.Float32) / 255;

    private static double TrainEpoch(
        Layer model, Optimizer optimizer, Dataset data, int batchSize, string title, SummaryWriter? log)
    {
        using var progress = new ProgressBar(title, data.Count / Distributed.Size);
        var (total, seen) = (0.0, 0L);
        var share = Math.Max(1, batchSize / Distributed.Size);
        foreach (var (images, labels) in Batches.Shuffled(data.Images, data.Labels, share, sharded: true))
        {
            using var scope = new TensorScope();
            using var tape = new GradientTape();
            var loss = Losses.SparseCategoricalCrossEntropy(labels, model.Call(Scale(images), training: true));
            optimizer.Minimize(tape, loss, model.TrainableVariables);

            log?.Scalar("loss", loss, optimizer.Iterations);
            total += loss.ToScalar<double>() * labels.ElementCount;
            progress.Show(seen += labels.ElementCount);
        }

        return Distributed.AllReduce(Tensor.Scalar(total / seen), Combination.Mean).ToScalar<double>();
    }

    private static double Accuracy(Layer model, Dataset data) => data.Accuracy(images => model.Call(Scale(images)));

    private static void LogEpoch(SummaryWriter log, Layer model, Dataset test, long step)
    {
        log.Scalar("test accuracy", Accuracy(model, test), step);
        foreach (var (path, variable) in model.NamedVariables)
        {
            log.Histogram($"weights/{path}", variable, step);
        }
    }

    private static void Export(Layer model, Shape images, string directory)
    {
        using var classify = new TracedFunction(
            inputs => [model.Call(Scale(inputs[0])).Softmax()],
            signature: [new TensorSpec(DataType.UInt8, [-1, .. images[1..]])]);
        using var saved = new SavedModel();
        saved.AddVariables("layers", model);
        saved.AddFunction("classify", classify, inputNames: ["images"], outputNames: ["probabilities"]);
        saved.Save(directory);
    }
}
