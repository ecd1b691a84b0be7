namespace Capstan;

public abstract partial class Layer
{
    /// <summary>Trains the layer, building it first if need be. It prints nothing unless the options ask.</summary>
    /// <remarks>Under mpirun every rank calls it, and they share out the batches.</remarks>
    /// <exception cref="OperationCanceledException">The token was cancelled. The steps so far stay taken.</exception>
    public History Fit(
        FitData data, Optimizer optimizer, Loss loss, FitOptions? options = null, CancellationToken token = default)
    {
        using var fit = new NativeFit(this, data, NativeFit.Objectives(loss, options), options);
        return Train(fit, optimizer, token);
    }

    /// <summary>Trains the layer on tensors with an example in each row.</summary>
    public History Fit(
        Operand x, Operand y, Optimizer optimizer, Loss loss, FitOptions? options = null,
        CancellationToken token = default) => Fit((x, y), optimizer, loss, options, token);

    /// <summary>Trains a layer with several outputs, which have an objective each, in order.</summary>
    public History Fit(
        FitData data, Optimizer optimizer, IReadOnlyList<Objective> objectives, FitOptions? options = null,
        CancellationToken token = default)
    {
        using var fit = new NativeFit(this, data, NativeFit.Objectives(objectives, options), options);
        return Train(fit, optimizer, token);
    }

    /// <summary>Trains on a thread of its own. The data's tensors may be disposed once this returns.</summary>
    public Task<History> FitAsync(
        FitData data, Optimizer optimizer, Loss loss, FitOptions? options = null, CancellationToken token = default) =>
        TrainAsync(new NativeFit(this, data, NativeFit.Objectives(loss, options), options), optimizer, token);

    /// <inheritdoc cref="FitAsync(FitData, Optimizer, Loss, FitOptions, CancellationToken)"/>
    public Task<History> FitAsync(
        Operand x, Operand y, Optimizer optimizer, Loss loss, FitOptions? options = null,
        CancellationToken token = default) => FitAsync((x, y), optimizer, loss, options, token);

    /// <inheritdoc cref="FitAsync(FitData, Optimizer, Loss, FitOptions, CancellationToken)"/>
    public Task<History> FitAsync(
        FitData data, Optimizer optimizer, IReadOnlyList<Objective> objectives, FitOptions? options = null,
        CancellationToken token = default) =>
        TrainAsync(new NativeFit(this, data, NativeFit.Objectives(objectives, options), options), optimizer, token);

    /// <summary>The loss and the options' metrics over all of the examples, by name.</summary>
    /// <remarks>Under mpirun every rank calls it, unless <see cref="FitOptions.Local"/> is set.</remarks>
    public IReadOnlyDictionary<string, double> Evaluate(
        FitData data, Loss loss, FitOptions? options = null, CancellationToken token = default) =>
        Score(data, NativeFit.Objectives(loss, options), options, token);

    /// <inheritdoc cref="Evaluate(FitData, Loss, FitOptions, CancellationToken)"/>
    public IReadOnlyDictionary<string, double> Evaluate(
        Operand x, Operand y, Loss loss, FitOptions? options = null, CancellationToken token = default) =>
        Evaluate((x, y), loss, options, token);

    /// <summary>The total loss, and each objective's loss and metrics, by name.</summary>
    public IReadOnlyDictionary<string, double> Evaluate(
        FitData data, IReadOnlyList<Objective> objectives, FitOptions? options = null,
        CancellationToken token = default) => Score(data, NativeFit.Objectives(objectives, options), options, token);

    /// <summary>The first output for each row, computed batch by batch.</summary>
    public Tensor Predict(Operand x, FitOptions? options = null, CancellationToken token = default) =>
        PredictFirst(new FitData([x]), options, token);

    /// <summary>The first output for each example. Labels at the end of the elements are left out.</summary>
    public Tensor Predict(Dataset data, FitOptions? options = null, CancellationToken token = default) =>
        PredictFirst(new FitData(data), options, token);

    /// <summary>Every output for each example, from any number of inputs.</summary>
    public Tensor[] PredictAll(FitData data, FitOptions? options = null, CancellationToken token = default)
    {
        using var fit = new NativeFit(this, data, [], options);
        var outputs = fit.Run(Capstan_FitPredict, token);
        Settle();
        return outputs;
    }

    private Tensor PredictFirst(FitData data, FitOptions? options, CancellationToken token)
    {
        using var scope = new TensorScope();
        return scope.Escape(PredictAll(data, options, token)[0]);
    }

    private Dictionary<string, double> Score(
        FitData data, IReadOnlyList<Objective> objectives, FitOptions? options, CancellationToken token)
    {
        using var fit = new NativeFit(this, data, objectives, options);
        using var scope = new TensorScope();
        var figures = fit.Run(Capstan_FitEvaluate, token);
        Settle();
        return NativeFit.Figures(figures[0], figures[1]);
    }

    private History Train(NativeFit fit, Optimizer optimizer, CancellationToken token)
    {
        ArgumentNullException.ThrowIfNull(optimizer);
        using var scope = new TensorScope();
        using var use = optimizer.Handle.Use();
        var history = fit.Run((frame, self, status) => Capstan_FitTrain(frame, self, use, status), token);
        GC.KeepAlive(optimizer);
        Settle();
        return new History(history);
    }

    private async Task<History> TrainAsync(NativeFit fit, Optimizer optimizer, CancellationToken token)
    {
        using (fit)
        {
            var running = Task.Factory.StartNew(
                () => Train(fit, optimizer, token), token, TaskCreationOptions.LongRunning, TaskScheduler.Default);
            return await running.ConfigureAwait(false);
        }
    }
}
