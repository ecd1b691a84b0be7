namespace Capstan;

public abstract partial class Operand
{
    /// <summary>Adds.</summary>
    public static Tensor operator +(Operand x, Operand y) => Ops.AddV2(x, y);

    /// <summary>Subtracts.</summary>
    public static Tensor operator -(Operand x, Operand y) => Ops.Sub(x, y);

    /// <summary>Multiplies element by element.</summary>
    public static Tensor operator *(Operand x, Operand y) => Ops.Mul(x, y);

    /// <summary>Divides. As in C#, a quotient of integers is rounded towards zero.</summary>
    public static Tensor operator /(Operand x, Operand y) => Ops.Div(x, y);

    /// <summary>The remainder, which as in C# has the sign of <paramref name="x"/>.</summary>
    /// <seealso cref="FloorMod"/>
    public static Tensor operator %(Operand x, Operand y) => Ops.TruncateMod(x, y);

    /// <summary>Compares element by element.</summary>
    public static Tensor operator <(Operand x, Operand y) => Ops.Less(x, y);

    /// <summary>Compares element by element.</summary>
    public static Tensor operator <=(Operand x, Operand y) => Ops.LessEqual(x, y);

    /// <summary>Compares element by element.</summary>
    public static Tensor operator >(Operand x, Operand y) => Ops.Greater(x, y);

    /// <summary>Compares element by element.</summary>
    public static Tensor operator >=(Operand x, Operand y) => Ops.GreaterEqual(x, y);

    /// <summary>True where both are true.</summary>
    public static Tensor operator &(Operand x, Operand y) => Ops.LogicalAnd(x, y);

    /// <summary>True where either is true.</summary>
    public static Tensor operator |(Operand x, Operand y) => Ops.LogicalOr(x, y);

    /// <summary>Negates.</summary>
    public static Tensor operator -(Operand x) => Ops.Neg(x);

    /// <summary>True where false.</summary>
    public static Tensor operator !(Operand x) => Ops.LogicalNot(x);

    /// <summary>True where the elements are equal, as with <c>==</c>.</summary>
    public Tensor Equal(Operand other) => Ops.Equal(this, other);

    /// <summary>True where the elements differ, as with <c>!=</c>.</summary>
    public Tensor NotEqual(Operand other) => Ops.NotEqual(this, other);

    /// <summary>Compares element by element, as <c>&lt;</c> does.</summary>
    public Tensor Less(Operand other) => Ops.Less(this, other);

    /// <summary>Compares element by element, as <c>&lt;=</c> does.</summary>
    public Tensor LessEqual(Operand other) => Ops.LessEqual(this, other);

    /// <summary>Compares element by element, as <c>&gt;</c> does.</summary>
    public Tensor Greater(Operand other) => Ops.Greater(this, other);

    /// <summary>Compares element by element, as <c>&gt;=</c> does.</summary>
    public Tensor GreaterEqual(Operand other) => Ops.GreaterEqual(this, other);

    /// <summary>The remainder that has the sign of the divisor, as NumPy's <c>%</c> does.</summary>
    public Tensor FloorMod(Operand divisor) => Ops.FloorMod(this, divisor);

    /// <summary>The absolute value of each element.</summary>
    public Tensor Abs() => Ops.Abs(this);

    /// <summary>The square of each element.</summary>
    public Tensor Square() => Ops.Square(this);

    /// <summary>The square root of each element.</summary>
    public Tensor Sqrt() => Ops.Sqrt(this);

    /// <summary>e to the power of each element.</summary>
    public Tensor Exp() => Ops.Exp(this);

    /// <summary>The natural logarithm of each element.</summary>
    public Tensor Log() => Ops.Log(this);

    /// <summary>The sine of each element.</summary>
    public Tensor Sin() => Ops.Sin(this);

    /// <summary>The cosine of each element.</summary>
    public Tensor Cos() => Ops.Cos(this);

    /// <summary>The hyperbolic tangent of each element.</summary>
    public Tensor Tanh() => Ops.Tanh(this);

    /// <summary>The logistic function of each element.</summary>
    public Tensor Sigmoid() => Ops.Sigmoid(this);

    /// <summary>Each element, or zero if it is negative.</summary>
    public Tensor Relu() => Ops.Relu(this);

    /// <summary>Probabilities from logits, along the last axis.</summary>
    public Tensor Softmax() => Ops.Softmax(this);

    /// <summary>Probabilities from logits, along an axis.</summary>
    public Tensor Softmax(int axis) => Softmax(axis, logarithm: false);

    /// <summary>Logarithms of probabilities from logits, along the last axis.</summary>
    public Tensor LogSoftmax() => Ops.LogSoftmax(this);

    /// <summary>Logarithms of probabilities from logits, along an axis.</summary>
    public Tensor LogSoftmax(int axis) => Softmax(axis, logarithm: true);

    /// <summary>The same values, through which no gradient passes.</summary>
    public Tensor StopGradient() => Ops.StopGradient(this);

    /// <summary>Each element to a power.</summary>
    public Tensor Pow(Operand exponent) => Ops.Pow(this, exponent);

    /// <summary>The larger of this and another, element by element.</summary>
    public Tensor Maximum(Operand other) => Ops.Maximum(this, other);

    /// <summary>The smaller of this and another, element by element.</summary>
    public Tensor Minimum(Operand other) => Ops.Minimum(this, other);

    /// <summary>Each element, limited to a range.</summary>
    public Tensor Clip(Operand min, Operand max) => Ops.ClipByValue(this, min, max);

    /// <summary>The elements, converted to another data type.</summary>
    public Tensor Cast(DataType dataType) => Ops.Cast(this, dataType);

    /// <summary>Applies one of the layers' activation functions.</summary>
    public Tensor Activate(Activation activation)
    {
        using var call = new NativeCall();
        using var value = call.Lease(this);
        return call.Own(Capstan_Activate(call.Frame, activation.ToString(), value));
    }

    /// <summary>The matrix product over the last two axes. Any axes before them broadcast.</summary>
    public Tensor MatMul(Operand other, bool transposeThis = false, bool transposeOther = false)
    {
        using var call = new NativeCall();
        using var left = call.Lease(this);
        using var right = call.Lease(other);
        return call.Own(Capstan_MatMul(call.Frame, left, right, transposeThis, transposeOther));
    }

    private Tensor Softmax(int axis, bool logarithm)
    {
        using var call = new NativeCall();
        using var value = call.Lease(this);
        return call.Own(Capstan_Softmax(call.Frame, value, axis, logarithm));
    }
}
