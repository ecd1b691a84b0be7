namespace Capstan;

/// <summary>
/// Updates variables from their gradients, with Keras's formulas. It works eagerly and inside a trace.
/// </summary>
/// <remarks>A step is whole or changes nothing. A gradient that is NaN or infinite is an error.</remarks>
public abstract unsafe class Optimizer : IDisposable
{
    // The library holds it only weakly.
    private readonly CallbackBody? _update;

    private protected Optimizer(string kind, string arguments) =>
        Handle = Create(status => Capstan_NewOptimizer(kind, arguments, status));

    private protected Optimizer(double learningRate, IReadOnlyList<string> slots)
    {
        ArgumentNullException.ThrowIfNull(slots);
        _update = (_, inputs) => ((CustomOptimizer)this).Run(inputs);
        using var update = Callback.Weak(_update);
        using var names = Names.Lease(slots);
        Handle = Create(status => Capstan_NewHostOptimizer(GetType().Name, learningRate, names, update, status));
    }

    /// <summary>Gets or sets the rate before any schedule.</summary>
    public double LearningRate
    {
        get => Query(Capstan_OptimizerLearningRate);
        set => Change((optimizer, status) => Capstan_OptimizerSetLearningRate(optimizer, value, status));
    }

    /// <summary>Gets the rate that the next step will use.</summary>
    public double ScheduledRate => Query(Capstan_OptimizerScheduledRate);

    /// <summary>Gets the number of steps taken.</summary>
    public long Iterations => Query(Capstan_OptimizerIterations);

    /// <summary>Gets or sets how the rate changes with the step.</summary>
    public LearningRateSchedule Schedule
    {
        get;
        set
        {
            ArgumentNullException.ThrowIfNull(value);
            var (kind, arguments) = value.Native;
            Change((optimizer, status) => Capstan_OptimizerSetSchedule(optimizer, kind, arguments, status));
            field = value;
        }
    } = LearningRateSchedule.Constant;

    /// <summary>Gets or sets how gradients are limited.</summary>
    public GradientClipping Clipping
    {
        get;
        set
        {
            ArgumentNullException.ThrowIfNull(value);
            Change((optimizer, status) => Capstan_OptimizerSetClipping(optimizer, value.Kind, value.Limit, status));
            field = value;
        }
    } = GradientClipping.None;

    internal NativeHandle Handle { get; }

    /// <summary>Takes one step down the gradient of a loss. Sparse gradients stay sparse.</summary>
    /// <param name="tape">The tape that recorded the loss.</param>
    /// <param name="loss">What to lower: the sum of its elements.</param>
    /// <param name="variables">
    /// What to change; by default all that the tape watches. Those that the loss does not depend on are skipped, and it
    /// is an error if all are.
    /// </param>
    public void Minimize(GradientTape tape, Operand loss, IReadOnlyList<Variable>? variables = null)
    {
        ArgumentNullException.ThrowIfNull(tape);
        using var call = new NativeCall();
        using var sources = call.LeaseUnread(variables ?? tape.WatchedVariables, nameof(variables));
        var handles = new nint[2 * sources.Count];
        var gradients = handles.AsSpan(0, sources.Count);
        var rowIndices = handles.AsSpan(sources.Count);
        tape.Sweep(call, [loss], sources, null, Unconnected.Null, gradients, rowIndices);
        try
        {
            Step(call.Frame, sources, gradients, rowIndices);
        }
        finally
        {
            Capstan_DeleteTensors(handles, handles.Length);
        }
    }

    /// <summary>Takes one step. A variable whose gradient is null is skipped, and it is an error if all are.</summary>
    public void Apply(IReadOnlyList<Tensor?> gradients, IReadOnlyList<Variable> variables) =>
        Apply(gradients, [], variables);

    /// <summary>Takes one step with gradients that may be sparse, which some optimizers apply row by row.</summary>
    public void Apply(IReadOnlyList<Gradient?> gradients, IReadOnlyList<Variable> variables)
    {
        Gradient?[] all = [.. gradients];
        Apply(
            Array.ConvertAll(all, gradient => gradient?.Values),
            Array.ConvertAll(all, gradient => gradient?.RowIndices),
            variables);
    }

    /// <summary>Makes each later step use the mean of all ranks' gradients. See <see cref="Distributed"/>.</summary>
    /// <param name="variables">All of a model's. They and the optimizer's state get rank 0's values now.</param>
    /// <remarks>Call it after any restore, and before tracing a step.</remarks>
    public void Distribute(IReadOnlyList<Variable> variables)
    {
        using var call = new NativeCall();
        using var optimizer = Handle.Use();
        using var leases = call.LeaseUnread(variables);
        using var status = new Status();
        Capstan_OptimizerDistribute(optimizer, leases.Handles, leases.Count, status);
        status.Check();
    }

    /// <summary>Frees the optimizer's state.</summary>
    public void Dispose()
    {
        Handle.Dispose();
        GC.SuppressFinalize(this);
    }

    private static NativeHandle Create(Func<nint, nint> create) =>
        NativeHandle.Create(create, &Capstan_DeleteOptimizer, nameof(Optimizer));

    private void Apply(
        IReadOnlyList<Tensor?> gradients, IReadOnlyList<Tensor?> rowIndices, IReadOnlyList<Variable> variables)
    {
        using var call = new NativeCall();
        using var targets = call.LeaseUnread(variables);
        using var values = call.LeaseOrNull(gradients);
        using var rows = call.LeaseOrNull(rowIndices);
        if (values.Count != targets.Count)
        {
            throw new ArgumentException(
                $"There are {values.Count} gradients for {targets.Count} variables.", nameof(gradients));
        }

        Step(call.Frame, targets, values.Handles, rows.Handles);
    }

    private void Step(nint frame, in Leases variables, Span<nint> gradients, Span<nint> rowIndices)
    {
        using var optimizer = Handle.Use();
        using var status = new Status();
        Capstan_OptimizerApply(frame, optimizer, variables.Handles, gradients, rowIndices, variables.Count, status);
        GC.KeepAlive(_update);
        status.Check();
    }

    private T Query<T>(Func<nint, nint, T> query)
    {
        using var optimizer = Handle.Use();
        using var status = new Status();
        return status.Check(query(optimizer, status));
    }

    private void Change(Action<nint, nint> change)
    {
        using var optimizer = Handle.Use();
        using var status = new Status();
        change(optimizer, status);
        status.Check();
    }
}
