namespace Capstan;

/// <summary>
/// Runs an <see cref="Lstm"/> or a <see cref="Gru"/> forwards, and a second one like it backwards. Its parts are named
/// <c>forward</c> and <c>backward</c>. Its output at a masked step is zero.
/// </summary>
public sealed class Bidirectional : Layer
{
    /// <summary>Takes the layer as its forward part.</summary>
    public Bidirectional(Layer layer, MergeMode merge = MergeMode.Concat)
        : base(status => Create(layer, merge, status)) => Hold(layer);

    /// <summary>Applies the layer from the given states [batch, units], and gives the last ones too.</summary>
    /// <param name="input">Sequences [batch, time, features].</param>
    /// <param name="states">The forward part's and then the backward part's. By default they are zeros.</param>
    /// <param name="training">As for <see cref="Layer.Call"/>.</param>
    public (Tensor Output, Tensor[] States) CallWithState(
        Operand input, IReadOnlyList<Operand>? states = null, bool training = false)
    {
        ArgumentNullException.ThrowIfNull(input);
        var outputs = CallAll([input, .. states ?? []], training);
        return (outputs[0], outputs[1..]);
    }

    private static nint Create(Layer layer, MergeMode merge, nint status)
    {
        ArgumentNullException.ThrowIfNull(layer);
        using var forward = layer.Handle.Use();
        return Capstan_NewBidirectional(forward, merge.ToString(), status);
    }
}
