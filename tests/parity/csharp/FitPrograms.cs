namespace Capstan.Parity;

// A run refuses another setup, so these also hold the two bindings to the same defaults.
internal static class FitPrograms
{
    public static void SaveFit(string directory)
    {
        Fit(new() { Epochs = 2, Checkpoints = new(Path.Combine(directory, "fit")) });
        Show(Fit(new() { Epochs = 4 }));
    }

    public static void LoadFit(string directory) =>
        Show(Fit(new() { Epochs = 4, ResumeFrom = Path.Combine(directory, "fit") }));

    private static Tensor Fit(FitOptions options)
    {
        RandomTensors.SetSeed(1);
        var x = RandomTensors.Normal([50, 3]);
        using var model = new Sequential(new Dropout(0.2), new Dense(3));
        using var optimizer = new Adam(0.1);
        var history = model.Fit(x, x.ArgMax(), optimizer, new SparseCategoricalCrossEntropy(), options with
        {
            ValidationSplit = 0.2,
            Metrics = [new Accuracy()],
            EarlyStopping = new(),
            Plateau = new(),
        });
        return Tensor.From(history["val_loss"].ToArray());
    }
}
