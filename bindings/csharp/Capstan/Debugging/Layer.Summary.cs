namespace Capstan;

public abstract partial class Layer
{
    /// <inheritdoc cref="Summary(IReadOnlyList{TensorSpec})"/>
    public ModelSummary Summary(params TensorSpec[] inputs) => Summary((IReadOnlyList<TensorSpec>)inputs);

    /// <summary>Lists the layers in it, with their output shapes and the numbers of their parameters.</summary>
    /// <param name="inputs">What to build it for. If there are none, the shapes go by its first call.</param>
    /// <exception cref="InvalidOperationException">There are no inputs, and it has not been built.</exception>
    public ModelSummary Summary(IReadOnlyList<TensorSpec> inputs)
    {
        var (dataTypes, ranks, dims) = TensorSpec.Flatten(inputs);
        var summary = new ModelSummary(Ask((layer, status) =>
            Capstan_LayerSummary(layer, dataTypes, ranks, ranks.Length, dims, dims.Length, status)));
        Settle();
        return summary;
    }
}
