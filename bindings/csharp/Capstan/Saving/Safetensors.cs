namespace Capstan;

/// <summary>Named tensors in safetensors files. <see cref="Layer.LoadWeights"/> reads them into a model.</summary>
/// <remarks>
/// A path to read is a file, an index of shards, the file that those stand for, or a directory with
/// <c>model.safetensors</c> in either form.
/// </remarks>
public static class Safetensors
{
    /// <summary>Reads every tensor, or those of <paramref name="names"/>.</summary>
    public static IReadOnlyDictionary<string, Tensor> Read(string path, IEnumerable<string>? names = null)
    {
        var wanted = names?.Distinct().ToArray();
        using var call = new NativeCall();
        var (all, _, handles) = Open(path, wanted);
        return (wanted ?? all).Zip(call.OwnOrNull(handles)).ToDictionary(pair => pair.First, pair => pair.Second!);
    }

    /// <summary>Reads the names of the tensors, sorted.</summary>
    public static IReadOnlyList<string> ReadNames(string path) => Open(path, []).Names;

    /// <summary>Reads the notes that were saved with the tensors.</summary>
    public static IReadOnlyDictionary<string, string> ReadMetadata(string path) =>
        Open(path, []).Metadata.Chunk(2).ToDictionary(pair => pair[0], pair => pair[1]);

    /// <summary>Replaces the file or shards at a path. If that fails, an earlier save stays whole.</summary>
    /// <param name="path">Such as <c>model.safetensors</c>.</param>
    /// <param name="tensors">Tensors or variables, by name.</param>
    /// <param name="metadata">Notes to save with them.</param>
    /// <param name="maxShardBytes">
    /// Unless it is 0, more bytes than this go to shards, which <c>PATH.index.json</c> lists.
    /// </param>
    public static void Write<T>(
        string path,
        IEnumerable<KeyValuePair<string, T>> tensors,
        IReadOnlyDictionary<string, string>? metadata = null,
        long maxShardBytes = 0)
        where T : Operand
    {
        ArgumentNullException.ThrowIfNull(path);
        ArgumentNullException.ThrowIfNull(tensors);
        var entries = tensors.ToArray();
        using var call = new NativeCall();
        using var names = Names.Lease(entries.Select(entry => entry.Key));
        using var values = call.Lease([.. entries.Select(entry => entry.Value)], nameof(tensors));
        using var notes = Lease(metadata);
        using var status = new Status();
        Capstan_WriteSafetensors(path, names, values.Handles, values.Count, notes, maxShardBytes, status);
        status.Check();
    }

    internal static Lease Lease(IReadOnlyDictionary<string, string>? metadata) =>
        Names.Lease(metadata?.SelectMany(note => new[] { note.Key, note.Value }));

    private static (string[] Names, string[] Metadata, nint[] Handles) Open(string path, string[]? wanted)
    {
        ArgumentNullException.ThrowIfNull(path);
        using var names = Names.Lease(wanted);
        using var status = new Status();
        var items = Take.Handles(status.Check(Capstan_ReadSafetensors(path, names, status)));
        return (Take.Names(items[0]), Take.Names(items[1]), items[2..]);
    }
}
