namespace Capstan;

/// <summary>What to take along one axis of a tensor. Integers, indices, ranges and tensors convert to it.</summary>
/// <example><c>x[0, 1..^1]</c>, <c>x[Subscript.Ellipsis, ^1]</c>, <c>x[Subscript.Slice(step: -1)]</c></example>
public readonly struct Subscript
{
    private const long Open = long.MinValue;

    private readonly Capstan_SubscriptKind _kind;
    private readonly long _start;
    private readonly long _end;
    private readonly long _step;
    private readonly Operand? _tensor;

    private Subscript(Capstan_SubscriptKind kind, long start = 0, long end = 0, long step = 1) =>
        (_kind, _start, _end, _step) = (kind, start, end, step);

    private Subscript(Operand tensor)
        : this(Capstan_SubscriptKind.CAPSTAN_SUBSCRIPT_TENSOR) => _tensor = tensor;

    /// <summary>Gets the subscript that inserts an axis of size 1.</summary>
    public static Subscript NewAxis => new(Capstan_SubscriptKind.CAPSTAN_SUBSCRIPT_NEW_AXIS);

    /// <summary>Gets the subscript that takes the whole of as many axes as the others leave.</summary>
    public static Subscript Ellipsis => new(Capstan_SubscriptKind.CAPSTAN_SUBSCRIPT_ELLIPSIS);

    /// <summary>Takes one position and drops the axis. A negative one counts from the end.</summary>
    public static implicit operator Subscript(long position) =>
        new(Capstan_SubscriptKind.CAPSTAN_SUBSCRIPT_INDEX, position);

    /// <summary>Takes one position and drops the axis.</summary>
    public static implicit operator Subscript(Index index) =>
        Position(index) ?? throw new ArgumentOutOfRangeException(nameof(index), "^0 is past the last position, ^1.");

    /// <summary>Takes a range of positions, cut short where the axis ends.</summary>
    public static implicit operator Subscript(Range range) =>
        Position(range.Start) is { } start ? Slice(start, Position(range.End)) : Slice(0, 0);

    /// <summary>Takes the positions that integers give, or where a bool mask is true, as in NumPy.</summary>
    public static implicit operator Subscript(Operand tensor) =>
        new(tensor ?? throw new ArgumentNullException(nameof(tensor)));

    /// <summary>Takes these positions. Negative ones count from the end.</summary>
    public static implicit operator Subscript(int[] positions) => new((Operand)positions);

    /// <summary>
    /// Takes every <paramref name="step"/>th position from <paramref name="start"/> up to <paramref name="end"/>.
    /// </summary>
    /// <remarks>Negative positions count from the end, and a negative step goes backwards.</remarks>
    public static Subscript Slice(long? start = null, long? end = null, long step = 1) =>
        new(Capstan_SubscriptKind.CAPSTAN_SUBSCRIPT_RANGE, start ?? Open, end ?? Open, step);

    internal static long[] Flatten(ReadOnlySpan<Subscript> subscripts, out Operand[] tensors)
    {
        tensors = [];
        var words = new long[4 * subscripts.Length];
        for (var i = 0; i < subscripts.Length; i++)
        {
            var each = subscripts[i];
            var start = each._start;
            if (each._tensor is { } tensor)
            {
                start = tensors.Length;
                tensors = [.. tensors, tensor];
            }

            ReadOnlySpan<long> fields = [(long)each._kind, start, each._end, each._step];
            fields.CopyTo(words.AsSpan(4 * i));
        }

        return words;
    }

    // ^0, the position after the last, has no negative number.
    private static long? Position(Index index) =>
        !index.IsFromEnd ? index.Value : index.Value > 0 ? -index.Value : null;
}
