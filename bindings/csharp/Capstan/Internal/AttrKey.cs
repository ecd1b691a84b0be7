namespace Capstan.Internal;

/// <summary>
/// The attribute values of one call, flattened to words so that they can be looked up without allocating.
/// Each attribute is its kind, then for a list its length, then its items.
/// </summary>
internal ref struct AttrKey(Span<long> buffer)
{
    public const int UsualSize = 48;

    private Span<long> _words = buffer;
    private int _count;

    public enum Kind
    {
        Default,
        Int,
        Float,
        Bool,
        Type,
        String,
        Shape,
        IntList,
        FloatList,
        BoolList,
        TypeList,
        StringList,
        ShapeList,
    }

    public readonly ReadOnlySpan<long> Words => _words[.._count];

    public int Hash { readonly get; private set; }

    /// <summary>Leaves the next attribute to its default.</summary>
    public void Skip() => Put((long)Kind.Default);

    public void Add(long value) => Put(Kind.Int, value);

    public void Add(float value) => Put(Kind.Float, BitConverter.SingleToInt32Bits(value));

    public void Add(bool value) => Put(Kind.Bool, value ? 1 : 0);

    public void Add(DataType value) => Put(Kind.Type, (long)value);

    public void Add(string value)
    {
        Put((long)Kind.String);
        Put(value);
    }

    public void Add(Shape value)
    {
        Put((long)Kind.Shape);
        Put(value);
    }

    public void Add(scoped ReadOnlySpan<long> values) => Put(Kind.IntList, values, static value => value);

    public void Add(scoped ReadOnlySpan<float> values) =>
        Put(Kind.FloatList, values, static value => BitConverter.SingleToInt32Bits(value));

    public void Add(scoped ReadOnlySpan<bool> values) => Put(Kind.BoolList, values, static value => value ? 1 : 0);

    public void Add(scoped ReadOnlySpan<DataType> values) => Put(Kind.TypeList, values, static value => (long)value);

    public void Add(scoped ReadOnlySpan<string> values)
    {
        Put(Kind.StringList, values.Length);
        foreach (var value in values)
        {
            Put(value);
        }
    }

    public void Add(scoped ReadOnlySpan<Shape> values)
    {
        Put(Kind.ShapeList, values.Length);
        foreach (var value in values)
        {
            Put(value);
        }
    }

    private void Put<T>(Kind kind, scoped ReadOnlySpan<T> values, Func<T, long> toWord)
    {
        Put(kind, values.Length);
        foreach (var value in values)
        {
            Put(toWord(value));
        }
    }

    private void Put(string text)
    {
        ArgumentNullException.ThrowIfNull(text);
        Put(text.Length);
        foreach (var letter in text)
        {
            Put(letter);
        }
    }

    private void Put(Shape shape)
    {
        ArgumentNullException.ThrowIfNull(shape);
        Put(shape.RawRank);
        foreach (var dim in shape.RawDimensions)
        {
            Put(dim);
        }
    }

    private void Put(Kind kind, long word)
    {
        Put((long)kind);
        Put(word);
    }

    private void Put(long word)
    {
        if (_count == _words.Length)
        {
            var larger = new long[2 * _count];
            _words.CopyTo(larger);
            _words = larger;
        }

        _words[_count++] = word;
        Hash = (Hash * 31) + word.GetHashCode();
    }
}
