using System.ComponentModel;

namespace Capstan;

public abstract partial class Operand
{
    /// <summary>Compares element by element.</summary>
    public static Tensor operator ==(Operand x, Operand y) => Ops.Equal(x, y);

    /// <summary>Compares element by element.</summary>
    public static Tensor operator !=(Operand x, Operand y) => Ops.NotEqual(x, y);

    /// <summary>Whether the reference is null.</summary>
    public static bool operator ==(Operand? x, NullOperand? y) => ReferenceEquals(x, y);

    /// <summary>Whether the reference is not null.</summary>
    public static bool operator !=(Operand? x, NullOperand? y) => !ReferenceEquals(x, y);

    /// <summary>Whether the reference is null.</summary>
    public static bool operator ==(NullOperand? x, Operand? y) => ReferenceEquals(x, y);

    /// <summary>Whether the reference is not null.</summary>
    public static bool operator !=(NullOperand? x, Operand? y) => !ReferenceEquals(x, y);

    /// <summary>Whether it is this very object, as collections need. <c>==</c> compares elements.</summary>
    public sealed override bool Equals(object? obj) => ReferenceEquals(this, obj);

    /// <inheritdoc/>
    public sealed override int GetHashCode() => base.GetHashCode();
}

/// <summary>The type that <c>null</c> takes in <c>x == null</c>, so that a null check gives a bool.</summary>
/// <remarks>It has no instances. The compiler prefers it to <see cref="Operand"/> as the more specific type.</remarks>
[EditorBrowsable(EditorBrowsableState.Never)]
public abstract class NullOperand : Operand
{
    private NullOperand()
    {
    }
}
