namespace Capstan;

/// <summary>
/// Random tensors, from one stream for the whole process. A traced function draws afresh at each call.
/// </summary>
public static class RandomTensors
{
    /// <summary>Restarts the stream, which initial weights, dropout and shuffling also draw from.</summary>
    /// <remarks>The same draws in the same order then repeat exactly, whatever the thread count.</remarks>
    public static void SetSeed(long seed)
    {
        using var status = new Status();
        Capstan_SetRandomSeed(seed, status);
        status.Check();
    }

    /// <summary>Numbers from <paramref name="low"/> up to <paramref name="high"/>.</summary>
    public static Tensor Uniform(Shape shape, double low = 0, double high = 1, DataType dataType = DataType.Float32)
    {
        var dims = Shape.Known(shape);
        using var call = new NativeCall();
        return call.Own(Capstan_RandomUniform(call.Frame, (TF_DataType)dataType, dims, dims.Length, low, high));
    }

    /// <summary>Numbers from a normal distribution.</summary>
    public static Tensor Normal(
        Shape shape, double mean = 0, double standardDeviation = 1, DataType dataType = DataType.Float32) =>
        Normal(shape, mean, standardDeviation, dataType, truncated: false);

    /// <summary>Numbers from a normal distribution, all within two standard deviations of the mean.</summary>
    public static Tensor TruncatedNormal(
        Shape shape, double mean = 0, double standardDeviation = 1, DataType dataType = DataType.Float32) =>
        Normal(shape, mean, standardDeviation, dataType, truncated: true);

    /// <summary>Integers from <paramref name="low"/> up to, but without, <paramref name="high"/>.</summary>
    public static Tensor Integers(Shape shape, long low, long high, DataType dataType = DataType.Int32)
    {
        var dims = Shape.Known(shape);
        using var call = new NativeCall();
        return call.Own(Capstan_RandomIntegers(call.Frame, (TF_DataType)dataType, dims, dims.Length, low, high));
    }

    /// <summary>The int32 numbers below <paramref name="count"/>, shuffled.</summary>
    public static Tensor Permutation(int count)
    {
        using var call = new NativeCall();
        return call.Own(Capstan_RandomPermutation(call.Frame, count));
    }

    /// <summary>First weights for a layer. The last two dimensions are its inputs and outputs.</summary>
    public static Tensor InitialValue(Initializer initializer, Shape shape, DataType dataType = DataType.Float32)
    {
        var dims = Shape.Known(shape);
        using var call = new NativeCall();
        return call.Own(Capstan_InitialValue(call.Frame, $"{initializer}", (TF_DataType)dataType, dims, dims.Length));
    }

    private static Tensor Normal(Shape shape, double mean, double standardDeviation, DataType dataType, bool truncated)
    {
        var dims = Shape.Known(shape);
        using var call = new NativeCall();
        return call.Own(
            Capstan_RandomNormal(
                call.Frame, (TF_DataType)dataType, dims, dims.Length, mean, standardDeviation, truncated));
    }
}
