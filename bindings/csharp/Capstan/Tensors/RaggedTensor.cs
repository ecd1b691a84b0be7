namespace Capstan;

/// <summary>A tensor whose rows differ in length: its values end to end, and the places where rows begin.</summary>
/// <remarks>Its tensors belong to their scopes as any others do. Disposing it disposes them.</remarks>
public sealed class RaggedTensor : ITensorValue, IDisposable
{
    private readonly Tensor[] _parts;

    /// <summary>Makes one of its parts, which must fit each other.</summary>
    /// <param name="values">The values of every row in turn, along the first axis.</param>
    /// <param name="rowSplits">Where each row begins, and then where the last one ends: int64 or int32.</param>
    /// <param name="innerRowSplits">The same for each further ragged dimension. The last cuts the values.</param>
    public RaggedTensor(Tensor values, Tensor rowSplits, params Tensor[] innerRowSplits)
        : this([values, rowSplits, .. innerRowSplits]) => Parts.Check();

    internal RaggedTensor(Tensor[] parts) => _parts = parts;

    /// <summary>Gets the values of every innermost row in turn.</summary>
    public Tensor Values => _parts[0];

    /// <summary>Gets the row splits of each ragged dimension, from the outermost.</summary>
    public IReadOnlyList<Tensor> RowSplits => _parts[1..];

    /// <inheritdoc/>
    public DataType DataType => Values.DataType;

    /// <inheritdoc/>
    Parts ITensorValue.Parts => Parts;

    private Parts Parts => new(_parts.Length - 1, _parts);

    /// <summary>Copies rows: <c>From&lt;float&gt;([[1, 2], [], [3]])</c>.</summary>
    public static RaggedTensor From<T>(IReadOnlyList<T[]> rows)
        where T : unmanaged => From(rows, values => Tensor.From<T>(values));

    /// <summary>Copies rows of strings, in UTF-8.</summary>
    public static RaggedTensor FromStrings(IReadOnlyList<string[]> rows) =>
        From(rows, values => Tensor.FromStrings(values));

    /// <summary>Cuts values into rows of these lengths.</summary>
    public static RaggedTensor FromRowLengths(Tensor values, Operand lengths)
    {
        using var call = new NativeCall();
        using var given = call.Lease(lengths);
        return new RaggedTensor(values, call.Own(Capstan_RowSplits(call.Frame, given)));
    }

    /// <summary>Each innermost row as a tensor.</summary>
    public Tensor[] ToRows()
    {
        var splits = _parts[^1].ToArray<int>();
        return [.. splits.Zip(splits.Skip(1), (begin, end) => Values[begin..end])];
    }

    /// <summary>The rows, padded to the longest.</summary>
    /// <param name="filler">The scalar to pad with. By default it is zero, or the empty string.</param>
    public Tensor ToDense(Operand? filler = null) => Parts.ToDense(filler, DataType);

    /// <summary>Each value with its index.</summary>
    public SparseTensor ToSparse() => Parts.ToSparse();

    /// <summary>Disposes its tensors.</summary>
    public void Dispose() => Array.ForEach(_parts, part => part.Dispose());

    /// <summary>Text that shows its tensors.</summary>
    public override string ToString() => $"ragged tensor of values {Values}, row splits {string.Join(", ", RowSplits)}";

    private static RaggedTensor From<T>(IReadOnlyList<T[]> rows, Func<T[], Tensor> copy)
    {
        ArgumentNullException.ThrowIfNull(rows);
        var lengths = rows
            .Select((row, i) => row?.LongLength ?? throw new ArgumentException($"Row {i} is null.", nameof(rows)))
            .ToArray();
        return FromRowLengths(copy([.. rows.SelectMany(row => row)]), lengths);
    }
}
