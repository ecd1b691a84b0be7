namespace Capstan;

/// <summary>The size of a window or a stride. One integer converts to a square.</summary>
/// <param name="Height">The number of rows.</param>
/// <param name="Width">The number of columns.</param>
public readonly record struct Size2D(int Height, int Width)
{
    /// <summary>Makes a square.</summary>
    public static implicit operator Size2D(int side) => new(side, side);

    /// <summary>Converts a pair.</summary>
    public static implicit operator Size2D((int Height, int Width) size) => new(size.Height, size.Width);
}
