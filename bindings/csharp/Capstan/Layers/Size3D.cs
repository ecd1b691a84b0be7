namespace Capstan;

/// <summary>The size of a window or a stride in a volume. One integer converts to a cube.</summary>
/// <param name="Depth">The number of planes.</param>
/// <param name="Height">The number of rows.</param>
/// <param name="Width">The number of columns.</param>
public readonly record struct Size3D(int Depth, int Height, int Width)
{
    /// <summary>Makes a cube.</summary>
    public static implicit operator Size3D(int side) => new(side, side, side);

    /// <summary>Converts a triple.</summary>
    public static implicit operator Size3D((int Depth, int Height, int Width) size) =>
        new(size.Depth, size.Height, size.Width);
}
