namespace Capstan;

/// <summary>
/// Counts batch after batch. Its result is that of all the examples at once, however they were cut into batches.
/// </summary>
/// <remarks>Threads may share one. It holds no tensors, so it may be left to the collector.</remarks>
public unsafe class Metric : IDisposable
{
    // The library holds them only weakly.
    private readonly CallbackBody? _measure;
    private readonly CallbackBody? _finish;

    private protected Metric(string kind, string arguments, string? name) =>
        Handle = Create(status => Capstan_NewMetric(kind, arguments, name, status));

    private Metric(string name, CallbackBody measure, CallbackBody? finish)
    {
        ArgumentNullException.ThrowIfNull(name);
        (_measure, _finish) = (measure, finish);
        using var measuring = Callback.Weak(measure);
        using var finishing = finish is null ? default : Callback.Weak(finish);
        Handle = Create(status => Capstan_NewHostMetric(name, measuring, finishing, status));
    }

    /// <summary>Gets the name that a fit reports it under, such as <c>accuracy</c>.</summary>
    public string Name
    {
        get
        {
            using var metric = Handle.Use();
            return Capstan_MetricName(metric)!;
        }
    }

    internal NativeHandle Handle { get; }

    /// <summary>Makes a metric of your own, which is a weighted mean.</summary>
    /// <param name="name">What a fit reports it under.</param>
    /// <param name="measure">
    /// From labels and predictions to a number or a bool for each example. In a traced step it runs only while that is
    /// traced.
    /// </param>
    public static Metric From(string name, Func<Tensor, Tensor, Operand> measure)
    {
        ArgumentNullException.ThrowIfNull(measure);
        return new Metric(name, (_, inputs) => [measure(inputs[0], inputs[1])], null);
    }

    /// <summary>Makes a metric of your own, which is a function of several weighted means.</summary>
    /// <param name="name">What a fit reports it under.</param>
    /// <param name="measure">From labels and predictions to tensors that have a value for each example.</param>
    /// <param name="finish">From the mean of each of those over all batches, to the result.</param>
    public static Metric From(
        string name, Func<Tensor, Tensor, IReadOnlyList<Operand>> measure, Func<double[], double> finish)
    {
        ArgumentNullException.ThrowIfNull(measure);
        ArgumentNullException.ThrowIfNull(finish);
        return new Metric(
            name,
            (_, inputs) => measure(inputs[0], inputs[1]),
            (_, means) => [Tensor.Scalar(finish(means[0].ToArray<double>()))]);
    }

    /// <summary>Counts a batch: now, or in a traced function each time that it runs.</summary>
    /// <param name="labels">The truth.</param>
    /// <param name="predictions">A model's output. Steps that its mask marks as padding do not count.</param>
    /// <param name="weights">
    /// A number or a bool for each example, or for each item of the first axes. One of 0 or false is not looked at.
    /// </param>
    public void Update(Operand labels, Operand predictions, Operand? weights = null)
    {
        using var call = new NativeCall();
        using var metric = Handle.Use();
        using var wanted = call.Lease(labels);
        using var got = call.Lease(predictions);
        using var factors = call.LeaseOrNull(weights);
        using var status = new Status();
        Capstan_MetricUpdate(call.Frame, metric, wanted, got, factors, status);
        GC.KeepAlive(_measure);
        status.Check();
    }

    /// <summary>The result, which must be one number. It is NaN if nothing was counted.</summary>
    /// <param name="overRanks">Whether it is of all ranks' examples. Every rank must then ask.</param>
    public double Result(bool overRanks = false)
    {
        using var result = ResultTensor(overRanks);
        return result.Rank == 0
            ? result.ToScalar<double>()
            : throw new InvalidOperationException($"{Name} has the shape {result.Shape}: use {nameof(ResultTensor)}.");
    }

    /// <summary>The result as float64, which also serves for a matrix or a value for each class.</summary>
    /// <param name="overRanks">Whether it is of all ranks' examples. Every rank must then ask.</param>
    public Tensor ResultTensor(bool overRanks = false)
    {
        using var call = new NativeCall();
        using var metric = Handle.Use();
        var result = Capstan_MetricResult(call.Frame, metric, overRanks);
        GC.KeepAlive(_finish);
        return call.Own(result);
    }

    /// <summary>Forgets all that was counted.</summary>
    public void Reset()
    {
        using var call = new NativeCall();
        using var metric = Handle.Use();
        using var status = new Status();
        Capstan_MetricReset(call.Frame, metric, status);
        status.Check();
    }

    /// <summary>Frees it now.</summary>
    public void Dispose()
    {
        Handle.Dispose();
        GC.SuppressFinalize(this);
    }

    private static NativeHandle Create(Func<nint, nint> create) =>
        NativeHandle.Create(create, &Capstan_DeleteMetric, nameof(Metric));
}
