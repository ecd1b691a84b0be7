namespace Capstan;

public sealed unsafe partial class Dataset
{
    /// <inheritdoc cref="FromTensors(IReadOnlyList{Operand})"/>
    public static Dataset FromTensors(params Operand[] tensors) => FromTensors((IReadOnlyList<Operand>)tensors);

    /// <summary>The rows of tensors that have equally many. It shares their memory.</summary>
    public static Dataset FromTensors(params IReadOnlyList<Operand> tensors)
    {
        using var call = new NativeCall();
        using var values = call.Lease(tensors);
        using var status = new Status();
        var handle = Capstan_DatasetFromTensors(values.Handles, values.Count, status);
        status.CheckUsage();
        var bytes = 0L;
        foreach (var value in values.Handles)
        {
            bytes += Capstan_TensorByteSize(value);
        }

        return new(handle, new HeldBytes(bytes));
    }

    /// <summary>An element for each item. Each pass enumerates the items anew, as far as it needs them.</summary>
    /// <param name="items">If they can be enumerated only once, a second pass is an error.</param>
    /// <param name="convert">Makes an item's tensors, which are freed for it.</param>
    public static Dataset From<T>(IEnumerable<T> items, Func<T, IReadOnlyList<Operand>> convert)
    {
        ArgumentNullException.ThrowIfNull(items);
        return From(() => items, convert);
    }

    /// <summary>The same, for items that <paramref name="open"/> gives anew for each pass.</summary>
    public static Dataset From<T>(Func<IEnumerable<T>> open, Func<T, IReadOnlyList<Operand>> convert)
    {
        ArgumentNullException.ThrowIfNull(open);
        ArgumentNullException.ThrowIfNull(convert);
        var body = DatasetCallbacks.Source(() => open().GetEnumerator(), convert);
        using var callback = Callback.Weak(body);
        using var status = new Status();
        return new(status.Check(Capstan_DatasetFromCallback(callback, status)), body);
    }

    /// <summary>The given elements. Tensors that an iterator makes are freed at its next <c>yield</c>.</summary>
    public static Dataset From(IEnumerable<IReadOnlyList<Operand>> elements) => From(elements, element => element);

    /// <summary>The given pairs. Tensors that an iterator makes are freed at its next <c>yield</c>.</summary>
    public static Dataset From(IEnumerable<(Tensor, Tensor)> pairs) => From(pairs, ListOf);

    /// <summary>An element for each item of an asynchronous stream. A pass waits for each.</summary>
    public static Dataset FromAsync<T>(IAsyncEnumerable<T> items, Func<T, IReadOnlyList<Operand>> convert)
    {
        ArgumentNullException.ThrowIfNull(items);
        return From(DatasetCallbacks.Awaited(items), convert);
    }

    /// <summary>Images as <see cref="Images.Read"/> gives them, decoded in parallel, with int32 labels.</summary>
    /// <param name="path">A folder with a subfolder for each class.</param>
    /// <param name="size">What to resize each image to. With null, each keeps its own.</param>
    /// <param name="channels">3 for colour, or 1 for grey.</param>
    /// <param name="crop">Whether to cut out the middle of an image, where it would otherwise be stretched.</param>
    /// <param name="classNames">The classes in the order of their labels. By default, the sorted subfolders.</param>
    public static Dataset FromImageFolder(
        string path, Size2D? size, int channels = 3, bool crop = false, IEnumerable<string>? classNames = null)
    {
        ArgumentNullException.ThrowIfNull(path);
        var (height, width) = Images.Sides(size);
        using var names = Names.Lease(classNames);
        using var status = new Status();
        return new(status.Check(Capstan_DatasetFromImageFolder(path, height, width, channels, crop, names, status)));
    }

    /// <inheritdoc cref="FromNpy(IEnumerable{string})"/>
    public static Dataset FromNpy(params string[] paths) => FromNpy((IEnumerable<string>)paths);

    /// <summary>The rows of <c>.npy</c> files that have equally many: a component from each, read as needed.</summary>
    public static Dataset FromNpy(params IEnumerable<string> paths)
    {
        ArgumentNullException.ThrowIfNull(paths);
        using var names = Names.Lease(paths);
        using var status = new Status();
        return new(status.Check(Capstan_DatasetFromNpy(names, status)));
    }

    /// <inheritdoc cref="FromNpz(string, IEnumerable{string})"/>
    public static Dataset FromNpz(string path, params string[] names) => FromNpz(path, (IEnumerable<string>)names);

    /// <summary>The same for the named arrays of a <c>.npz</c> file, or for all of them in the file's order.</summary>
    public static Dataset FromNpz(string path, params IEnumerable<string> names)
    {
        ArgumentNullException.ThrowIfNull(path);
        using var wanted = Names.Lease(names);
        using var status = new Status();
        return new(status.Check(Capstan_DatasetFromNpz(path, wanted, status)));
    }

    /// <inheritdoc cref="FromTFRecords(string, IEnumerable{Feature})"/>
    public static Dataset FromTFRecords(string path, params Feature[] features) =>
        FromTFRecords(path, (IEnumerable<Feature>)features);

    /// <summary>The records of a TFRecord file, or of those that a pattern with wildcards matches.</summary>
    /// <param name="path">The files may be compressed with GZIP or ZLIB.</param>
    /// <param name="features">What to take from each Example. With none, an element is a record's bytes.</param>
    public static Dataset FromTFRecords(string path, params IEnumerable<Feature> features)
    {
        ArgumentNullException.ThrowIfNull(path);
        return FromTFRecords([path], features);
    }

    /// <inheritdoc cref="FromTFRecords(IEnumerable{string}, IEnumerable{Feature})"/>
    public static Dataset FromTFRecords(IEnumerable<string> paths, params Feature[] features) =>
        FromTFRecords(paths, (IEnumerable<Feature>)features);

    /// <summary>The records of several TFRecord files, one after another.</summary>
    public static Dataset FromTFRecords(IEnumerable<string> paths, params IEnumerable<Feature> features)
    {
        ArgumentNullException.ThrowIfNull(paths);
        ArgumentNullException.ThrowIfNull(features);
        using var scope = new TensorScope();
        using var owner = new NativeHandle(Capstan_NewFeatures(), &Capstan_DeleteFeatures, nameof(Feature));
        using var wanted = owner.Use();
        using var names = Names.Lease(paths);
        using var status = new Status();
        foreach (var feature in features)
        {
            ArgumentNullException.ThrowIfNull(feature);
            feature.AddTo(wanted, status);
            status.CheckUsage();
        }

        return new(status.Check(Capstan_DatasetFromTFRecords(names, wanted, status)));
    }

    /// <summary>The steps of a chain are left to the collector, which must know what they keep alive.</summary>
    private sealed class HeldBytes(long bytes)
    {
        private MemoryPressure _pressure = new(bytes);

        ~HeldBytes() => _pressure.Remove();
    }
}
