namespace Capstan.Internal;

/// <summary>
/// A number or a list of integers in the place of a tensor. It takes the data type that its use calls for.
/// </summary>
internal sealed class Literal : Operand
{
    private readonly long[]? _vector;

    public Literal(long integer, DataType dataType) => (Integer, Number, DataType) = (integer, integer, dataType);

    public Literal(double number, DataType dataType) => (Number, DataType) = (number, dataType);

    public Literal(long[] vector, DataType dataType) => (_vector, DataType) = (vector, dataType);

    private Literal(Literal other, DataType dataType) =>
        (Integer, Number, _vector, DataType) = (other.Integer, other.Number, other._vector, dataType);

    public override DataType DataType { get; }

    public override Shape Shape => _vector is null ? Shape.Scalar : [_vector.Length];

    public bool IsNumber => _vector is null;

    /// <summary>The exact value, if it was given as an integer.</summary>
    public long? Integer { get; }

    public double Number { get; }

    /// <summary>A vector of int32 if that can hold the values, since some ops take nothing else.</summary>
    public static Literal OfIntegers(long[] values) =>
        new(values, Array.TrueForAll(values, value => value == (int)value) ? DataType.Int32 : DataType.Int64);

    public static Literal OfIntegers(ReadOnlySpan<int> values)
    {
        var vector = new long[values.Length];
        for (var i = 0; i < vector.Length; i++)
        {
            vector[i] = values[i];
        }

        return new Literal(vector, DataType.Int32);
    }

    /// <summary>Converts a literal. Tensors and variables are never converted.</summary>
    public static Operand As(Operand operand, DataType dataType) =>
        operand is Literal literal && literal.DataType != dataType ? new Literal(literal, dataType) : operand;

    /// <summary>The data type of the first tensor or variable, or else the widest of the literals'.</summary>
    public static DataType CommonType(IReadOnlyList<Operand> operands) =>
        (operands.FirstOrDefault(operand => operand is not (Literal or null))
            ?? operands.OfType<Literal>().MaxBy(literal => Width(literal.DataType))!).DataType;

    public static IReadOnlyList<Operand> Unify(IReadOnlyList<Operand> operands)
    {
        if (!operands.Any(operand => operand is Literal))
        {
            return operands;
        }

        var dataType = CommonType(operands);
        return [.. operands.Select(operand => As(operand, dataType))];
    }

    internal override Lease Lease(nint frame)
    {
        var dataType = (TF_DataType)DataType;
        var result = _vector is not null ? Capstan_NewIntegerVector(frame, dataType, _vector, _vector.Length)
            : Integer is { } integer ? Capstan_NewIntegerScalar(frame, dataType, integer)
            : Capstan_NewFloatScalar(frame, dataType, Number);
        return new Lease(Status.Unwrap(result));
    }

    private static int Width(DataType dataType) => dataType switch
    {
        DataType.Float64 => 4,
        DataType.Float32 => 3,
        DataType.Int64 or DataType.UInt64 => 2,
        DataType.Int32 or DataType.UInt32 => 1,
        _ => 0,
    };
}
