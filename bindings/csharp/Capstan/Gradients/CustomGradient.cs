namespace Capstan;

/// <summary>Gives a computation a gradient of your own, under tapes and in traces.</summary>
/// <remarks>
/// Each function runs in a scope of its own, so the backward function gets the tensors that it needs through
/// <see cref="ForwardContext.Save(Operand[])"/>. An exception from it reaches whoever asked for the gradient.
/// </remarks>
public static class CustomGradient
{
    /// <summary>Applies a function of one input and one result that reads no trainable variable.</summary>
    /// <param name="input">What <paramref name="forward"/> gets.</param>
    /// <param name="forward">Computes the result.</param>
    /// <param name="backward">Maps the result's gradient to the input's, or to null for none.</param>
    public static Tensor Apply(
        Operand input, Func<ForwardContext, Tensor, Tensor> forward, Func<BackwardContext, Tensor, Tensor?> backward)
    {
        ArgumentNullException.ThrowIfNull(forward);
        ArgumentNullException.ThrowIfNull(backward);
        return Apply(
            [input],
            (context, inputs) => [forward(context, inputs[0])],
            (context, gradients) => [backward(context, gradients[0])])[0];
    }

    /// <summary>Applies a function of any number of inputs and results.</summary>
    /// <param name="inputs">
    /// What <paramref name="forward"/> gets. Every watched tensor that it uses must be among them.
    /// </param>
    /// <param name="forward">Computes the results.</param>
    /// <param name="backward">
    /// Gets a gradient for each result, zeros where none arrived. It returns one, or null, for each input and then for
    /// each of <see cref="BackwardContext.Variables"/>.
    /// </param>
    public static Tensor[] Apply(
        IReadOnlyList<Operand> inputs,
        Func<ForwardContext, Tensor[], IReadOnlyList<Operand>> forward,
        Func<BackwardContext, Tensor[], IReadOnlyList<Operand?>> backward)
    {
        ArgumentNullException.ThrowIfNull(forward);
        ArgumentNullException.ThrowIfNull(backward);
        using var nativeForward = new Callback((invocation, values) => ForwardContext.Run(invocation, values, forward));
        CallbackBody body = (invocation, gradients) => backward(new BackwardContext(invocation), gradients);
        var held = new Backward(body);
        using var nativeBackward = new Callback(held);
        using var call = new NativeCall();
        BackwardKeeper.GiveToRecorders(call.Frame, held);
        GC.KeepAlive(body);
        using var leases = call.Lease(inputs);
        using var status = new Status();
        return call.OwnList(
            status.Check(
                Capstan_CustomGradient(
                    call.Frame, nativeForward, nativeBackward, leases.Handles, leases.Count, status)));
    }
}

/// <summary>What a custom gradient's forward function can do while it runs.</summary>
public sealed class ForwardContext
{
    private readonly object _lock = new();
    private nint _invocation;

    private ForwardContext(nint invocation) => _invocation = invocation;

    /// <inheritdoc cref="Save(IReadOnlyList{Operand})"/>
    public void Save(params Operand[] values) => Save((IReadOnlyList<Operand>)values);

    /// <summary>Keeps values for <see cref="BackwardContext.Saved"/>, whatever becomes of their scopes.</summary>
    public void Save(IReadOnlyList<Operand> values)
    {
        using var call = new NativeCall();
        using var leases = call.Lease(values);
        lock (_lock)
        {
            if (_invocation == 0)
            {
                throw new InvalidOperationException("Values can be saved only while the forward function runs.");
            }

            foreach (var value in leases.Handles)
            {
                Capstan_InvocationSave(_invocation, value);
            }
        }
    }

    internal static IReadOnlyList<Operand> Run(
        nint invocation, Tensor[] inputs, Func<ForwardContext, Tensor[], IReadOnlyList<Operand>> forward)
    {
        var context = new ForwardContext(invocation);
        try
        {
            return forward(context, inputs);
        }
        finally
        {
            lock (context._lock)
            {
                context._invocation = 0;
            }
        }
    }
}

/// <summary>What a custom gradient's backward function has from the forward one.</summary>
public sealed class BackwardContext
{
    internal BackwardContext(nint invocation)
    {
        using var call = new NativeCall();
        Saved = call.OwnList(Capstan_InvocationSaved(invocation));
        Variables = Variable.OwnList(Capstan_InvocationVariables(invocation));
    }

    /// <summary>Gets the values given to <see cref="ForwardContext.Save(Operand[])"/>, in order.</summary>
    public IReadOnlyList<Tensor> Saved { get; }

    /// <summary>Gets the trainable variables that the forward function read, in order.</summary>
    public IReadOnlyList<Variable> Variables { get; }
}
