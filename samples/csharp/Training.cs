namespace Capstan.Samples;

/// <summary>Trains a classifier on Fashion-MNIST, or on any images in the same format.</summary>
/// <remarks>Under mpirun, the ranks share each step.</remarks>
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
        RandomTensors.SetSeed(options.Number("seed") ?? 1);

        using var model = network;
        using var scope = new TensorScope();
        var directory = options.Text("data") ?? Examples.FashionMnist;
        var (train, test) = (Examples.Load(directory, "train"), Examples.Load(directory, "t10k"));

        var schedule = LearningRateSchedule.Exponential(60_000 / batchSize, decayRate: 0.6);
        using var optimizer = new Adam(0.002) { Schedule = schedule };
        var loss = new SparseCategoricalCrossEntropy();
        var saveDirectory = options.Text("save");
        model.Fit(train.Images, train.Labels, optimizer, loss, new()
        {
            Epochs = epochs,
            BatchSize = Math.Max(1, batchSize / Distributed.Size),
            Validation = (test.Images, test.Labels),
            Metrics = [new Accuracy()],
            Progress = Progress.Console,
            Checkpoints = saveDirectory is null ? null : new(saveDirectory) { Resume = false },
            ResumeFrom = options.Text("resume"),
            TensorBoard = options.Text("logdir") is { } logs ? new(logs) { Histograms = true } : null,
        });

        var figures = model.Evaluate(test.Images, test.Labels, loss, new() { Metrics = [new Accuracy()] });
        if (Distributed.Rank > 0)
        {
            return;
        }

        if (saveDirectory is not null)
        {
            Export(model, train.Images.Shape, Path.Combine(saveDirectory, "model"));
        }

        Console.WriteLine($"test accuracy {figures["accuracy"]:F4}");
    }

    private static Sequential Perceptron() => new(
        new Rescaling(1 / 255.0),
        new Flatten(),
        new Dense(256, Activation.Relu),
        new Dense(128, Activation.Relu),
        new Dense(10));

    private static Sequential ConvolutionalNetwork() => new(
        new Rescaling(1 / 255.0),
        new Conv2D(32, 3, Activation.Relu),
        new MaxPool2D(2),
        new Conv2D(64, 3, Activation.Relu),
        new MaxPool2D(2),
        new Flatten(),
        new Dense(128, Activation.Relu),
        new Dense(10));

    private static void Export(Layer model, Shape images, string directory)
    {
        using var classify = new TracedFunction(
            inputs => [model.Call(inputs[0]).Softmax()],
            signature: [new TensorSpec(DataType.UInt8, [-1, .. images[1..]])]);
        using var saved = new SavedModel();
        saved.AddVariables("layers", model);
        saved.AddFunction("classify", classify, inputNames: ["images"], outputNames: ["probabilities"]);
        saved.Save(directory);
    }
}
