// Usage: Benchmarks [--threads N] [ROW...]
// Prints `NAME<TAB>nanoseconds` for each row, by the method of ../native/measure.h.
using System.Globalization;

using Capstan;
using Capstan.Benchmarks;

var rows = new Dictionary<string, Func<double>>
{
    ["scalar_add"] = ScalarAdd,
    ["small_step"] = () =>
        TrainingStep([32, 16], new Dense(64, Activation.Tanh), new Dense(64, Activation.Tanh), new Dense(10)),
    ["mlp_step"] = () =>
        TrainingStep([128, 784], new Dense(256, Activation.Relu), new Dense(128, Activation.Relu), new Dense(10)),
    ["cnn_step"] = () => TrainingStep(
        [64, 28, 28, 1],
        new Conv2D(32, 3, Activation.Relu),
        new MaxPool2D(2),
        new Conv2D(64, 3, Activation.Relu),
        new MaxPool2D(2),
        new Flatten(),
        new Dense(128, Activation.Relu),
        new Dense(10)),
    ["small_traced_loop"] = () => Epochs.Small.ByHand(),
    ["small_fit"] = () => Epochs.Small.ByFit(),
    ["traced_loop"] = () => Epochs.Perceptron.ByHand(),
    ["fit"] = () => Epochs.Perceptron.ByFit(),
};

CapstanRuntime.ThreadCount = 1;
var wanted = new List<string>();
for (var i = 0; i < args.Length; i++)
{
    if (args[i] == "--threads" && i + 1 < args.Length)
    {
        CapstanRuntime.ThreadCount = int.Parse(args[++i], CultureInfo.InvariantCulture);
    }
    else if (rows.ContainsKey(args[i]))
    {
        wanted.Add(args[i]);
    }
    else
    {
        Console.Error.WriteLine($"Unknown row '{args[i]}'. The rows are {string.Join(", ", rows.Keys)}.");
        return 2;
    }
}

foreach (var name in wanted.Count > 0 ? wanted : [.. rows.Keys])
{
    using var scope = new TensorScope();
    Console.WriteLine($"{name}\t{rows[name]():F1}");
}

return 0;

// Opening and closing the scope, which frees the sums, is part of the time.
static double ScalarAdd()
{
    const int AddsPerScope = 100;
    var (a, b) = (Tensor.Scalar(1f), Tensor.Scalar(2f));
    return Timing.Nanoseconds(() =>
    {
        using var scope = new TensorScope();
        for (var i = 0; i < AddsPerScope; i++)
        {
            _ = a + b;
        }
    }) / AddsPerScope;
}

static double TrainingStep(Shape batch, params Layer[] layers)
{
    using var model = new Sequential(layers);
    using var optimizer = new Adam();
    var inputs = RandomTensors.Uniform(batch, -1, 1);
    var labels = RandomTensors.Integers(batch[..1], 0, 10);
    return Timing.Nanoseconds(() =>
    {
        using var scope = new TensorScope();
        using var tape = new GradientTape();
        var loss = Losses.SparseCategoricalCrossEntropy(labels, model.Call(inputs, training: true));
        optimizer.Minimize(tape, loss, model.TrainableVariables);
    });
}
