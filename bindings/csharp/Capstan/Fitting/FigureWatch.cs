namespace Capstan;

/// <summary>What acts on whether a figure of the history improves.</summary>
public abstract class FigureWatch
{
    private protected FigureWatch()
    {
    }

    /// <summary>Gets the figure. By default it is <c>val_loss</c>, or with no validation <c>loss</c>.</summary>
    public string? Monitor { get; init; }

    /// <summary>Gets which way is better. Only a metric of your own needs it.</summary>
    public bool? HigherIsBetter { get; init; }

    private protected string Text(params ReadOnlySpan<(string, object?)> arguments) =>
        Arguments.Text([("higher_is_better", HigherIsBetter is { } higher ? (higher ? 1 : 0) : null), .. arguments]);
}

/// <summary>Stops a fit whose figure no longer improves.</summary>
public sealed class EarlyStopping : FigureWatch
{
    /// <summary>Gets after how many epochs without improvement it stops.</summary>
    public int Patience { get; init; } = 3;

    /// <summary>Gets the largest gain that is no improvement.</summary>
    public double MinDelta { get; init; }

    /// <summary>Gets a value indicating whether the model ends as it was at its best epoch, stopped or not.</summary>
    public bool RestoreBest { get; init; } = true;

    internal string Native => Text(("patience", Patience), ("min_delta", MinDelta), ("restore_best", RestoreBest));
}

/// <summary>Lowers the learning rate when a figure no longer improves.</summary>
public sealed class Plateau : FigureWatch
{
    /// <summary>Gets after how many epochs without improvement it does so.</summary>
    public int Patience { get; init; } = 2;

    /// <inheritdoc cref="EarlyStopping.MinDelta"/>
    public double MinDelta { get; init; } = 1e-4;

    /// <summary>Gets what the rate is multiplied by.</summary>
    public double Factor { get; init; } = 0.1;

    /// <summary>Gets the lowest rate that it sets.</summary>
    public double MinRate { get; init; }

    /// <summary>Gets how many epochs after a change do not count towards the next.</summary>
    public int Cooldown { get; init; }

    internal string Native => Text(
        ("patience", Patience), ("min_delta", MinDelta), ("factor", Factor), ("min_rate", MinRate),
        ("cooldown", Cooldown));
}

/// <summary>Saves a fit after each epoch, and its best model. A fit that finds them goes on from the last.</summary>
/// <remarks>Without a monitor of its own, the best is that of early stopping.</remarks>
/// <param name="directory">A directory for this run alone.</param>
public sealed class Checkpoints(string directory) : FigureWatch
{
    /// <summary>Gets the directory.</summary>
    public string Directory { get; } = directory ?? throw new ArgumentNullException(nameof(directory));

    /// <summary>Gets how many are kept, besides the best.</summary>
    public int Keep { get; init; } = 3;

    /// <summary>Gets how often it also saves within an epoch. 0 is never.</summary>
    public long EverySteps { get; init; }

    /// <summary>Gets a value indicating whether earlier ones are resumed from. If not, they are replaced.</summary>
    public bool Resume { get; init; } = true;

    /// <summary>Gets the best one's prefix, for a <see cref="Checkpoint"/> of a layer named <c>model</c>.</summary>
    public string Best => Path.Combine(Directory, "best");

    internal string Native => Text(("keep", Keep), ("every_steps", EverySteps), ("resume", Resume));

    /// <summary>The prefix of the newest whole one, or null. It has a <c>model</c> and an <c>optimizer</c>.</summary>
    public string? FindLatest()
    {
        using var status = new Status();
        var prefix = Take.Text(status.Check(Capstan_LatestFitCheckpoint(Directory, status)));
        return prefix.Length > 0 ? prefix : null;
    }
}
