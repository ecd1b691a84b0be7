namespace Capstan;

/// <summary>The figures of each epoch of a fit, those before a resumption included. It holds no tensors.</summary>
public sealed class History
{
    private readonly string[] _names;
    private readonly double[] _values;

    internal History(Tensor[] parts)
    {
        (_names, _values) = (parts[0].ToStrings(), parts[1].ToArray<double>());
        Epochs = (int)parts[1].Shape[1];
        BestEpoch = parts[2].ToScalar<int>() is > 0 and var best ? best : null;
        StoppedEarly = parts[3].ToScalar<bool>();
    }

    /// <summary>Gets the figures' names, such as <c>loss</c>, <c>val_accuracy</c> and <c>learning_rate</c>.</summary>
    public IReadOnlyList<string> Names => Array.AsReadOnly(_names);

    /// <summary>Gets how many epochs were trained.</summary>
    public int Epochs { get; }

    /// <summary>Gets the epoch, counted from 1, that early stopping or else the checkpoints found best.</summary>
    public int? BestEpoch { get; }

    /// <summary>Gets a value indicating whether early stopping or a callback ended the run.</summary>
    public bool StoppedEarly { get; }

    /// <summary>Gets a figure's value in each epoch.</summary>
    public IReadOnlyList<double> this[string name] => Array.IndexOf(_names, name) is >= 0 and var index
        ? _values[(index * Epochs)..((index + 1) * Epochs)]
        : throw new KeyNotFoundException($"There is no figure '{name}'; there are {string.Join(", ", _names)}.");

    /// <summary>Draws the curves, with a chart for each figure and its validation.</summary>
    public string ToSvg()
    {
        using var names = Internal.Names.Lease(_names);
        using var status = new Status();
        return Take.Text(status.Check(Capstan_HistorySvg(names, _values, _values.Length, status)));
    }

    /// <summary>Writes <see cref="ToSvg"/> to a file.</summary>
    public void SaveSvg(string path) => File.WriteAllText(path, ToSvg());
}
