namespace Capstan;

/// <summary>Measures the time and memory of the caller's ops, from its creation until it is disposed.</summary>
/// <remarks>Its results can be read at any time, afterwards too.</remarks>
public sealed unsafe class Profiler : IDisposable
{
    private const int UsualRows = 20;

    private readonly NativeHandle _profile = new(Capstan_NewProfile(), &Capstan_DeleteProfile, nameof(Profiler));
    private readonly Frame _frame;

    /// <summary>Starts measuring.</summary>
    /// <exception cref="InvalidOperationException">A function is being traced.</exception>
    public Profiler() => _frame = Frame.PushOutsideTraces(nameof(Profiler), _profile.Bind(Capstan_FrameWithProfile));

    /// <summary>Gets a row for each op, the slowest first. Fused ops are one, as <c>MatMul+BiasAdd</c>.</summary>
    public IReadOnlyList<ProfileRow> ByOp => Rows(byLayer: false);

    /// <summary>Gets a row for each layer, the slowest first. It leaves out the ops of the layers inside.</summary>
    public IReadOnlyList<ProfileRow> ByLayer => Rows(byLayer: true);

    /// <summary>Writes the first 200,000 ops as a JSON file that Perfetto and <c>chrome://tracing</c> open.</summary>
    public void SaveChromeTrace(string path) => File.WriteAllBytes(path, Take.Bytes(Ask(Capstan_ProfileChromeTrace)));

    /// <summary>The tables by op and by layer, with the 20 slowest rows of each.</summary>
    public override string ToString() => ToString(UsualRows);

    /// <summary>The tables by op and by layer. The rows after the first <paramref name="rows"/> are summed.</summary>
    public string ToString(int rows) =>
        Take.Text(Ask((profile, status) => Capstan_ProfileTables(profile, rows, status)));

    /// <summary>Stops measuring.</summary>
    public void Dispose() => _frame.Dispose();

    private ProfileRow[] Rows(bool byLayer)
    {
        var handles = Take.Handles(Ask((profile, status) => Capstan_ProfileRows(profile, byLayer, status)));
        using var table = Tensor.Unmanaged(handles[1]);
        var counts = table.ToArray2D<long>();
        TimeSpan Time(long nanoseconds) => TimeSpan.FromTicks(nanoseconds / TimeSpan.NanosecondsPerTick);
        return
        [
            .. Take.Names(handles[0]).Select((name, i) =>
                new ProfileRow(name, counts[i, 0], Time(counts[i, 1]), Time(counts[i, 2]), counts[i, 3], counts[i, 4])),
        ];
    }

    private nint Ask(Func<nint, nint, nint> question)
    {
        using var profile = _profile.Use();
        using var status = new Status();
        var answer = question(profile, status);
        status.CheckUsage();
        return answer;
    }
}

/// <summary>What a <see cref="Profiler"/> measured of one kind of op, or of one layer.</summary>
/// <param name="Name">The op's type, or the layer's path and kind.</param>
/// <param name="Calls">How many ops ran.</param>
/// <param name="Time">How long they took.</param>
/// <param name="BackwardTime">The part of that which went to gradients.</param>
/// <param name="AllocatedBytes">The memory that was allocated for their results, in all.</param>
/// <param name="PeakBytes">The most memory that the library had in use after one of them.</param>
public sealed record ProfileRow(
    string Name, long Calls, TimeSpan Time, TimeSpan BackwardTime, long AllocatedBytes, long PeakBytes);
