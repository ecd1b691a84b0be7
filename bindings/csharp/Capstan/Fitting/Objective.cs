namespace Capstan;

/// <summary>What one of a model's several outputs is judged by.</summary>
/// <param name="Name">What the names of its figures start with, as in <c>price_loss</c>.</param>
/// <param name="Loss">Its loss.</param>
public sealed record Objective(string Name, Loss Loss)
{
    /// <summary>Gets the factor on its loss in the total.</summary>
    public double Weight { get; init; } = 1;

    /// <inheritdoc cref="FitOptions.Metrics"/>
    public IReadOnlyList<Metric> Metrics { get; init; } = [];

    /// <inheritdoc cref="FitOptions.ClassWeights"/>
    public IReadOnlyList<double> ClassWeights { get; init; } = [];
}
