using System.Runtime.CompilerServices;

namespace Capstan.Internal;

/// <summary>One call into the library: the frame that it runs under, and the scope that gets its results.</summary>
internal readonly ref struct NativeCall
{
    private readonly TensorScope? _scope;
    private readonly NativeHandle.InUse _frame;

    [MethodImpl(MethodImplOptions.AggressiveInlining)]
    public NativeCall()
    {
        var ambient = Ambient.Current;
        _scope = ambient.Scope;
        if (ambient.Frame is { } frame)
        {
            _frame = Internal.Frame.Use(frame);
            if (frame.IsWithinTrace)
            {
                ErrorPlace.NoteLine(_frame);
            }
        }
    }

    public nint Frame => _frame;

    /// <summary>The operand's value. A variable is read.</summary>
    public Lease Lease(Operand operand, [CallerArgumentExpression(nameof(operand))] string? name = null)
    {
        ArgumentNullException.ThrowIfNull(operand, name);
        return operand is Tensor tensor ? tensor.Use() : operand.Lease(Frame);
    }

    public Lease LeaseOrNull(Operand? operand) => operand is null ? default : operand.Lease(Frame);

    /// <summary>The operands' values. Variables are read.</summary>
    public Leases Lease(
        IReadOnlyList<Operand> operands, [CallerArgumentExpression(nameof(operands))] string? name = null) =>
        new(Frame, operands, Leases.Options.None, name);

    /// <summary>The same, with NULL for a null item.</summary>
    public Leases LeaseOrNull(
        IReadOnlyList<Operand?> operands, [CallerArgumentExpression(nameof(operands))] string? name = null) =>
        new(Frame, operands, Leases.Options.AllowNull, name);

    /// <summary>The operands themselves: for a variable, its resource handle.</summary>
    public Leases LeaseUnread(
        IReadOnlyList<Operand> operands, [CallerArgumentExpression(nameof(operands))] string? name = null) =>
        new(Frame, operands, Leases.Options.Unread, name);

    /// <summary>Takes over a handle or a <c>Capstan_Result</c>, and throws if that is a failure.</summary>
    public Tensor Own(nint result) => new(Status.Unwrap(result), _scope);

    public Tensor?[] OwnOrNull(ReadOnlySpan<nint> handles)
    {
        var tensors = new Tensor?[handles.Length];
        for (var i = 0; i < tensors.Length; i++)
        {
            tensors[i] = handles[i] == 0 ? null : Own(handles[i]);
        }

        return tensors;
    }

    /// <summary>Takes over a <c>Capstan_TensorList</c> that has no NULL items.</summary>
    public Tensor[] OwnList(nint list) => OwnOrNull(Take.Handles(list))!;

    public void Dispose() => _frame.Dispose();
}
