namespace Capstan.Benchmarks;

/// <summary>
/// The nanoseconds of a step in two shuffled epochs, by Fit and by the fastest loop that a user can write. Both report
/// the mean loss, and both pay for their tracing.
/// </summary>
internal sealed record Epochs(int BatchSize, int Batches, int Features, int[] Widths)
{
    private const int Count = 2;

    public static Epochs Small { get; } = new(32, 1000, 16, [64, 64]);

    public static Epochs Perceptron { get; } = new(128, 100, 784, [256, 128]);

    public double ByFit() => Measure((model, optimizer, x, y) =>
    {
        using var loss = new SparseCategoricalCrossEntropy();
        model.Fit(x, y, optimizer, loss, new() { Epochs = Count, BatchSize = BatchSize });
    });

    public double ByHand() => Measure((model, optimizer, x, y) =>
    {
        using var step = new TracedFunction(batch =>
        {
            using var tape = new GradientTape();
            var loss = Losses.SparseCategoricalCrossEntropy(batch[1], model.Call(batch[0], training: true));
            optimizer.Minimize(tape, loss, model.TrainableVariables);
            return [loss];
        });
        for (var epoch = 0; epoch < Count; epoch++)
        {
            var total = 0.0;
            foreach (var (inputs, labels) in Capstan.Batches.Shuffled(x, y, BatchSize))
            {
                using var loss = step.Call(inputs, labels)[0];
                total += loss.ToScalar<float>();
            }

            GC.KeepAlive(total);
        }
    });

    private double Measure(Action<Layer, Optimizer, Tensor, Tensor> train)
    {
        var x = RandomTensors.Uniform([BatchSize * Batches, Features], -1, 1);
        var y = RandomTensors.Integers([BatchSize * Batches], 0, 10);
        return Timing.Nanoseconds(() =>
        {
            using var scope = new TensorScope();
            using var model = new Sequential(
                [.. Widths.Select(width => new Dense(width, Activation.Relu)), new Dense(10)]);
            using var optimizer = new Adam();
            train(model, optimizer, x, y);
        }) / (Count * Batches);
    }
}
