namespace Capstan;

public abstract partial class Layer
{
    /// <summary>
    /// Puts a penalty on weights of this layer, those made later included, in place of any that it had. A weight takes
    /// that of the innermost layer that chooses it. A fit adds the penalties to its loss.
    /// </summary>
    /// <param name="regularizer">The penalty.</param>
    /// <param name="patterns">
    /// Paths or names of weights, in which <c>*</c> stands for any text. None stands for the kernels and embeddings.
    /// </param>
    /// <returns>This layer.</returns>
    public Layer Regularize(Regularizer regularizer, params string[] patterns)
    {
        ArgumentNullException.ThrowIfNull(patterns);
        using var names = Names.Lease(patterns);
        Tell((layer, status) =>
            Capstan_LayerRegularize(layer, regularizer.L1Factor, regularizer.L2Factor, names, status));
        return this;
    }

    /// <summary>Computes the sum of its trainable weights' penalties, to add to a loss after the layer's call.</summary>
    /// <returns>A scalar, which is float32 unless the weights are float64.</returns>
    public Tensor RegularizationLoss()
    {
        using var layer = Handle.Use();
        using var call = new NativeCall();
        var loss = call.Own(Capstan_LayerRegularizationLoss(call.Frame, layer));
        GC.KeepAlive(this);
        return loss;
    }
}
