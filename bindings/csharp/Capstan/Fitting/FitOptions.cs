namespace Capstan;

/// <summary>How to fit. Evaluate and Predict take the same options, and heed those that concern them.</summary>
public sealed record FitOptions
{
    /// <summary>Gets how many epochs to train in all, those before a resumption included.</summary>
    public int Epochs { get; init; } = 1;

    /// <summary>Gets each rank's batch size, for tensors or a dataset with no batches. It is 32 unless given.</summary>
    /// <remarks>Without it, the elements of a dataset that runs your code are taken to be batches.</remarks>
    public int? BatchSize { get; init; }

    /// <summary>Gets a value indicating whether the examples that Fit batches are shuffled for each epoch.</summary>
    public bool Shuffle { get; init; } = true;

    /// <summary>Gets the length of an epoch, if not one pass. The data goes on where the last epoch left it.</summary>
    public long? StepsPerEpoch { get; init; }

    /// <summary>Gets how many tensors of a dataset's element are inputs. By default, all before the labels.</summary>
    public int? InputCount { get; init; }

    /// <summary>Gets how many batches make one step, whose gradient is that of all of them as one batch.</summary>
    public int AccumulationSteps { get; init; } = 1;

    /// <summary>Gets what is evaluated after each epoch. The names of its figures start with <c>val_</c>.</summary>
    public FitData? Validation { get; init; }

    /// <summary>Gets the share of the examples that is set aside for that, spread evenly over them.</summary>
    public double ValidationSplit { get; init; }

    /// <summary>Gets what is measured besides the loss. Afterwards each holds what the last pass counted.</summary>
    public IReadOnlyList<Metric> Metrics { get; init; } = [];

    /// <summary>Gets a value indicating whether the examples' weights apply to the metrics too.</summary>
    public bool WeighMetrics { get; init; }

    /// <summary>Gets a factor on the training loss of each class's examples.</summary>
    public IReadOnlyList<double> ClassWeights { get; init; } = [];

    /// <summary>Gets a value indicating whether it runs under <see cref="Bfloat16Products"/>.</summary>
    public bool Bfloat16 { get; init; }

    /// <summary>Gets a value indicating whether nothing is traced, so that layers may read their tensors.</summary>
    public bool Eager { get; init; }

    /// <summary>Gets a value indicating whether this rank works alone, with no word to the others.</summary>
    public bool Local { get; init; }

    /// <summary>Gets a value indicating whether each rank was given its own part of the data.</summary>
    public bool Sharded { get; init; }

    /// <summary>Gets when to stop before the last epoch.</summary>
    public EarlyStopping? EarlyStopping { get; init; }

    /// <summary>Gets when to lower the learning rate.</summary>
    public Plateau? Plateau { get; init; }

    /// <summary>Gets where the run is saved, and resumed from if it was saved there before.</summary>
    public Checkpoints? Checkpoints { get; init; }

    /// <summary>Gets another directory to resume from, which must have a checkpoint.</summary>
    public string? ResumeFrom { get; init; }

    /// <summary>Gets a value indicating whether a run with other data or settings may be resumed.</summary>
    public bool AllowChanges { get; init; }

    /// <summary>Gets where figures are written for TensorBoard.</summary>
    public TensorBoard? TensorBoard { get; init; }

    /// <summary>Gets code of your own, which every rank runs.</summary>
    public IReadOnlyList<FitCallback> Callbacks { get; init; } = [];

    /// <summary>
    /// Gets who is told of progress, such as <see cref="Capstan.Progress.Console"/>: on rank 0, at most ten times a
    /// second, and as each epoch ends.
    /// </summary>
    public IProgress<FitProgress>? Progress { get; init; }
}
