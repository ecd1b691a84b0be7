namespace Capstan;

/// <summary>How an optimizer limits gradients before it uses them.</summary>
public sealed class GradientClipping
{
    private GradientClipping(string kind, double limit) => (Kind, Limit) = (kind, limit);

    /// <summary>Gets the clipping that changes nothing.</summary>
    public static GradientClipping None { get; } = new("none", 0);

    internal string Kind { get; }

    internal double Limit { get; }

    /// <summary>Limits the magnitude of each element.</summary>
    public static GradientClipping ByValue(double limit) => new("value", limit);

    /// <summary>Limits the Euclidean norm of each gradient.</summary>
    public static GradientClipping ByNorm(double limit) => new("norm", limit);

    /// <summary>Limits the Euclidean norm of all of a step's gradients together, which keeps their direction.</summary>
    public static GradientClipping ByGlobalNorm(double limit) => new("global_norm", limit);
}
