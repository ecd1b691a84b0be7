namespace Capstan;

/// <summary>A loss with its arguments, to give to a fit or to call. It works eagerly and inside a trace.</summary>
/// <remarks>It holds no tensors, so it may be left to the collector.</remarks>
public unsafe class Loss : IDisposable
{
    // The library holds it only weakly.
    private readonly CallbackBody? _each;

    private protected Loss(string kind, string arguments) =>
        Handle = Create(status => Capstan_NewLoss(kind, arguments, status));

    private Loss(CallbackBody each, string name)
    {
        _each = each;
        using var callback = Callback.Weak(each);
        Handle = Create(status => Capstan_NewHostLoss(name, callback, status));
    }

    /// <summary>Gets its name, such as <c>mean_squared_error</c>.</summary>
    public string Name
    {
        get
        {
            using var loss = Handle.Use();
            return Capstan_LossName(loss)!;
        }
    }

    internal NativeHandle Handle { get; }

    /// <summary>Makes a loss of your own.</summary>
    /// <param name="each">
    /// From labels and predictions to a loss for each example. The library applies weights and masks, and takes the
    /// mean. Where there are neither, the function may return that mean itself.
    /// </param>
    /// <param name="name">A name for messages.</param>
    public static Loss From(Func<Tensor, Tensor, Operand> each, string name = "custom_loss")
    {
        ArgumentNullException.ThrowIfNull(each);
        ArgumentNullException.ThrowIfNull(name);
        return new Loss((_, inputs) => [each(inputs[0], inputs[1])], name);
    }

    /// <summary>The loss of a batch.</summary>
    /// <param name="labels">The truth. It may have or lack a last axis of length 1, and is never broadcast.</param>
    /// <param name="predictions">A model's output. Steps that its mask marks as padding do not count.</param>
    /// <param name="weights">A factor for each example, or for each item of the first axes.</param>
    public Tensor Call(Operand labels, Operand predictions, Operand? weights = null)
    {
        using var call = new NativeCall();
        using var loss = Handle.Use();
        using var wanted = call.Lease(labels);
        using var got = call.Lease(predictions);
        using var factors = call.LeaseOrNull(weights);
        var result = Capstan_LossCall(call.Frame, loss, wanted, got, factors);
        GC.KeepAlive(_each);
        return call.Own(result);
    }

    /// <summary>Frees it now.</summary>
    public void Dispose()
    {
        Handle.Dispose();
        GC.SuppressFinalize(this);
    }

    private static NativeHandle Create(Func<nint, nint> create) =>
        NativeHandle.Create(create, &Capstan_DeleteLoss, nameof(Loss));
}
