namespace Capstan;

/// <summary>A penalty on large weights, for <see cref="Layer.Regularize"/>.</summary>
/// <param name="L1Factor">What multiplies the sum of their absolute values.</param>
/// <param name="L2Factor">What multiplies the sum of their squares.</param>
public readonly record struct Regularizer(double L1Factor, double L2Factor)
{
    /// <summary>Gets no penalty, which exempts a layer from that of the model around it.</summary>
    public static Regularizer None => default;

    /// <summary>Makes a penalty on the sum of the absolute values.</summary>
    public static Regularizer L1(double factor) => new(factor, 0);

    /// <summary>Makes a penalty on the sum of the squares.</summary>
    public static Regularizer L2(double factor) => new(0, factor);
}
