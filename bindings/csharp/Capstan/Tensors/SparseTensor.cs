namespace Capstan;

/// <summary>A tensor of which only some elements are stored, each with its index.</summary>
/// <remarks>Its three tensors belong to their scopes as any others do. Disposing it disposes them.</remarks>
public sealed class SparseTensor : ITensorValue, IDisposable
{
    private readonly Tensor[] _parts;

    /// <summary>Makes one of its parts, which must fit each other.</summary>
    /// <param name="indices">An int64 matrix: a row for each value, in any order, and a column for each axis.</param>
    /// <param name="values">A vector.</param>
    /// <param name="denseShape">The dimensions, as an int64 vector.</param>
    public SparseTensor(Tensor indices, Tensor values, Tensor denseShape)
        : this([indices, values, denseShape]) => Parts.Check();

    internal SparseTensor(Tensor[] parts) => _parts = parts;

    /// <summary>Gets the index of each value, as the rows of an int64 matrix.</summary>
    public Tensor Indices => _parts[0];

    /// <summary>Gets the stored elements, as a vector.</summary>
    public Tensor Values => _parts[1];

    /// <summary>Gets the dimensions, as an int64 vector.</summary>
    public Tensor DenseShape => _parts[2];

    /// <inheritdoc/>
    public DataType DataType => Values.DataType;

    /// <inheritdoc/>
    Parts ITensorValue.Parts => Parts;

    private Parts Parts => new(Parts.Sparse, _parts);

    /// <summary>Copies indices and values: <c>From(new long[,] { { 0, 3 }, { 1, 0 } }, [1f, 2f], [2, 5])</c>.</summary>
    public static SparseTensor From<T>(long[,] indices, ReadOnlySpan<T> values, Shape shape)
        where T : unmanaged => new(Tensor.From(indices), Tensor.From(values), Tensor.From(Shape.Known(shape)));

    /// <summary>Copies indices, and strings in UTF-8.</summary>
    public static SparseTensor FromStrings(long[,] indices, IEnumerable<string> values, Shape shape) =>
        new(Tensor.From(indices), Tensor.FromStrings(values), Tensor.From(Shape.Known(shape)));

    /// <summary>The elements of a tensor that are not zero, or the empty string.</summary>
    public static SparseTensor FromDense(Operand dense)
    {
        ArgumentNullException.ThrowIfNull(dense);
        return new Parts(Parts.Dense, [dense]).ToSparse();
    }

    /// <summary>Every element. No index may be repeated.</summary>
    /// <param name="filler">The scalar for those that are not stored: by default zero, or the empty string.</param>
    public Tensor ToDense(Operand? filler = null) => Parts.ToDense(filler, DataType);

    /// <summary>Disposes its three tensors.</summary>
    public void Dispose() => Array.ForEach(_parts, part => part.Dispose());

    /// <summary>Text that shows its three tensors.</summary>
    public override string ToString() => $"sparse tensor of indices {Indices}, values {Values}, shape {DenseShape}";
}
