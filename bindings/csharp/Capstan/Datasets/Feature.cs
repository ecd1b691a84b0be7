namespace Capstan;

/// <summary>What to take from each <c>tf.train.Example</c> of a TFRecord file.</summary>
/// <remarks>
/// The default shape is a scalar's. The first dimension may be -1, for any length. A missing feature is an error,
/// unless it has a default value to be filled with or may have any length.
/// </remarks>
public sealed class Feature
{
    private Feature(Action<nint, nint> addTo) => AddTo = addTo;

    /// <summary>Gets what adds it to a <c>Capstan_Features</c>, with a status.</summary>
    internal Action<nint, nint> AddTo { get; }

    /// <summary>A float list, as float32.</summary>
    public static Feature Floats(string name, Shape? shape = null, float? defaultValue = null) =>
        Of(name, DataType.Float32, shape, () => defaultValue is { } value ? Tensor.Scalar(value) : null);

    /// <summary>An int64 list.</summary>
    public static Feature Integers(string name, Shape? shape = null, long? defaultValue = null) =>
        Of(name, DataType.Int64, shape, () => defaultValue is { } value ? Tensor.Scalar(value) : null);

    /// <summary>A bytes list, as strings.</summary>
    public static Feature Strings(string name, Shape? shape = null, string? defaultValue = null) =>
        Of(name, DataType.String, shape, () => defaultValue is { } value ? Tensor.Scalar(value) : null);

    /// <summary>The bytes of an image file, decoded in parallel as by <see cref="Images.Decode"/>.</summary>
    public static Feature Image(string name, Size2D? size, int channels = 3, bool crop = false)
    {
        ArgumentNullException.ThrowIfNull(name);
        var (height, width) = Images.Sides(size);
        return new((list, status) => Capstan_FeaturesAddImage(list, name, height, width, channels, crop, status));
    }

    private static Feature Of(string name, DataType dataType, Shape? shape, Func<Tensor?> makeDefault)
    {
        ArgumentNullException.ThrowIfNull(name);
        shape ??= Shape.Scalar;
        return new((list, status) =>
        {
            using var call = new NativeCall();
            using var fallback = call.LeaseOrNull(makeDefault());
            Capstan_FeaturesAdd(list, name, (int)dataType, shape.RawDimensions, shape.RawRank, fallback, status);
        });
    }
}
