namespace Capstan;

/// <summary>Writes each epoch's figures for TensorBoard, under their names in the history.</summary>
/// <param name="directory">The directory of the run's event files.</param>
public sealed class TensorBoard(string directory)
{
    /// <summary>Gets the directory.</summary>
    public string Directory { get; } = directory ?? throw new ArgumentNullException(nameof(directory));

    /// <summary>Gets how often the running figures are written too, under <c>step/</c>. 0 is never.</summary>
    public long EverySteps { get; init; }

    /// <summary>Gets a value indicating whether each trainable variable's histogram is written too.</summary>
    public bool Histograms { get; init; }

    internal string Native => Arguments.Text(("every_steps", EverySteps), ("histograms", Histograms));
}
