namespace Capstan;

/// <summary>The layers of a model, with their outputs and parameter counts. It prints as a table.</summary>
public sealed class ModelSummary
{
    private readonly string _text;

    internal ModelSummary(nint list)
    {
        var handles = Take.Handles(list);
        _text = Take.Names(handles[0])[0];
        var texts = Take.Names(handles[1]);
        using var table = Tensor.Unmanaged(handles[2]);
        var counts = table.ToArray2D<long>();
        (Trainable, Frozen) = (counts[0, 0], counts[0, 1]);
        Layers =
        [
            .. texts.Chunk(4)
                .Select((row, i) => new LayerSummary(row[0], row[1], row[2], counts[i, 0], counts[i, 1], row[3]))
                .Skip(1),
        ];
    }

    /// <summary>Gets the number of trainable parameters. Shared ones count once.</summary>
    public long Trainable { get; }

    /// <summary>Gets the number of the others: frozen weights, and moving statistics.</summary>
    public long Frozen { get; }

    /// <summary>Gets each layer, before its parts. For a loaded model, the groups of its variables.</summary>
    public IReadOnlyList<LayerSummary> Layers { get; }

    /// <summary>The table.</summary>
    public override string ToString() => _text;
}

/// <summary>A row of a <see cref="ModelSummary"/>. Its counts include the layers inside.</summary>
/// <param name="Path">Where it is in the model, such as <c>1/inner</c>.</param>
/// <param name="Kind">Its class.</param>
/// <param name="Outputs">Their types, such as <c>float32[?,10]</c>. Empty if they are not known.</param>
/// <param name="Trainable">The number of its trainable parameters.</param>
/// <param name="Frozen">The number of the others.</param>
/// <param name="SameAs">Empty, but for a further use of a shared layer: the path of the row that counts it.</param>
public sealed record LayerSummary(string Path, string Kind, string Outputs, long Trainable, long Frozen, string SameAs);
