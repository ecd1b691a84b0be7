namespace Capstan;

/// <summary>What a fit is doing.</summary>
public enum FitStage
{
    /// <summary>The model is built, and nothing is trained yet.</summary>
    Begin,

    /// <summary>An epoch is about to start.</summary>
    EpochBegin,

    /// <summary>It has taken a step.</summary>
    Training,

    /// <summary>It has evaluated a batch.</summary>
    Evaluating,

    /// <summary>It has predicted a batch.</summary>
    Predicting,

    /// <summary>An epoch and its validation are over.</summary>
    EpochEnd,

    /// <summary>The call is over.</summary>
    End,
}

/// <summary>How far Fit, Evaluate or Predict has come. It holds no tensors, and may be kept.</summary>
public class FitProgress
{
    private readonly double[] _numbers;
    private readonly string _line;

    internal FitProgress(Tensor[] report)
    {
        _numbers = report[0].ToArray<double>();
        Figures = NativeFit.Figures(report[1], report[2]);
        _line = report[3].ToStrings()[0];
    }

    /// <summary>Gets what it is doing.</summary>
    public FitStage Stage => (FitStage)_numbers[0];

    /// <summary>Gets the epoch, counted from 1. It is 0 outside Fit.</summary>
    public int Epoch => (int)_numbers[1];

    /// <summary>Gets how many epochs were asked for.</summary>
    public int Epochs => (int)_numbers[2];

    /// <summary>Gets the steps that this epoch or pass has taken.</summary>
    public long Step => (long)_numbers[3];

    /// <summary>Gets the steps that it has in all, if that is known.</summary>
    public long? Steps => _numbers[4] >= 0 ? (long)_numbers[4] : null;

    /// <summary>Gets the examples a second of all ranks together. It is NaN before the first step.</summary>
    public double ExamplesPerSecond => _numbers[5];

    /// <summary>Gets how long this epoch or pass has taken.</summary>
    public TimeSpan Elapsed => TimeSpan.FromSeconds(_numbers[6]);

    /// <summary>Gets an estimate of the time that the whole call has left, if there is one.</summary>
    public TimeSpan? Remaining =>
        _numbers[7] < TimeSpan.MaxValue.TotalSeconds ? TimeSpan.FromSeconds(_numbers[7]) : null;

    /// <summary>Gets the loss and the metrics: within an epoch, of this rank's examples so far.</summary>
    public IReadOnlyDictionary<string, double> Figures { get; }

    /// <summary>All of it as one line.</summary>
    public override string ToString() => _line;
}

/// <summary>What a <see cref="FitCallback"/> is told.</summary>
public sealed class FitContext : FitProgress
{
    internal FitContext(Tensor[] report)
        : base(report)
    {
    }

    internal bool Stops { get; private set; }

    /// <summary>Ends the run, on every rank. An epoch that has begun is still validated and recorded.</summary>
    public void Stop() => Stops = true;
}
