using System.ComponentModel;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Text;

namespace Capstan;

/// <summary>
/// What an op takes: a <see cref="Tensor"/>, a <see cref="Variable"/>, a number or a list of integers.
/// </summary>
/// <remarks>
/// A variable is read at each use. A number takes the data type of the tensors beside it, so <c>x * 2</c> suits any
/// numeric <c>x</c>, but a floating-point number beside integers is an error. Tensors are never converted: see
/// <see cref="Cast"/>. Arithmetic broadcasts as NumPy's does. Copying out as a floating-point type may round; any other
/// element that the type cannot hold is an error.
/// </remarks>
public abstract partial class Operand : ITensorValue
{
    private protected Operand()
    {
    }

    /// <summary>Gets the type of the elements.</summary>
    public abstract DataType DataType { get; }

    /// <summary>Gets the dimensions.</summary>
    public abstract Shape Shape { get; }

    /// <inheritdoc cref="Capstan.Shape.Rank"/>
    public int Rank => Shape.Rank;

    /// <inheritdoc cref="Capstan.Shape.ElementCount"/>
    public long ElementCount => Shape.ElementCount;

    /// <inheritdoc/>
    Parts ITensorValue.Parts => new(Parts.Dense, [this]);

    /// <summary>Gets what tapes and resource inputs know it by: for a variable, its handle and not its value.</summary>
    internal virtual Operand Unread => this;

    /// <inheritdoc cref="this[ReadOnlySpan{Subscript}]"/>
    public Tensor this[params Subscript[] subscripts] => this[new ReadOnlySpan<Subscript>(subscripts)];

    /// <summary>Gets a part, as NumPy's indexing does: <c>x[0, 1..^1]</c>, <c>x[x > 0]</c>.</summary>
    public Tensor this[params ReadOnlySpan<Subscript> subscripts]
    {
        get
        {
            using var call = new NativeCall();
            using var value = call.Lease(this);
            var words = Subscript.Flatten(subscripts, out var tensors);
            using var leases = call.Lease(tensors);
            return call.Own(Capstan_Pick(call.Frame, value, words, subscripts.Length, leases.Handles, leases.Count));
        }
    }

    /// <summary>Uses a number as an operand. Beside no tensor it is int32.</summary>
    public static implicit operator Operand(int value) => new Literal(value, DataType.Int32);

    /// <summary>Uses a number as an operand. Beside no tensor it is int64.</summary>
    public static implicit operator Operand(long value) => new Literal(value, DataType.Int64);

    /// <summary>Uses a number as an operand. Beside no tensor it is uint8.</summary>
    public static implicit operator Operand(byte value) => new Literal(value, DataType.UInt8);

    /// <summary>Uses a number as an operand. Beside no tensor it is uint16.</summary>
    public static implicit operator Operand(ushort value) => new Literal(value, DataType.UInt16);

    /// <summary>Uses a number as an operand. Beside no tensor it is uint32.</summary>
    public static implicit operator Operand(uint value) => new Literal(value, DataType.UInt32);

    /// <summary>Uses a number as an operand. Beside no tensor it is uint64, and beyond an int64's range always.</summary>
    public static implicit operator Operand(ulong value) =>
        value <= long.MaxValue ? new Literal((long)value, DataType.UInt64) : Tensor.Scalar(value);

    /// <summary>Uses a number as an operand. Beside no tensor it is float32.</summary>
    public static implicit operator Operand(float value) => new Literal(value, DataType.Float32);

    /// <summary>Uses a number as an operand. Beside no tensor it is float64.</summary>
    public static implicit operator Operand(double value) => new Literal(value, DataType.Float64);

    /// <summary>Does not compile, since a <see cref="bool"/> in the place of a mask is usually a mistake.</summary>
    [Obsolete(
        "A bool is not a mask. Equals compares references: use == for elements, or Tensor.Scalar(value) for a constant.",
        error: true)]
    [EditorBrowsable(EditorBrowsableState.Never)]
    public static implicit operator Operand(bool value) => Tensor.Scalar(value);

    /// <summary>Uses integers, such as axes or indices, as a vector.</summary>
    public static implicit operator Operand(int[] values) =>
        Literal.OfIntegers((values ?? throw new ArgumentNullException(nameof(values))).AsSpan());

    /// <summary>Uses integers, such as axes or indices, as a vector.</summary>
    public static implicit operator Operand(long[] values) => new Literal([.. values], DataType.Int64);

    /// <summary>Uses a shape, which must be fully known, as a vector of its dimensions.</summary>
    public static implicit operator Operand(Shape shape) =>
        Literal.OfIntegers((shape ?? throw new ArgumentNullException(nameof(shape))).Dimensions.ToArray());

    /// <inheritdoc cref="CopyTo{T}(Span{T})"/>
    public void CopyTo<T>(T[] destination)
        where T : unmanaged => CopyTo(destination.AsSpan());

    /// <summary>Copies the elements out in row-major order, converted to <typeparamref name="T"/>.</summary>
    /// <param name="destination">Room for exactly <see cref="ElementCount"/> items.</param>
    public void CopyTo<T>(Span<T> destination)
        where T : unmanaged
    {
        using var call = new NativeCall();
        using var value = call.Lease(this);
        Read(value, destination);
    }

    /// <summary>The only element, converted to <typeparamref name="T"/>.</summary>
    public T ToScalar<T>()
        where T : unmanaged
    {
        T scalar = default;
        CopyTo(new Span<T>(ref scalar));
        return scalar;
    }

    /// <summary>The elements in row-major order, converted to <typeparamref name="T"/>.</summary>
    public T[] ToArray<T>()
        where T : unmanaged => ReadArray<T, T[]>(rank: null, shape => new T[shape.ElementCount]);

    /// <summary>The elements of a matrix, converted to <typeparamref name="T"/>.</summary>
    public T[,] ToArray2D<T>()
        where T : unmanaged => ReadArray<T, T[,]>(2, shape => new T[shape[0], shape[1]]);

    /// <summary>The elements of a tensor of rank 3, converted to <typeparamref name="T"/>.</summary>
    public T[,,] ToArray3D<T>()
        where T : unmanaged => ReadArray<T, T[,,]>(3, shape => new T[shape[0], shape[1], shape[2]]);

    /// <summary>The elements of a tensor of rank 4, converted to <typeparamref name="T"/>.</summary>
    public T[,,,] ToArray4D<T>()
        where T : unmanaged => ReadArray<T, T[,,,]>(4, shape => new T[shape[0], shape[1], shape[2], shape[3]]);

    /// <summary>The rows of a matrix, converted to <typeparamref name="T"/>.</summary>
    public T[][] ToJagged2D<T>()
        where T : unmanaged => Jagged.Group(ReadFlat<T>(2, out var shape), shape, 1);

    /// <summary>A tensor of rank 3 as arrays of arrays, converted to <typeparamref name="T"/>.</summary>
    public T[][][] ToJagged3D<T>()
        where T : unmanaged => Jagged.Group(Jagged.Group(ReadFlat<T>(3, out var shape), shape, 2), shape, 1);

    /// <summary>A tensor of rank 4 as arrays of arrays, converted to <typeparamref name="T"/>.</summary>
    public T[][][][] ToJagged4D<T>()
        where T : unmanaged =>
        Jagged.Group(Jagged.Group(Jagged.Group(ReadFlat<T>(4, out var shape), shape, 3), shape, 2), shape, 1);

    /// <summary>The elements of a string tensor in row-major order. They must be UTF-8.</summary>
    public string[] ToStrings() =>
    [
        .. ToByteStrings().Select((bytes, i) => System.Text.Unicode.Utf8.IsValid(bytes)
            ? Encoding.UTF8.GetString(bytes)
            : throw new InvalidOperationException($"Element {i} is not UTF-8; ToByteStrings() gives its bytes.")),
    ];

    /// <summary>The bytes of each element of a string tensor, in row-major order.</summary>
    public byte[][] ToByteStrings()
    {
        using var call = new NativeCall();
        using var value = call.Lease(this);
        using var status = new Status();
        var strings = new byte[ShapeOfData(value).ElementCount][];
        for (var i = 0; i < strings.Length; i++)
        {
            strings[i] = Take.Bytes(status.Check(Capstan_ReadString(value, i, status)));
        }

        return strings;
    }

    /// <summary>The value, for one call under <paramref name="frame"/>.</summary>
    internal abstract Lease Lease(nint frame);

    private protected static Span<T> ElementsOf<T>(Array values)
        where T : unmanaged =>
        MemoryMarshal.CreateSpan(
            ref Unsafe.As<byte, T>(ref MemoryMarshal.GetArrayDataReference(values)), values.Length);

    private static Shape ShapeOfData(nint tensor)
    {
        if (Capstan_TensorIsSymbolic(tensor))
        {
            // This fails, and names the tensor's node.
            Read<byte>(tensor, []);
        }

        return Shape.Read(tensor, Capstan_TensorShape);
    }

    private static unsafe void Read<T>(nint tensor, Span<T> destination)
        where T : unmanaged
    {
        fixed (T* data = destination)
        {
            var size = (nuint)destination.Length * (nuint)sizeof(T);
            Status.Unwrap(Capstan_ReadTensor(tensor, (TF_DataType)DataTypes.Of<T>(), (nint)data, size));
        }
    }

    private T[] ReadFlat<T>(int rank, out Shape shape)
        where T : unmanaged
    {
        var found = Shape.Scalar;
        var flat = ReadArray<T, T[]>(rank, own => new T[(found = own).ElementCount]);
        shape = found;
        return flat;
    }

    private TArray ReadArray<T, TArray>(int? rank, Func<Shape, TArray> allocate)
        where T : unmanaged
        where TArray : class
    {
        using var call = new NativeCall();
        using var value = call.Lease(this);
        var shape = ShapeOfData(value);
        if (rank is not null && shape.Rank != rank)
        {
            throw new InvalidOperationException($"A tensor of shape {shape} does not fit an array of rank {rank}.");
        }

        var array = allocate(shape);
        Read(value, ElementsOf<T>((Array)(object)array));
        return array;
    }
}
