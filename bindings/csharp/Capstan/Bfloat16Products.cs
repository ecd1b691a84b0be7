namespace Capstan;

/// <summary>Faster float32 matrix products and convolutions, whose factors are rounded to bfloat16.</summary>
/// <remarks>Weights, sums and results stay float32.</remarks>
public static class Bfloat16Products
{
    /// <summary>Gets a value indicating whether this processor has the instructions. If not, a scope changes nothing.</summary>
    public static bool IsSupported => Capstan_HasBfloat16Products();

    /// <summary>
    /// Until the result is disposed, the caller's ops, gradients, functions, models and sessions may round the factors
    /// of their products. It is read when they run, and is no part of a trace.
    /// </summary>
    /// <param name="enabled">False brings float32 back inside another such scope.</param>
    public static IDisposable Use(bool enabled = true) =>
        Frame.Push(outer => Capstan_FrameWithBfloat16Products(outer, enabled));
}
