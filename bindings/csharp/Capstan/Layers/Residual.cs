namespace Capstan;

/// <summary>Adds a layer's output to its input. Its parts are named <c>inner</c> and <c>shortcut</c>.</summary>
public sealed class Residual : Layer
{
    /// <summary>Takes the layers as its parts.</summary>
    /// <param name="inner">It gets every input. Its first output is added to the first of them.</param>
    /// <param name="shortcut">If <paramref name="inner"/> changes the shape, what gives the input that shape.</param>
    public Residual(Layer inner, Layer? shortcut = null)
        : base(status => Create(inner, shortcut, status))
    {
        Inner = inner;
        Shortcut = shortcut;
        InnerLayers.ToList().ForEach(Hold);
    }

    /// <summary>Gets the layer whose output is added.</summary>
    public Layer Inner { get; }

    /// <summary>Gets the layer that the input goes through on its way to the sum, if there is one.</summary>
    public Layer? Shortcut { get; }

    private protected override IReadOnlyList<Layer> InnerLayers => Shortcut is null ? [Inner] : [Inner, Shortcut];

    private static nint Create(Layer inner, Layer? shortcut, nint status)
    {
        ArgumentNullException.ThrowIfNull(inner);
        using NativeHandle.InUse main = inner.Handle.Use(), side = shortcut?.Handle.Use() ?? default;
        return Capstan_NewResidual(main, side, status);
    }
}
