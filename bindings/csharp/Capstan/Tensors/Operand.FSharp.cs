using System.ComponentModel;
using System.Diagnostics.CodeAnalysis;
using System.Numerics;

namespace Capstan;

// F# applies no implicit conversion to an operator's operand, but takes any method of the operator's name. C# does not
// see these as operators, so its choices stay as they are.
[SuppressMessage("Naming", "CA1707", Justification = "They are the names that F# looks for.")]
public abstract partial class Operand
{
    /// <summary>F#'s <c>x + number</c>.</summary>
    [EditorBrowsable(EditorBrowsableState.Never)]
    public static Tensor op_Addition<T>(Operand x, T y)
        where T : struct, INumber<T> => x + OfNumber(y);

    /// <summary>F#'s <c>number + y</c>.</summary>
    [EditorBrowsable(EditorBrowsableState.Never)]
    public static Tensor op_Addition<T>(T x, Operand y)
        where T : struct, INumber<T> => OfNumber(x) + y;

    /// <summary>F#'s <c>x - number</c>.</summary>
    [EditorBrowsable(EditorBrowsableState.Never)]
    public static Tensor op_Subtraction<T>(Operand x, T y)
        where T : struct, INumber<T> => x - OfNumber(y);

    /// <summary>F#'s <c>number - y</c>.</summary>
    [EditorBrowsable(EditorBrowsableState.Never)]
    public static Tensor op_Subtraction<T>(T x, Operand y)
        where T : struct, INumber<T> => OfNumber(x) - y;

    /// <summary>F#'s <c>x * number</c>.</summary>
    [EditorBrowsable(EditorBrowsableState.Never)]
    public static Tensor op_Multiply<T>(Operand x, T y)
        where T : struct, INumber<T> => x * OfNumber(y);

    /// <summary>F#'s <c>number * y</c>.</summary>
    [EditorBrowsable(EditorBrowsableState.Never)]
    public static Tensor op_Multiply<T>(T x, Operand y)
        where T : struct, INumber<T> => OfNumber(x) * y;

    /// <summary>F#'s <c>x / number</c>.</summary>
    [EditorBrowsable(EditorBrowsableState.Never)]
    public static Tensor op_Division<T>(Operand x, T y)
        where T : struct, INumber<T> => x / OfNumber(y);

    /// <summary>F#'s <c>number / y</c>.</summary>
    [EditorBrowsable(EditorBrowsableState.Never)]
    public static Tensor op_Division<T>(T x, Operand y)
        where T : struct, INumber<T> => OfNumber(x) / y;

    /// <summary>F#'s <c>x % number</c>.</summary>
    [EditorBrowsable(EditorBrowsableState.Never)]
    public static Tensor op_Modulus<T>(Operand x, T y)
        where T : struct, INumber<T> => x % OfNumber(y);

    /// <summary>F#'s <c>number % y</c>.</summary>
    [EditorBrowsable(EditorBrowsableState.Never)]
    public static Tensor op_Modulus<T>(T x, Operand y)
        where T : struct, INumber<T> => OfNumber(x) % y;

    private static Operand OfNumber<T>(T number)
        where T : struct, INumber<T> => number switch
        {
            ulong large => (Operand)large,
            float or double or Half or decimal => (Operand)double.CreateChecked(number),
            _ => (Operand)long.CreateChecked(number),
        };
}
