namespace Capstan.Internal;

/// <summary>Between arrays of arrays and elements in row-major order.</summary>
internal static class Jagged
{
    /// <summary>Joins the rows of one depth, whose length it appends to <paramref name="dims"/>.</summary>
    public static T[] Join<T>(T[][] values, List<long> dims, string? name)
    {
        ArgumentNullException.ThrowIfNull(values, name);
        if (dims.Count == 0)
        {
            dims.Add(values.Length);
        }

        var length = values is [{ } first, ..] ? first.Length : 0;
        var odd = Array.FindIndex(values, row => row?.Length != length);
        if (odd >= 0)
        {
            var fault = values[odd] is { } row
                ? $"has length {row.Length}, but row {PathOf(0, dims)} has length {length}"
                : "is null";
            throw new ArgumentException($"The array is ragged: row {PathOf(odd, dims)} {fault}.", name);
        }

        dims.Add(length);
        var joined = new T[checked(values.Length * length)];
        for (var i = 0; i < values.Length; i++)
        {
            values[i].CopyTo(joined, i * length);
        }

        return joined;
    }

    /// <summary>Cuts items into the rows that lie along an axis of <paramref name="shape"/>.</summary>
    public static T[][] Group<T>(T[] items, Shape shape, int axis)
    {
        var length = checked((int)shape[axis]);
        var rows = new T[shape[..axis].ElementCount][];
        for (var i = 0; i < rows.Length; i++)
        {
            rows[i] = items.AsSpan(i * length, length).ToArray();
        }

        return rows;
    }

    private static string PathOf(long row, List<long> dims)
    {
        var indices = new long[dims.Count];
        for (var axis = dims.Count - 1; axis >= 0; axis--)
        {
            (row, indices[axis]) = Math.DivRem(row, dims[axis]);
        }

        return indices is [var only] ? $"{only}" : $"[{string.Join("][", indices)}]";
    }
}
