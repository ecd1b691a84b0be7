namespace Capstan;

/// <summary>Records ops from its creation until it is stopped or disposed, and differentiates them.</summary>
/// <remarks>
/// Recording follows <c>await</c> and <c>Task.Run</c>, and leaves unrelated threads alone. Tapes nest: an outer one
/// records an inner one's gradient, which gives derivatives of any order. A gradient that would miss the ops of a flow
/// which the tape did not follow is an error; <see cref="CapstanContext"/> carries it there.
/// </remarks>
public sealed unsafe class GradientTape : IDisposable
{
    private readonly NativeHandle _tape;
    private readonly BackwardKeeper _backwards = new(ofTrace: false);
    private readonly bool _isPersistent;
    private Frame? _frame;

    /// <summary>Makes a tape and starts recording.</summary>
    /// <param name="persistent">
    /// Whether it can be asked more than once. If not, it frees what it saved as it goes.
    /// </param>
    /// <param name="watchAccessedVariables">Whether it watches each trainable variable that is read.</param>
    public GradientTape(bool persistent = false, bool watchAccessedVariables = true)
    {
        _tape = new NativeHandle(
            Capstan_NewTape(persistent, watchAccessedVariables), &TFE_DeleteTape, nameof(GradientTape));
        _isPersistent = persistent;
        Start();
    }

    /// <summary>Frees a tape that was never disposed, which its frame would otherwise keep alive.</summary>
    ~GradientTape()
    {
        _tape?.Dispose();
        _frame?.Dispose();
    }

    /// <summary>Gets the variables that the tape watches, in the order that it met them.</summary>
    public IReadOnlyList<Variable> WatchedVariables
    {
        get
        {
            using var tape = _tape.Use();
            using var status = new Status();
            return Variable.OwnList(status.Check(Capstan_TapeWatchedVariables(tape, status)));
        }
    }

    /// <inheritdoc cref="Watch(IReadOnlyList{Operand})"/>
    public void Watch(params Operand[] sources) => Watch((IReadOnlyList<Operand>)sources);

    /// <summary>Tracks tensors or variables from now on, so that they can be sources.</summary>
    public void Watch(IReadOnlyList<Operand> sources)
    {
        using var call = new NativeCall();
        using var tape = _tape.Use();
        using var leases = call.LeaseUnread(sources);
        foreach (var source in leases.Handles)
        {
            TFE_TapeWatch(tape, source);
        }
    }

    /// <summary>Stops recording everywhere. Gradients can still be computed.</summary>
    public void Stop()
    {
        using var tape = _tape.Use();
        TFE_TapeSetRemove(tape);
        EndFrame();
    }

    /// <summary>Records again, in the caller's flow of control.</summary>
    /// <remarks>
    /// That flow ends when an <c>async</c> method returns, so there use <see cref="Pause"/> and not <see cref="Stop"/>.
    /// </remarks>
    public void Resume()
    {
        Stop();
        Start();
    }

    /// <summary>Leaves the caller's ops off this tape until the result is disposed.</summary>
    public IDisposable Pause() => Frame.Push(_tape.Bind(Capstan_FrameWithoutTape));

    /// <summary>Leaves the caller's ops off every tape until the result is disposed.</summary>
    public static IDisposable PauseAll() => Frame.Push(outer => Capstan_FrameWithoutTape(outer, 0));

    /// <summary>The gradient of the sum of the target's elements, in the source's shape.</summary>
    /// <param name="target">What to differentiate.</param>
    /// <param name="source">A watched tensor or variable.</param>
    /// <param name="outputGradient">Weights for the target's elements; ones by default.</param>
    /// <param name="unconnected">What to give if the target does not depend on the source.</param>
    public Tensor? Gradient(
        Operand target, Operand source, Operand? outputGradient = null, Unconnected unconnected = Unconnected.Null) =>
        Gradients([target], [source], outputGradient is null ? null : [outputGradient], unconnected)[0];

    /// <summary>The gradient of the sum of the target's elements, for each source.</summary>
    public Tensor?[] Gradients(
        Operand target, IReadOnlyList<Operand> sources, Unconnected unconnected = Unconnected.Null) =>
        Gradients([target], sources, null, unconnected);

    /// <summary>The gradient of the sum of all the targets' elements, for each source.</summary>
    /// <param name="targets">What to differentiate.</param>
    /// <param name="sources">Watched tensors and variables.</param>
    /// <param name="outputGradients">Weights for each target. The list, or any item, may be null for ones.</param>
    /// <param name="unconnected">What to give for a source that no target depends on.</param>
    public Tensor?[] Gradients(
        IReadOnlyList<Operand> targets,
        IReadOnlyList<Operand> sources,
        IReadOnlyList<Operand?>? outputGradients = null,
        Unconnected unconnected = Unconnected.Null)
    {
        using var call = new NativeCall();
        using var leases = call.LeaseUnread(sources);
        var gradients = new nint[leases.Count];
        Sweep(call, targets, leases, outputGradients, unconnected, gradients, rowIndices: default);
        return call.OwnOrNull(gradients);
    }

    /// <summary>
    /// As <see cref="Gradients(Operand, IReadOnlyList{Operand}, Unconnected)"/>, but a gathered source's gradient stays
    /// sparse.
    /// </summary>
    public Gradient?[] SparseGradients(
        Operand target, IReadOnlyList<Operand> sources, Unconnected unconnected = Unconnected.Null)
    {
        using var call = new NativeCall();
        using var leases = call.LeaseUnread(sources);
        var (gradients, rowIndices) = (new nint[leases.Count], new nint[leases.Count]);
        Sweep(call, [target], leases, null, unconnected, gradients, rowIndices);
        var rows = call.OwnOrNull(rowIndices);
        var values = call.OwnOrNull(gradients);
        return [.. values.Select((value, i) => value is null ? null : new Gradient(value, rows[i], sources[i]))];
    }

    /// <summary>The derivative of every element of the target: its shape, followed by the source's.</summary>
    public Tensor? Jacobian(Operand target, Operand source, Unconnected unconnected = Unconnected.Null) =>
        Jacobians(target, [source], unconnected)[0];

    /// <summary>The Jacobian for each source.</summary>
    public Tensor?[] Jacobians(
        Operand target, IReadOnlyList<Operand> sources, Unconnected unconnected = Unconnected.Null)
    {
        using var call = new NativeCall();
        using var tape = _tape.Use();
        using var value = call.Lease(target);
        using var leases = call.LeaseUnread(sources);
        using var status = new Status();
        var jacobians = new nint[leases.Count];
        Capstan_TapeJacobians(
            call.Frame, tape, value, leases.Handles, leases.Count, (Capstan_Unconnected)unconnected, jacobians, status);
        status.Check();
        AfterSweep();
        return call.OwnOrNull(jacobians);
    }

    /// <summary>Says why the source's gradient is, or would be, null. The answer is null if it is connected.</summary>
    public string? Explain(Operand target, Operand source) => Explain([target], source);

    /// <summary>Says why the source's gradient is, or would be, null. The answer is null if it is connected.</summary>
    public string? Explain(IReadOnlyList<Operand> targets, Operand source)
    {
        using var call = new NativeCall();
        using var tape = _tape.Use();
        using var values = call.Lease(targets);
        using var sources = call.LeaseUnread([source]);
        using var status = new Status();
        var reason = Take.Text(
            status.Check(Capstan_TapeExplain(tape, values.Handles, values.Count, sources.Handles[0], status)));
        return reason.Length == 0 ? null : reason;
    }

    /// <summary>Stops recording, and frees what the tape saved.</summary>
    public void Dispose()
    {
        _tape.Dispose();
        EndFrame();
        GC.SuppressFinalize(this);
    }

    /// <summary>
    /// Fills in handles that the caller then owns. Without room for row indices, every gradient is dense.
    /// </summary>
    internal void Sweep(
        in NativeCall call,
        IReadOnlyList<Operand> targets,
        in Leases sources,
        IReadOnlyList<Operand?>? outputGradients,
        Unconnected unconnected,
        Span<nint> gradients,
        Span<nint> rowIndices)
    {
        using var tape = _tape.Use();
        using var values = call.Lease(targets);
        using var weights = call.LeaseOrNull(WeightsFor(targets, outputGradients));
        using var status = new Status();
        Capstan_TapeGradients(
            call.Frame, tape, values.Handles, values.Count, sources.Handles, sources.Count, weights.Handles,
            (Capstan_Unconnected)unconnected, gradients, rowIndices, status);
        status.Check();
        AfterSweep();
    }

    /// <summary>One weight for each target, with numbers in its data type, or no weights at all.</summary>
    internal static Operand?[] WeightsFor(IReadOnlyList<Operand> targets, IReadOnlyList<Operand?>? outputGradients)
    {
        if (outputGradients is not null && outputGradients.Count != targets.Count)
        {
            throw new ArgumentException(
                $"There are {targets.Count} targets but {outputGradients.Count} output gradients.",
                nameof(outputGradients));
        }

        var weights = outputGradients ?? [];
        return [.. weights.Select((weight, i) => weight is null ? null : Literal.As(weight, targets[i].DataType))];
    }

    private void Start()
    {
        var frame = Frame.Push(_tape.Bind(Capstan_FrameWithTape), isInertOnceDisposed: true);
        frame.KeepBackwardsIn(_backwards);
        _frame = frame;
    }

    private void EndFrame() => Interlocked.Exchange(ref _frame, null)?.Dispose();

    private void AfterSweep()
    {
        if (!_isPersistent)
        {
            EndFrame();
        }

        GC.KeepAlive(this);
    }
}
