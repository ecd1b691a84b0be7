namespace Capstan;

/// <summary>JPEG, PNG, GIF and BMP files as a viewer shows them, and as an image folder gives them.</summary>
public static class Images
{
    /// <summary>Reads an image as float32[height, width, channels], from 0 to 255.</summary>
    /// <param name="path">The file. Its contents tell its format.</param>
    /// <param name="size">What to resize it to. By default it keeps its own.</param>
    /// <param name="channels">3 for colour, or 1 for grey.</param>
    /// <param name="crop">Whether to cut out its middle, where it would otherwise be stretched.</param>
    public static Tensor Read(string path, Size2D? size = null, int channels = 3, bool crop = false)
    {
        ArgumentNullException.ThrowIfNull(path);
        var (height, width) = Sides(size);
        using var call = new NativeCall();
        using var status = new Status();
        return call.Own(status.Check(Capstan_ReadImage(path, height, width, channels, crop, status)));
    }

    /// <summary>As <see cref="Read"/>, from a file's bytes.</summary>
    public static Tensor Decode(ReadOnlySpan<byte> file, Size2D? size = null, int channels = 3, bool crop = false)
    {
        var (height, width) = Sides(size);
        using var call = new NativeCall();
        using var status = new Status();
        return call.Own(
            status.Check(Capstan_DecodeImage(file, (nuint)file.Length, height, width, channels, crop, status)));
    }

    /// <summary>The library takes zeros for an image's own size.</summary>
    internal static Size2D Sides(Size2D? size) => size ?? default(Size2D);
}
