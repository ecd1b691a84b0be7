namespace Capstan;

/// <summary>How much a logged message matters.</summary>
public enum LogSeverity
{
    /// <summary>A note, such as that a function was traced.</summary>
    Information = 0,

    /// <summary>Something that is probably a mistake.</summary>
    Warning = 1,
}

/// <summary>When a function's graph is optimised, as by fusing ops. Results may differ by rounding.</summary>
public enum Optimization
{
    /// <summary>For its second run, or with <c>jitCompile</c> for its first.</summary>
    WhenReused = 0,

    /// <summary>Not at all.</summary>
    Never = 1,

    /// <summary>For its first run. This is the default.</summary>
    Always = 2,
}

/// <summary>Settings and counters of the whole process.</summary>
public static class CapstanRuntime
{
    /// <summary>Gets the version of the native library.</summary>
    public static string Version => Capstan_Version()!;

    /// <summary>
    /// Gets or sets how many threads one op may use. Setting 0 restores the default, every available core.
    /// </summary>
    public static int ThreadCount
    {
        get => Capstan_ThreadCount();
        set
        {
            using var status = new Status();
            Capstan_SetThreadCount(value, status);
            status.Check();
        }
    }

    /// <summary>Gets or sets when functions are optimised. <c>CAPSTAN_OPTIMIZE</c> gives the first value.</summary>
    public static Optimization Optimization
    {
        get
        {
            using var status = new Status();
            return (Optimization)status.Check(Capstan_GetOptimization(status));
        }

        set
        {
            using var status = new Status();
            Capstan_SetOptimization((Capstan_Optimization)value, status);
            status.Check();
        }
    }

    /// <summary>Gets the number of native tensors that are alive, those held by tapes and variables included.</summary>
    public static long LiveHandles => Capstan_LiveHandles();

    /// <summary>Gets the bytes that live tensors take up.</summary>
    public static long LiveBytes => Capstan_LiveBytes();

    /// <summary>Gets the bytes that were freed and are kept for reuse.</summary>
    public static long PooledBytes => Capstan_PooledBytes();

    /// <summary>Gives the pooled memory back to the system.</summary>
    public static void TrimPool() => Capstan_TrimPool();

    /// <summary>Sets what receives the library's messages. With null, the default, they are dropped.</summary>
    /// <remarks>
    /// It runs on the thread whose call caused the message. An exception from it does not fail that call, and is
    /// reported to <see cref="System.Diagnostics.Trace"/>.
    /// </remarks>
    public static void SetLogCallback(Action<LogSeverity, string>? callback) => LogTarget.Set(callback);
}
