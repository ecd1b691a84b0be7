namespace Capstan;

/// <summary>Stops at the first op that makes a NaN.</summary>
public static class NanCheck
{
    /// <summary>
    /// Until the result is disposed, an op of the caller's that computes a NaN throws
    /// <see cref="InvalidArgumentException"/>, which names it and its layer. That holds for gradients, traced
    /// functions, loaded models and fitting too. Functions run unoptimised meanwhile.
    /// </summary>
    /// <param name="enabled">False turns it off inside another such scope.</param>
    /// <exception cref="InvalidOperationException">A function is being traced.</exception>
    public static IDisposable Use(bool enabled = true) =>
        Frame.PushOutsideTraces(nameof(NanCheck), outer => Capstan_FrameWithNanCheck(outer, enabled));
}
