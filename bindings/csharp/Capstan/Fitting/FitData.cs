using System.Diagnostics.CodeAnalysis;

namespace Capstan;

/// <summary>Examples for a model. A dataset, <c>(x, y)</c> and <c>(x, y, weights)</c> convert to this.</summary>
public sealed class FitData
{
    /// <summary>Takes a dataset. An element is the inputs, the labels of each loss, and then any weights.</summary>
    /// <remarks>With weights, set <see cref="FitOptions.InputCount"/>.</remarks>
    public FitData(Dataset dataset) => Dataset = dataset ?? throw new ArgumentNullException(nameof(dataset));

    /// <summary>Takes tensors with an example in each row.</summary>
    /// <param name="inputs">The model's inputs.</param>
    /// <param name="labels">The labels of each loss.</param>
    /// <param name="weights">A factor on each example's loss: one tensor for all losses, or one for each.</param>
    public FitData(
        IReadOnlyList<Operand> inputs, IReadOnlyList<Operand>? labels = null, IReadOnlyList<Operand>? weights = null)
    {
        ArgumentNullException.ThrowIfNull(inputs);
        (Inputs, Labels, Weights) = ([.. inputs], [.. labels ?? []], [.. weights ?? []]);
    }

    internal Dataset? Dataset { get; }

    internal IReadOnlyList<Operand> Inputs { get; } = [];

    internal IReadOnlyList<Operand> Labels { get; } = [];

    internal IReadOnlyList<Operand> Weights { get; } = [];

    /// <summary>Takes a dataset.</summary>
    [return: NotNullIfNotNull(nameof(dataset))]
    public static implicit operator FitData?(Dataset? dataset) => dataset is null ? null : new(dataset);

    /// <summary>Takes one input and its labels.</summary>
    public static implicit operator FitData((Operand Inputs, Operand Labels) rows) => new([rows.Inputs], [rows.Labels]);

    /// <summary>Takes one input, its labels and the examples' weights.</summary>
    public static implicit operator FitData((Operand Inputs, Operand Labels, Operand Weights) rows) =>
        new([rows.Inputs], [rows.Labels], [rows.Weights]);
}
