namespace Capstan;

// Low-rank adapters, and safetensors files.
public abstract partial class Layer
{
    /// <summary>
    /// Freezes each matrix W whose path or name matches a pattern, and makes it act as W + alpha / rank * A * B. A and
    /// B are new trainable variables, at its path with <c>.lora_a</c> and <c>.lora_b</c>. B starts at zero.
    /// </summary>
    /// <param name="patterns">Paths or names of weights, in which <c>*</c> stands for any text.</param>
    /// <param name="rank">The length of the axis that A and B share.</param>
    /// <param name="alpha">By default it is <paramref name="rank"/>.</param>
    /// <exception cref="ArgumentException">
    /// A pattern matches no weight, or a chosen one is no matrix or has an adapter. Nothing is attached.
    /// </exception>
    public void AttachAdapters(IEnumerable<string> patterns, int rank, double? alpha = null)
    {
        ArgumentNullException.ThrowIfNull(patterns);
        using var names = Names.Lease(patterns);
        Tell((layer, status) => Capstan_LayerAttachAdapters(layer, names, rank, alpha ?? rank, status));
    }

    /// <summary>Makes a layer of the present adapters' variables, to save, load or freeze them alone.</summary>
    /// <returns>A layer that cannot be called. Disposing it leaves the adapters attached.</returns>
    public Layer GetAdapters() => new AdapterList(Ask(Capstan_LayerAdapters));

    /// <summary>Adds each adapter to its weight, which stays frozen, and takes it off.</summary>
    /// <exception cref="InvalidOperationException">There is no adapter.</exception>
    public void MergeAdapters() => Tell((layer, status) => Capstan_LayerDetachAdapters(layer, true, status));

    /// <summary>Takes each adapter off its weight, which stays frozen, and forgets what it learned.</summary>
    /// <exception cref="InvalidOperationException">There is no adapter.</exception>
    public void RemoveAdapters() => Tell((layer, status) => Capstan_LayerDetachAdapters(layer, false, status));

    /// <summary>Writes <see cref="NamedVariables"/> as <see cref="Safetensors.Write"/> does.</summary>
    public void SaveWeights(string path, IReadOnlyDictionary<string, string>? metadata = null, long maxShardBytes = 0)
    {
        ArgumentNullException.ThrowIfNull(path);
        using var layer = Handle.Use();
        using var notes = Safetensors.Lease(metadata);
        using var status = new Status();
        Capstan_LayerSaveWeights(layer, path, notes, maxShardBytes, status);
        GC.KeepAlive(this);
        status.Check();
    }

    /// <summary>
    /// Gives each variable the tensor of a safetensors file that is named as its path, or as that with dots for
    /// slashes. Floating-point values are widened if need be.
    /// </summary>
    /// <param name="path">As for <see cref="Safetensors"/>.</param>
    /// <param name="skip">Names to leave out, in the file and in the layer. A <c>*</c> stands for any text.</param>
    /// <exception cref="InvalidArgumentException">
    /// Other names are missing, extra or misshapen. It lists them all, and nothing is assigned.
    /// </exception>
    public void LoadWeights(string path, IEnumerable<string>? skip = null)
    {
        ArgumentNullException.ThrowIfNull(path);
        using var layer = Handle.Use();
        using var skipped = Names.Lease(skip);
        using var status = new Status();
        Capstan_LayerLoadWeights(layer, path, skipped, status);
        GC.KeepAlive(this);
        status.Check();
    }

    private sealed class AdapterList(nint handle) : Layer(_ => handle);
}
