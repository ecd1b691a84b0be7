namespace Capstan;

/// <summary>A function that is recorded as a graph once, and then runs in one native call.</summary>
/// <remarks>
/// The body runs, on symbolic tensors, only when a call has data types or shapes that it has not seen. Tensors and
/// variables from outside are captured, and assignments keep their order. Use <see cref="ControlFlow"/> for a branch
/// or loop that depends on a tensor. Calls are differentiable to any order, and threads may share a function.
/// </remarks>
public sealed unsafe class TracedFunction : IDisposable
{
    private readonly NativeHandle _function;
    private readonly CallbackBody _body;
    private readonly BackwardKeeper _backwards = new(ofTrace: true);
    private readonly TensorSpec[]? _signature;

    /// <summary>Makes a function, which is not traced until it is called.</summary>
    /// <param name="body">Maps the inputs to the results.</param>
    /// <param name="name">A name for messages and saved models.</param>
    /// <param name="signature">If given, one trace serves all inputs that fit it, and any others are an error.</param>
    /// <param name="jitCompile">Whether to optimise the graph for its first run even under <see cref="Optimization.WhenReused"/>.</param>
    public TracedFunction(
        Func<Tensor[], IReadOnlyList<Operand>> body,
        string name = "function",
        IReadOnlyList<TensorSpec>? signature = null,
        bool jitCompile = false)
    {
        ArgumentNullException.ThrowIfNull(body);
        _body = (_, inputs) =>
        {
            Ambient.Current.Frame!.KeepBackwardsIn(_backwards);
            return body(inputs);
        };
        using var callback = Callback.Weak(_body);
        using var status = new Status();
        _function = new NativeHandle(
            status.Check(Capstan_NewFunction(callback, name, jitCompile, status)),
            &Capstan_DeleteFunction,
            nameof(TracedFunction));
        if (signature is not null)
        {
            SetSignature(_signature = [.. signature]);
        }
    }

    /// <summary>Gets the number of times that the body has been traced.</summary>
    public int TraceCount
    {
        get
        {
            using var function = _function.Use();
            return Capstan_FunctionTraceCount(function);
        }
    }

    /// <summary>
    /// Makes ops run at once and off every tape until the result is disposed, as a new variable's value must.
    /// </summary>
    public static IDisposable Suspend() => Frame.Push(Capstan_EagerFrame);

    /// <inheritdoc cref="Call(IReadOnlyList{Operand})"/>
    public Tensor[] Call(params Operand[] inputs) => Call((IReadOnlyList<Operand>)inputs);

    /// <summary>Runs the function, or inside a trace adds a call to it. A variable is passed by value.</summary>
    /// <remarks>A number takes the data type that the signature gives, if there is one.</remarks>
    public Tensor[] Call(IReadOnlyList<Operand> inputs)
    {
        ArgumentNullException.ThrowIfNull(inputs);
        if (_signature?.Length == inputs.Count && inputs.Any(input => input is Literal))
        {
            inputs = [.. inputs.Select((input, i) => Literal.As(input, _signature[i].DataType))];
        }

        using var call = new NativeCall();
        using var function = _function.Use();
        using var leases = call.Lease(inputs);
        using var status = new Status();
        var results = Capstan_FunctionCall(call.Frame, function, leases.Handles, leases.Count, status);
        _backwards.ShareWithRecorders(call.Frame);
        GC.KeepAlive(_body);
        return call.OwnList(status.Check(results));
    }

    /// <summary>Frees the traces, and lets go of what they captured.</summary>
    public void Dispose() => _function.Dispose();

    /// <summary>For a model to add it. That must keep this object reachable.</summary>
    internal NativeHandle HandleForModel()
    {
        _backwards.OfferToModels();
        return _function;
    }

    private void SetSignature(TensorSpec[] signature)
    {
        var (dataTypes, ranks, dims) = TensorSpec.Flatten(signature);
        using var function = _function.Use();
        using var status = new Status();
        Capstan_FunctionSetSignature(function, dataTypes, ranks, ranks.Length, dims, dims.Length, status);
        status.Check();
    }
}
