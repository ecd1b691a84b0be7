using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;

namespace Capstan;

public sealed partial class Tensor
{
    /// <summary>Makes a tensor of rank 0, with the data type of <typeparamref name="T"/>.</summary>
    public static Tensor Scalar<T>(T value)
        where T : unmanaged => Copy<T>([value], []);

    /// <summary>Makes a tensor of rank 0 and a floating-point or complex data type.</summary>
    public static Tensor Scalar(double value, DataType dataType)
    {
        using var call = new NativeCall();
        return call.Own(Capstan_NewFloatScalar(call.Frame, (TF_DataType)dataType, value));
    }

    /// <summary>Makes a tensor of rank 0 and any numeric data type that can hold the value.</summary>
    public static Tensor Scalar(long value, DataType dataType)
    {
        using var call = new NativeCall();
        return call.Own(Capstan_NewIntegerScalar(call.Frame, (TF_DataType)dataType, value));
    }

    /// <inheritdoc cref="Scalar(long, DataType)"/>
    public static Tensor Scalar(ulong value, DataType dataType) =>
        value <= long.MaxValue ? Scalar((long)value, dataType)
        : dataType == DataType.UInt64 ? Scalar(value)
        : Scalar((double)value, dataType);

    /// <summary>Makes a string tensor of rank 0, in UTF-8.</summary>
    public static Tensor Scalar(string value) => FromStrings([value], Shape.Scalar);

    /// <summary>Copies values into a vector.</summary>
    public static Tensor From<T>(ReadOnlySpan<T> values)
        where T : unmanaged => Copy(values, [values.Length]);

    /// <summary>Copies values, in row-major order, into a tensor of the given shape.</summary>
    public static Tensor From<T>(ReadOnlySpan<T> values, Shape shape)
        where T : unmanaged => Copy(values, Shape.Known(shape));

    /// <inheritdoc cref="From{T}(ReadOnlySpan{T})"/>
    public static Tensor From<T>(T[] values)
        where T : unmanaged => From(new ReadOnlySpan<T>(values));

    /// <inheritdoc cref="From{T}(ReadOnlySpan{T}, Capstan.Shape)"/>
    public static Tensor From<T>(T[] values, Shape shape)
        where T : unmanaged => From(new ReadOnlySpan<T>(values), shape);

    /// <summary>Copies a matrix.</summary>
    public static Tensor From<T>(T[,] values)
        where T : unmanaged => Copy<T>(values);

    /// <summary>Copies an array of rank 3.</summary>
    public static Tensor From<T>(T[,,] values)
        where T : unmanaged => Copy<T>(values);

    /// <summary>Copies an array of rank 4.</summary>
    public static Tensor From<T>(T[,,,] values)
        where T : unmanaged => Copy<T>(values);

    // Their optional parameter also keeps From<T>([]) from being ambiguous.

    /// <summary>Copies the rows of a matrix, which must have one length.</summary>
    public static Tensor From<T>(T[][] values, [CallerArgumentExpression(nameof(values))] string? name = null)
        where T : unmanaged
    {
        List<long> dims = [];
        return Copy<T>(Jagged.Join(values, dims, name), [.. dims]);
    }

    /// <summary>Copies arrays of arrays, which must be rectangular, into a tensor of rank 3.</summary>
    public static Tensor From<T>(T[][][] values, [CallerArgumentExpression(nameof(values))] string? name = null)
        where T : unmanaged
    {
        List<long> dims = [];
        return Copy<T>(Jagged.Join(Jagged.Join(values, dims, name), dims, name), [.. dims]);
    }

    /// <summary>Copies arrays of arrays, which must be rectangular, into a tensor of rank 4.</summary>
    public static Tensor From<T>(T[][][][] values, [CallerArgumentExpression(nameof(values))] string? name = null)
        where T : unmanaged
    {
        List<long> dims = [];
        var matrices = Jagged.Join(values, dims, name);
        return Copy<T>(Jagged.Join(Jagged.Join(matrices, dims, name), dims, name), [.. dims]);
    }

    /// <summary>Makes a string tensor, in UTF-8. Without a shape it is a vector.</summary>
    public static Tensor FromStrings(IEnumerable<string> values, Shape? shape = null) =>
        FromByteStrings([.. values.Select(Utf8.Encode)], shape);

    /// <summary>Makes a string tensor of any bytes. Without a shape it is a vector.</summary>
    public static Tensor FromByteStrings(IReadOnlyList<byte[]> values, Shape? shape = null)
    {
        ArgumentNullException.ThrowIfNull(values);
        var dims = Shape.Known(shape ?? [values.Count]);
        var lengths = new long[values.Count];
        using var joined = new MemoryStream();
        for (var i = 0; i < lengths.Length; i++)
        {
            var value = values[i] ?? throw new ArgumentException($"Item {i} is null.", nameof(values));
            lengths[i] = value.Length;
            joined.Write(value);
        }

        using var call = new NativeCall();
        return call.Own(
            Capstan_NewStringTensor(
                call.Frame, dims, dims.Length, joined.GetBuffer(), (nuint)joined.Length, lengths, lengths.Length));
    }

    /// <summary>Makes a tensor of zeros.</summary>
    public static Tensor Zeros(Shape shape, DataType dataType = DataType.Float32) => Full(shape, 0, dataType);

    /// <summary>Makes a tensor of ones.</summary>
    public static Tensor Ones(Shape shape, DataType dataType = DataType.Float32) => Full(shape, 1, dataType);

    /// <summary>Makes a tensor whose every element is <paramref name="value"/>.</summary>
    public static Tensor Full(Shape shape, double value, DataType dataType = DataType.Float32) =>
        Ops.Fill(new Literal(Shape.Known(shape).ToArray(), DataType.Int64), new Literal(value, dataType));

    /// <inheritdoc cref="Full(Shape, double, DataType)"/>
    public static Tensor Full(Shape shape, long value, DataType dataType = DataType.Float32) =>
        Ops.Fill(new Literal(Shape.Known(shape).ToArray(), DataType.Int64), new Literal(value, dataType));

    /// <inheritdoc cref="Full(Shape, double, DataType)"/>
    public static Tensor Full(Shape shape, ulong value, DataType dataType = DataType.Float32)
    {
        using var element = Scalar(value, dataType);
        return Ops.Fill(new Literal(Shape.Known(shape).ToArray(), DataType.Int64), element);
    }

    /// <summary>
    /// Makes the vector of numbers from <paramref name="start"/> up to, but without, <paramref name="limit"/>.
    /// </summary>
    /// <param name="start">The first number.</param>
    /// <param name="limit">Where to stop.</param>
    /// <param name="step">The distance between numbers; 1 by default.</param>
    public static Tensor Range(Operand start, Operand limit, Operand? step = null) =>
        Ops.Range(start, limit, step ?? 1);

    /// <summary>Makes evenly spaced floating-point numbers, of which the last is <paramref name="stop"/>.</summary>
    public static Tensor LinSpace(double start, double stop, int count, DataType dataType = DataType.Float32)
    {
        using var call = new NativeCall();
        return call.Own(Capstan_LinSpace(call.Frame, start, stop, count, (TF_DataType)dataType));
    }

    /// <summary>Makes an identity matrix, which is square unless <paramref name="columns"/> is given.</summary>
    public static Tensor Eye(int rows, int? columns = null, DataType dataType = DataType.Float32)
    {
        using var call = new NativeCall();
        return call.Own(Capstan_Eye(call.Frame, rows, columns ?? rows, (TF_DataType)dataType));
    }

    /// <summary>Joins tensors along an axis that they have.</summary>
    public static Tensor Concat(IReadOnlyList<Operand> values, int axis = 0) =>
        // The op needs two parts. A split into one checks the axis too.
        values is [var only] ? Ops.Split(axis, only, numSplit: 1)[0] : Ops.ConcatV2(values, axis);

    /// <summary>Joins tensors of one shape along a new axis.</summary>
    public static Tensor Stack(IReadOnlyList<Operand> values, int axis = 0) => Ops.Pack(values, axis);

    /// <summary>Takes each element from one of two tensors. All three broadcast.</summary>
    public static Tensor Where(Operand condition, Operand ifTrue, Operand ifFalse) =>
        Ops.SelectV2(condition, ifTrue, ifFalse);

    private static Tensor Copy<T>(Array values)
        where T : unmanaged
    {
        ArgumentNullException.ThrowIfNull(values);
        return Copy<T>(ElementsOf<T>(values), [.. Enumerable.Range(0, values.Rank).Select(values.GetLongLength)]);
    }

    private static unsafe Tensor Copy<T>(ReadOnlySpan<T> values, ReadOnlySpan<long> dims)
        where T : unmanaged
    {
        // The size goes separately, since a span of all the bytes could not exceed 2 GB.
        var start = MemoryMarshal.AsBytes(values[..Math.Min(1, values.Length)]);
        var size = (nuint)values.Length * (nuint)sizeof(T);
        using var call = new NativeCall();
        return call.Own(Capstan_NewTensor(call.Frame, (TF_DataType)DataTypes.Of<T>(), dims, dims.Length, start, size));
    }
}
