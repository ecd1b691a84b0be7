namespace Capstan;

/// <summary>Reads NumPy's files whole. <see cref="Dataset.FromNpy(string[])"/> reads them by rows.</summary>
public static class NumPy
{
    /// <summary>Reads the array of a <c>.npy</c> file.</summary>
    public static Tensor ReadNpy(string path)
    {
        ArgumentNullException.ThrowIfNull(path);
        using var call = new NativeCall();
        using var status = new Status();
        return call.Own(status.Check(Capstan_ReadNpy(path, status)));
    }

    /// <inheritdoc cref="ReadNpz(string, IEnumerable{string})"/>
    public static IReadOnlyDictionary<string, Tensor> ReadNpz(string path, params string[] names) =>
        ReadNpz(path, (IEnumerable<string>)names);

    /// <summary>Reads the named arrays of a <c>.npz</c> file, or all of them.</summary>
    public static IReadOnlyDictionary<string, Tensor> ReadNpz(string path, params IEnumerable<string> names)
    {
        ArgumentNullException.ThrowIfNull(path);
        using var call = new NativeCall();
        using var wanted = Names.Lease(names?.Distinct());
        using var status = new Status();
        var items = Take.Handles(status.Check(Capstan_ReadNpz(path, wanted, status)));
        return Take.Names(items[0]).Zip(call.OwnOrNull(items.AsSpan(1)))
            .ToDictionary(pair => pair.First, pair => pair.Second!);
    }
}
