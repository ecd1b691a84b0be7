namespace Capstan;

/// <summary>What to give for a source that no target depends on.</summary>
public enum Unconnected
{
    /// <summary>Null. <see cref="GradientTape.Explain(Operand, Operand)"/> says why.</summary>
    Null = 0,

    /// <summary>Zeros of the source's shape.</summary>
    Zeros = 1,
}

/// <summary>A gradient that may be sparse: only the rows that a gather or an embedding used.</summary>
/// <remarks>Its tensors belong to the scope that it was computed in.</remarks>
public sealed class Gradient
{
    private readonly Operand _source;

    internal Gradient(Tensor values, Tensor? rowIndices, Operand source) =>
        (Values, RowIndices, _source) = (values, rowIndices, source);

    /// <summary>Gets the whole gradient, or if it is sparse, one row for each of <see cref="RowIndices"/>.</summary>
    public Tensor Values { get; }

    /// <summary>
    /// Gets the rows of the source that <see cref="Values"/> belong to, or null if it is dense. Repeated rows add up.
    /// </summary>
    public Tensor? RowIndices { get; }

    /// <summary>Gets a value indicating whether it holds only some rows.</summary>
    public bool IsSparse => RowIndices is not null;

    /// <summary>A new tensor of the source's shape.</summary>
    public Tensor ToDense()
    {
        if (RowIndices is null)
        {
            return Ops.Identity(Values);
        }

        using var call = new NativeCall();
        using var rows = call.Lease(Values);
        using var indices = call.Lease(RowIndices);
        using var source = call.Lease(_source.Unread);
        using var status = new Status();
        return call.Own(status.Check(Capstan_DenseGradient(call.Frame, rows, indices, source, status)));
    }
}
