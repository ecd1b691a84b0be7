namespace Capstan;

/// <summary>Gives each layer the outputs of the one before. Their names in paths are their positions.</summary>
public sealed class Sequential : Layer
{
    /// <inheritdoc cref="Sequential(IEnumerable{Layer})"/>
    public Sequential(params Layer[] layers)
        : this(new List<Layer>(layers))
    {
    }

    /// <summary>Takes the layers as its parts.</summary>
    public Sequential(IEnumerable<Layer> layers)
        : this(new List<Layer>(layers))
    {
    }

    private Sequential(List<Layer> layers)
        : base(status => Create(layers, status))
    {
        Layers = layers.AsReadOnly();
        layers.ForEach(Hold);
    }

    /// <summary>Gets the layers, in order.</summary>
    public IReadOnlyList<Layer> Layers { get; }

    private protected override IReadOnlyList<Layer> InnerLayers => Layers;

    private static nint Create(List<Layer> layers, nint status)
    {
        List<NativeHandle.InUse> uses = [];
        try
        {
            layers.ForEach(layer => uses.Add((layer ?? throw new ArgumentNullException(nameof(layers))).Handle.Use()));
            return Capstan_NewSequential(uses.Select(use => (nint)use).ToArray(), uses.Count, status);
        }
        finally
        {
            uses.ForEach(use => use.Dispose());
        }
    }
}
