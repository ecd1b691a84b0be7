namespace Capstan.Samples;

/// <summary>
/// Loads a classifier that Keras exported, teaches it a new task, and saves it for <c>tf.saved_model.load</c>. The task
/// is to say which of the first features is the largest.
/// </summary>
internal static class FineTuning
{
    public static void Run(Options options)
    {
        var (source, destination) = (options.Required("model"), options.Required("save"));
        RandomTensors.SetSeed(1);
        using var scope = new TensorScope();
        using var model = SavedModel.Load(source);
        var width = model.Signatures["serving_default"].InputSpecs[0].Shape[^1];
        var features = RandomTensors.Uniform([2048, width], -1, 1);
        var classes = (int)model.Call(features).Shape[^1];
        var labels = features[.., ..classes].ArgMax();

        // The logarithms of probabilities are logits.
        var loss = Loss.From(
            (wanted, p) => Losses.SparseCategoricalCrossEntropy(wanted, (p + 1e-7).Log(), Reduction.None));
        var scoring = new FitOptions { Metrics = [new Accuracy()] };
        Console.WriteLine($"accuracy before {model.Evaluate(features, labels, loss, scoring)["accuracy"]:F4}");

        using var optimizer = new Adam(0.02);
        model.Fit(features, labels, optimizer, loss, new() { Epochs = 10, BatchSize = 64 });
        model.Save(destination);
        using var saved = SavedModel.Load(destination);
        Console.WriteLine($"accuracy as saved {saved.Evaluate(features, labels, loss, scoring)["accuracy"]:F4}");
    }
}
