namespace Capstan.Parity;

internal static class TrainingPrograms
{
    private static Tensor Features => Tensor.From([1f, -2f, 0.5f, 3f, 0f, -1f], [2, 3]);

    private static Tensor Labels => Tensor.From([1, 0]);

    public static void LayerDefaults()
    {
        var (images, sequences) = (RandomTensors.Normal([2, 4, 4, 1]), RandomTensors.Normal([2, 3, 2]));
        ShowLayer(new Dense(2), Features);
        ShowLayer(new Dropout(0.5), Features);
        ShowLayer(new BatchNormalization(), Features);
        ShowLayer(new LayerNormalization(), Features);
        ShowLayer(new Embedding(3, 2), Labels);
        ShowLayer(new Conv2D(2, 3, Activation.Relu), images);
        ShowLayer(new MaxPool2D(2), images);
        ShowLayer(new AveragePool2D(2), images);
        ShowLayer(new GlobalAveragePool(), images);
        ShowLayer(new Flatten(), images);
        ShowLayer(new Lstm(2), sequences);
        ShowLayer(new MultiHeadAttention(2, 2), sequences);

        using var dense = new Dense(2);
        dense.Call(Features);
        Refuse(() => new Dense(0), () => new Dropout(2), () => dense.Call(sequences));
    }

    public static void EveryActivationAndInitializer()
    {
        foreach (var activation in Enum.GetValues<Activation>().OrderBy(NameOf, StringComparer.Ordinal))
        {
            Show(NameOf(activation));
            ShowLayer(new Dense(2, activation), Features);
        }

        foreach (var initializer in Enum.GetValues<Initializer>().OrderBy(NameOf, StringComparer.Ordinal))
        {
            Show(NameOf(initializer));
            ShowLayer(new Dense(2, Activation.None, useBias: false, initializer), Features);
        }
    }

    public static void EveryLoss()
    {
        var (x, y) = (Features, Features.Softmax());
        Show(Losses.MeanSquaredError(y, x), Losses.SparseCategoricalCrossEntropy(Labels, x));
        foreach (var how in new[] { Reduction.Mean, Reduction.Sum, Reduction.None })
        {
            Show(Losses.MeanSquaredError(y, x, how), Losses.MeanAbsoluteError(y, x, how), Losses.Huber(y, x, 0.5, how));
            Show(Losses.BinaryCrossEntropy(y, x, how), Losses.CategoricalCrossEntropy(y, x, how));
            Show(Losses.SparseCategoricalCrossEntropy(Labels, x, how));
        }

        Refuse(() => Losses.MeanSquaredError(Labels, x), () => Losses.SparseCategoricalCrossEntropy(Labels + 5, x));
    }

    public static void EveryOptimizer()
    {
        ShowSteps(new Sgd(0.1));
        ShowSteps(new Sgd(0.1, 0.9, nesterov: true));
        ShowSteps(new Adam());
        ShowSteps(new AdamW(0.1, 0.01));
        ShowSteps(new RmsProp(0.1));
        ShowSteps(new Sgd(0.1) { Clipping = GradientClipping.ByValue(0.1) });
        ShowSteps(new Sgd(0.1) { Clipping = GradientClipping.ByNorm(0.1) });
        ShowSteps(new Sgd(0.1) { Clipping = GradientClipping.ByGlobalNorm(0.1) });
        ShowSteps(new Sgd(0.1) { Schedule = LearningRateSchedule.Cosine(4, 1, 0.5) });
        ShowSteps(new Sgd(0.1) { Schedule = LearningRateSchedule.Exponential(2, 0.5, staircase: true) });
        ShowSteps(new Sgd(0.1) { Schedule = LearningRateSchedule.Piecewise([0], [1, 0.1]) });
        Refuse(() => new Sgd(-1), () => new Adam(0.1, 2, 0.9, 1e-7));
    }

    public static void FreezingAndSharing()
    {
        var shared = new Dense(3);
        using var model = new Sequential(shared, new BatchNormalization(), shared, new Dense(2));
        using var optimizer = new Adam(0.1);
        ShowMisuse(() => model.TrainableVariables.Count);
        model.Build(new TensorSpec(DataType.Float32, [-1, 3]));
        foreach (var path in new[] { "1", "2", "3/bias" })
        {
            model.SetTrainable(path, false);
            Step(model, optimizer);
            Show(model.NamedVariables.Select(named => named.Path), model.Variables, model.TrainableVariables.Count);
        }

        var outdated = model.TrainableVariables;
        model.Trainable = true;
        Refuse(() =>
        {
            optimizer.Apply([.. outdated.Select(variable => variable.Read())], outdated);
            return optimizer;
        });
    }

    public static void CustomOptimizerAndWeightedLosses()
    {
        ShowSteps(new Summing());
        Show(Losses.Huber(Features, Features * 3, weights: Labels));
        Refuse(() => Losses.MeanSquaredError(Features, Features, weights: Features));
    }

    public static void SaveCheckpoint(string directory)
    {
        var prefix = Path.Combine(directory, "checkpoint");
        using var model = NewModel();
        using var optimizer = new Adam(0.1);
        Step(model, optimizer);
        new Checkpoint().Add("model", model).Add("optimizer", optimizer, model).Save(prefix);
        ShowCheckpointAndNextStep(prefix, model, optimizer);
    }

    public static void LoadCheckpoint(string directory)
    {
        var prefix = Path.Combine(directory, "checkpoint");
        using var model = NewModel();
        using var optimizer = new Adam();
        model.Call(Features);
        new Checkpoint().Add("model", model).Add("optimizer", optimizer, model).Restore(prefix);
        ShowCheckpointAndNextStep(prefix, model, optimizer);
    }

    public static void SaveModel(string directory)
    {
        using var model = NewModel();
        using var optimizer = new Adam(0.1);
        Step(model, optimizer);
        using var predict = new TracedFunction(
            x => [model.Call(x[0]) / x[0].Size(0, DataType.Float32)],
            signature: [new TensorSpec(DataType.Float32, [-1, 3])]);
        using var saved = new SavedModel();
        saved.AddVariables("model", model);
        saved.AddFunction("predict", predict, ["features"], ["scores"]);
        saved.Save(Path.Combine(directory, "model"));
        Show(predict.Call(Features));
        ShowModel(Path.Combine(directory, "model"));
    }

    public static void LoadModel(string directory)
    {
        using var loaded = SavedModel.Load(Path.Combine(directory, "model"));
        Show(loaded.Signatures["predict"].Call(Features));
        ShowModel(Path.Combine(directory, "model"));
    }

    private static void ShowMisuse(Func<int> misuse)
    {
        try
        {
            Show(misuse());
        }
        catch (InvalidOperationException error)
        {
            Show(error.Message);
        }
    }

    private static string NameOf<T>(T value)
        where T : Enum => value.ToString().ToUpperInvariant();

    private static Sequential NewModel() => new(new Dense(4, Activation.Tanh), new BatchNormalization(), new Dense(2));

    private static void Step(Layer model, Optimizer optimizer)
    {
        using var tape = new GradientTape();
        var loss = Losses.SparseCategoricalCrossEntropy(Labels, model.Call(Features, training: true));
        optimizer.Minimize(tape, loss, model.TrainableVariables);
    }

    private static void ShowLayer(Layer layer, Tensor input)
    {
        using (layer)
        {
            Show(layer.Call(input, training: true), layer.Call(input));
            Show(layer.NamedVariables.Select(named => named.Path), layer.Variables, layer.TrainableVariables.Count);
        }
    }

    private static void ShowSteps(Optimizer optimizer)
    {
        using (optimizer)
        {
            using var model = new Dense(2);
            for (var i = 0; i < 3; i++)
            {
                Step(model, optimizer);
            }

            Show(model.Variables, optimizer.Iterations, Tensor.Scalar(optimizer.ScheduledRate));
        }
    }

    private static void ShowCheckpointAndNextStep(string prefix, Layer model, Optimizer optimizer)
    {
        foreach (var key in Checkpoint.ReadKeys(prefix))
        {
            Show(key, Checkpoint.ReadTensor(prefix, key));
        }

        Step(model, optimizer);
        Show(model.Variables);
    }

    private static void ShowModel(string path)
    {
        using var loaded = SavedModel.Load(path);
        var predict = loaded.Signatures["predict"];
        Show(loaded.Signatures.Keys.Order(StringComparer.Ordinal));
        Show(predict.InputNames, predict.InputSpecs, predict.OutputNames);
        Show(loaded.NamedVariables.Select(named => named.Item1), loaded.Variables, loaded.TrainableVariables.Count);
        Refuse(() => predict.Call(Labels));
    }

    private sealed class Summing() : CustomOptimizer(0.1, "total")
    {
        protected override IReadOnlyList<Operand> Update(OptimizerUpdate update)
        {
            Show(update.Name, update.Step);
            var total = update.Slots[0] + update.Gradient;
            return [update.Value - (update.LearningRate * total), total];
        }
    }
}
