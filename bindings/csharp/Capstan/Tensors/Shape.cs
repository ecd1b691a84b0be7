using System.Collections;
using System.Diagnostics.CodeAnalysis;
using System.Runtime.CompilerServices;

namespace Capstan;

/// <summary>The dimensions of a tensor, written like a list: <c>[2, 3]</c>.</summary>
/// <remarks>
/// In a trace or a signature, a dimension may be unknown, which is written -1, and so may the rank. Asking for either
/// as a number throws <see cref="InvalidOperationException"/>; <see cref="Operand.Size(int, DataType)"/> gives a tensor.
/// </remarks>
[CollectionBuilder(typeof(Shape), nameof(Create))]
[SuppressMessage(
    "Naming", "CA1710:Identifiers should have correct suffix", Justification = "It is the field's own word.")]
public sealed class Shape : IEnumerable<long>, IEquatable<Shape>
{
    private readonly long[]? _dims;

    private Shape(long[]? dims) => _dims = dims;

    internal delegate int Query<in T>(T source, Span<long> dims, int maxDims);

    /// <summary>Gets the shape with no dimensions.</summary>
    public static Shape Scalar { get; } = new([]);

    /// <summary>Gets the shape of unknown rank.</summary>
    public static Shape Unknown { get; } = new(null);

    /// <summary>Gets a value indicating whether the number of dimensions is known.</summary>
    public bool HasRank => _dims is not null;

    /// <summary>Gets a value indicating whether the rank and every dimension are known.</summary>
    public bool IsFullyKnown => HasRank && !RawDimensions.Contains(-1);

    /// <summary>Gets the number of dimensions, which must be known.</summary>
    public int Rank => _dims?.Length ?? throw NotKnown("The rank", "Ops.Rank(x)");

    /// <summary>Gets the dimensions, which must all be known.</summary>
    public ReadOnlySpan<long> Dimensions => KnownDimensions;

    /// <summary>Gets the number of elements, which must be known.</summary>
    public long ElementCount => IsFullyKnown
        ? this.Aggregate(1L, (product, dim) => checked(product * dim))
        : throw NotKnown("The element count", "x.Size(x.DataType)");

    /// <summary>Gets the rank as the library takes it: -1 if it is unknown.</summary>
    internal int RawRank => _dims?.Length ?? -1;

    /// <summary>Gets the dimensions as the library takes them: -1 for an unknown one.</summary>
    internal ReadOnlySpan<long> RawDimensions => _dims;

    private long[] KnownDimensions => IsFullyKnown ? _dims! : throw NotKnown("A dimension", "Ops.Shape(x)");

    /// <summary>Gets one dimension, which must be known. A negative axis counts from the end.</summary>
    public long this[int axis] => RawDimension(axis) is >= 0 and var dim
        ? dim
        : throw NotKnown($"Dimension {axis}", $"x.Size({axis}, x.DataType)");

    /// <summary>Gets one dimension, which must be known.</summary>
    public long this[Index axis] => this[ToAxis(axis)];

    /// <summary>Gets some of the dimensions.</summary>
    public Shape this[Range axes] => _dims is null ? Unknown : new Shape(_dims[axes]);

    /// <summary>Whether two shapes have the same rank and dimensions.</summary>
    public static bool operator ==(Shape? left, Shape? right) => Equals(left, right);

    /// <summary>Whether two shapes differ in rank or in a dimension.</summary>
    public static bool operator !=(Shape? left, Shape? right) => !Equals(left, right);

    /// <inheritdoc cref="Create(ReadOnlySpan{long})"/>
    public static Shape Create(params long[] dimensions) => Create(new ReadOnlySpan<long>(dimensions));

    /// <summary>Makes a shape from its dimensions, with -1 for an unknown one.</summary>
    public static Shape Create(params ReadOnlySpan<long> dimensions)
    {
        foreach (var dim in dimensions)
        {
            if (dim < -1)
            {
                throw new ArgumentException($"A dimension cannot be {dim}; an unknown one is -1.", nameof(dimensions));
            }
        }

        return new Shape(dimensions.ToArray());
    }

    /// <summary>Whether one dimension is known. A negative axis counts from the end.</summary>
    public bool IsKnown(int axis) => RawDimension(axis) >= 0;

    /// <summary>These dimensions and then another shape's, whether or not they are known.</summary>
    public Shape Concat(Shape other)
    {
        ArgumentNullException.ThrowIfNull(other);
        return HasRank && other.HasRank ? new Shape([.. RawDimensions, .. other.RawDimensions]) : Unknown;
    }

    /// <inheritdoc/>
    public bool Equals(Shape? other) =>
        other is not null && RawRank == other.RawRank && RawDimensions.SequenceEqual(other.RawDimensions);

    /// <inheritdoc/>
    public override bool Equals(object? obj) => Equals(obj as Shape);

    /// <inheritdoc/>
    public override int GetHashCode() => (_dims ?? []).Aggregate(RawRank, HashCode.Combine);

    /// <summary>Text such as <c>[?,3]</c>, or <c>[*]</c> for an unknown rank.</summary>
    public override string ToString() =>
        _dims is null ? "[*]" : $"[{string.Join(',', _dims.Select(dim => dim < 0 ? "?" : $"{dim}"))}]";

    /// <summary>Goes through the dimensions, which must all be known.</summary>
    public IEnumerator<long> GetEnumerator() => ((IEnumerable<long>)KnownDimensions).GetEnumerator();

    IEnumerator IEnumerable.GetEnumerator() => GetEnumerator();

    /// <summary>Calls a native function that fills in dimensions and returns the rank.</summary>
    internal static Shape Read<T>(T source, Query<T> query)
    {
        Span<long> dims = stackalloc long[8];
        int rank;
        while ((rank = query(source, dims, dims.Length)) > dims.Length)
        {
            dims = new long[rank];
        }

        return rank < 0 ? Unknown : rank == 0 ? Scalar : new Shape(dims[..rank].ToArray());
    }

    /// <summary>The dimensions, for a tensor that is about to be made.</summary>
    internal static ReadOnlySpan<long> Known(Shape shape)
    {
        ArgumentNullException.ThrowIfNull(shape);
        return shape.Dimensions;
    }

    private static int ToAxis(Index index) => !index.IsFromEnd ? index.Value
        : index.Value > 0 ? -index.Value
        : throw new ArgumentOutOfRangeException(nameof(index), "^0 is past the last axis, ^1.");

    private long RawDimension(int axis) => _dims is null ? -1
        : axis >= -_dims.Length && axis < _dims.Length ? _dims[axis < 0 ? axis + _dims.Length : axis]
        : throw new ArgumentOutOfRangeException(nameof(axis), $"The shape {this} has no axis {axis}.");

    private InvalidOperationException NotKnown(string what, string cure) => new(
        $"{what} of the shape {this} is not known until the function runs; for a tensor x, {cure} gives it as a tensor.");
}

/// <summary>What a function's input must be like.</summary>
/// <param name="DataType">The type of its elements.</param>
/// <param name="Shape">Its shape, in which dimensions or the rank may be left unknown.</param>
public sealed record TensorSpec(DataType DataType, Shape Shape)
{
    /// <summary>Text such as <c>float32[?,784]</c>.</summary>
    public override string ToString() => $"{DataType.ToString().ToLowerInvariant()}{Shape}";

    /// <summary>Specs as the C API takes them, with the shapes end to end.</summary>
    internal static (int[] DataTypes, int[] Ranks, long[] Dims) Flatten(IReadOnlyList<TensorSpec> specs) => (
        [.. specs.Select(spec => (int)spec.DataType)],
        [.. specs.Select(spec => spec.Shape.RawRank)],
        [.. specs.SelectMany(spec => spec.Shape.RawDimensions.ToArray())]);
}
