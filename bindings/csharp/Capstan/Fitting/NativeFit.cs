namespace Capstan.Internal;

/// <summary>Owns a <c>Capstan_Fit</c>, and keeps alive the objects whose callbacks the library holds weakly.</summary>
internal sealed unsafe class NativeFit : IDisposable
{
    private readonly NativeHandle _handle;
    private readonly List<object> _kept;

    public NativeFit(Layer model, FitData data, IReadOnlyList<Objective> objectives, FitOptions? options)
    {
        ArgumentNullException.ThrowIfNull(data);
        options ??= new();
        _kept = [model];
        var arguments = Arguments.Text(
            ("epochs", options.Epochs), ("batch_size", options.BatchSize), ("shuffle", options.Shuffle),
            ("steps_per_epoch", options.StepsPerEpoch), ("input_count", options.InputCount),
            ("accumulation_steps", options.AccumulationSteps), ("validation_split", options.ValidationSplit),
            ("weigh_metrics", options.WeighMetrics), ("bfloat16", options.Bfloat16), ("eager", options.Eager),
            ("local", options.Local), ("sharded", options.Sharded));
        using var layer = model.Handle.Use();
        _handle = NativeHandle.Create(status => Capstan_NewFit(layer, arguments, status), &Capstan_DeleteFit, "Fit");
        try
        {
            SetData(data, isValidation: false);
            SetData(options.Validation, isValidation: true);
            foreach (var objective in objectives)
            {
                Add(objective);
            }

            SetWatchesAndFiles(options);
            SetListeners(options);
        }
        catch
        {
            Dispose();
            throw;
        }
    }

    public static Objective[] Objectives(Loss loss, FitOptions? options) =>
    [
        new("", loss ?? throw new ArgumentNullException(nameof(loss)))
        {
            Metrics = options?.Metrics ?? [],
            ClassWeights = options?.ClassWeights ?? [],
        },
    ];

    public static IReadOnlyList<Objective> Objectives(IReadOnlyList<Objective> objectives, FitOptions? options) =>
        options is { Metrics.Count: > 0 } or { ClassWeights.Count: > 0 }
            ? throw new ArgumentException("With objectives, metrics and class weights go in those.", nameof(options))
            : objectives ?? throw new ArgumentNullException(nameof(objectives));

    public static Dictionary<string, double> Figures(Tensor names, Tensor values) =>
        names.ToStrings().Zip(values.ToArray<double>()).ToDictionary();

    /// <summary>Runs a loop, which takes a frame, the fit and a status.</summary>
    public Tensor[] Run(Func<nint, nint, nint, nint> loop, CancellationToken token)
    {
        using var cancellation = token.CanBeCanceled ? Cancellation.On(token) : null;
        using var fit = _handle.Use();
        using var call = new NativeCall();
        using var status = new Status();
        var results = loop(call.Frame, fit, status);
        GC.KeepAlive(_kept);
        return call.OwnList(status.Check(results));
    }

    public void Dispose() => _handle.Dispose();

    private static Callback Hearing(Action<Tensor[]> hear) => new((_, inputs) =>
    {
        hear(inputs);
        return [];
    });

    private void Set(Action<nint, nint> setter)
    {
        using var fit = _handle.Use();
        using var status = new Status();
        setter(fit, status);
        status.Check();
    }

    private void SetData(FitData? data, bool isValidation)
    {
        if (data?.Dataset is { } dataset)
        {
            _kept.Add(dataset);
            using var use = dataset.Handle.Use();
            Set((fit, status) => Capstan_FitSetDataset(fit, isValidation, use, status));
        }
        else if (data is not null)
        {
            using var call = new NativeCall();
            using Leases x = call.Lease(data.Inputs, "inputs"), y = call.Lease(data.Labels, "labels"),
                weights = call.Lease(data.Weights, "weights");
            Set((fit, status) => Capstan_FitSetTensors(
                fit, isValidation, x.Handles, x.Count, y.Handles, y.Count, weights.Handles, weights.Count, status));
        }
    }

    private void Add(Objective objective)
    {
        ArgumentNullException.ThrowIfNull(objective?.Loss, nameof(objective));
        var uses = new List<NativeHandle.InUse>();
        try
        {
            _kept.Add(objective.Loss);
            foreach (var metric in objective.Metrics)
            {
                _kept.Add(metric ?? throw new ArgumentException("A metric is null.", nameof(objective)));
                uses.Add(metric.Handle.Use());
            }

            using var loss = objective.Loss.Handle.Use();
            nint[] metrics = [.. uses.Select(use => (nint)use)];
            double[] classes = [.. objective.ClassWeights];
            Set((fit, status) => Capstan_FitAddObjective(
                fit, objective.Name, loss, objective.Weight, metrics, metrics.Length, classes, classes.Length, status));
        }
        finally
        {
            uses.ForEach(use => use.Dispose());
        }
    }

    private void SetWatchesAndFiles(FitOptions options)
    {
        if (options.EarlyStopping is { } stopping)
        {
            Set((fit, status) => Capstan_FitSetEarlyStopping(fit, stopping.Monitor, stopping.Native, status));
        }

        if (options.Plateau is { } plateau)
        {
            Set((fit, status) => Capstan_FitSetPlateau(fit, plateau.Monitor, plateau.Native, status));
        }

        if (options.Checkpoints is { } saved)
        {
            Set((fit, status) => Capstan_FitSetCheckpoints(fit, saved.Directory, saved.Monitor, saved.Native, status));
        }

        if (options.TensorBoard is { } board)
        {
            Set((fit, status) => Capstan_FitSetTensorBoard(fit, board.Directory, board.Native, status));
        }

        Set((fit, status) => Capstan_FitSetResumption(fit, options.ResumeFrom, options.AllowChanges, status));
    }

    private void SetListeners(FitOptions options)
    {
        foreach (var callback in options.Callbacks)
        {
            ArgumentNullException.ThrowIfNull(callback);
            using Callback hear = new((_, report) => callback.Hear(report)), save = new((_, _) => callback.Save()),
                restore = Hearing(state => callback.Restore(state[0]));
            Set((fit, status) => Capstan_FitAddCallback(fit, hear, callback.HearsSteps, save, restore, status));
        }

        if (options.Progress is Progress.Printer printer)
        {
            using var write = Hearing(text => printer.Write(text[0].ToStrings()[0]));
            Set((fit, status) => Capstan_FitSetConsole(fit, write, printer.Columns, status));
        }
        else if (options.Progress is { } progress)
        {
            using var hear = Hearing(report => progress.Report(new FitProgress(report)));
            Set((fit, status) => Capstan_FitSetProgress(fit, hear, status));
        }
    }
}
