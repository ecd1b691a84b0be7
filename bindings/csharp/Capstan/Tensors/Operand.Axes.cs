namespace Capstan;

// A negative axis counts from the end, and an empty list of axes means no axis.
public abstract partial class Operand
{
    /// <summary>The number of elements as a scalar tensor, which also serves where a trace does not know it.</summary>
    /// <param name="dataType">Int32, int64 or a floating-point type.</param>
    public Tensor Size(DataType dataType = DataType.Int32)
    {
        using var call = new NativeCall();
        using var self = call.Lease(Unread);
        return call.Own(Capstan_Size(call.Frame, self, (TF_DataType)dataType));
    }

    /// <summary>One dimension as a scalar tensor, which also serves where a trace does not know it.</summary>
    /// <param name="axis">Which dimension.</param>
    /// <param name="dataType">Int32, int64 or a floating-point type.</param>
    /// <example><c>x.Sum() / x.Size(0, x.DataType)</c></example>
    public Tensor Size(int axis, DataType dataType = DataType.Int32)
    {
        using var call = new NativeCall();
        using var self = call.Lease(Unread);
        return call.Own(Capstan_AxisSize(call.Frame, self, axis, (TF_DataType)dataType));
    }

    /// <summary>The sum of all elements.</summary>
    public Tensor Sum() => Sum(keepDims: false);

    /// <summary>The sum of all elements. Every axis stays with size 1 if <paramref name="keepDims"/>.</summary>
    public Tensor Sum(bool keepDims) => ReduceAll(Ops.Sum, keepDims);

    /// <summary>The sum along one axis, which stays with size 1 if <paramref name="keepDims"/>.</summary>
    public Tensor Sum(int axis, bool keepDims = false) => Ops.Sum(this, axis, keepDims);

    /// <summary>The sum along several axes, which stay with size 1 if <paramref name="keepDims"/>.</summary>
    public Tensor Sum(ReadOnlySpan<int> axes, bool keepDims = false) =>
        Ops.Sum(this, Literal.OfIntegers(axes), keepDims);

    /// <summary>The mean of all elements.</summary>
    public Tensor Mean() => Mean(keepDims: false);

    /// <summary>The mean of all elements. Every axis stays with size 1 if <paramref name="keepDims"/>.</summary>
    public Tensor Mean(bool keepDims) => ReduceAll(Ops.Mean, keepDims);

    /// <summary>The mean along one axis, which stays with size 1 if <paramref name="keepDims"/>.</summary>
    public Tensor Mean(int axis, bool keepDims = false) => Ops.Mean(this, axis, keepDims);

    /// <summary>The mean along several axes, which stay with size 1 if <paramref name="keepDims"/>.</summary>
    public Tensor Mean(ReadOnlySpan<int> axes, bool keepDims = false) =>
        Ops.Mean(this, Literal.OfIntegers(axes), keepDims);

    /// <summary>The product of all elements.</summary>
    public Tensor Prod() => Prod(keepDims: false);

    /// <summary>The product of all elements. Every axis stays with size 1 if <paramref name="keepDims"/>.</summary>
    public Tensor Prod(bool keepDims) => ReduceAll(Ops.Prod, keepDims);

    /// <summary>The product along one axis, which stays with size 1 if <paramref name="keepDims"/>.</summary>
    public Tensor Prod(int axis, bool keepDims = false) => Ops.Prod(this, axis, keepDims);

    /// <summary>The product along several axes, which stay with size 1 if <paramref name="keepDims"/>.</summary>
    public Tensor Prod(ReadOnlySpan<int> axes, bool keepDims = false) =>
        Ops.Prod(this, Literal.OfIntegers(axes), keepDims);

    /// <summary>The largest of all elements.</summary>
    public Tensor Max() => Max(keepDims: false);

    /// <summary>The largest of all elements. Every axis stays with size 1 if <paramref name="keepDims"/>.</summary>
    public Tensor Max(bool keepDims) => ReduceAll(Ops.Max, keepDims);

    /// <summary>The largest along one axis, which stays with size 1 if <paramref name="keepDims"/>.</summary>
    public Tensor Max(int axis, bool keepDims = false) => Ops.Max(this, axis, keepDims);

    /// <summary>The largest along several axes, which stay with size 1 if <paramref name="keepDims"/>.</summary>
    public Tensor Max(ReadOnlySpan<int> axes, bool keepDims = false) =>
        Ops.Max(this, Literal.OfIntegers(axes), keepDims);

    /// <summary>The smallest of all elements.</summary>
    public Tensor Min() => Min(keepDims: false);

    /// <summary>The smallest of all elements. Every axis stays with size 1 if <paramref name="keepDims"/>.</summary>
    public Tensor Min(bool keepDims) => ReduceAll(Ops.Min, keepDims);

    /// <summary>The smallest along one axis, which stays with size 1 if <paramref name="keepDims"/>.</summary>
    public Tensor Min(int axis, bool keepDims = false) => Ops.Min(this, axis, keepDims);

    /// <summary>The smallest along several axes, which stay with size 1 if <paramref name="keepDims"/>.</summary>
    public Tensor Min(ReadOnlySpan<int> axes, bool keepDims = false) =>
        Ops.Min(this, Literal.OfIntegers(axes), keepDims);

    /// <summary>The position of the largest element along an axis, as int64.</summary>
    public Tensor ArgMax(int axis = -1) => Ops.ArgMax(this, axis);

    /// <summary>The position of the smallest element along an axis, as int64.</summary>
    public Tensor ArgMin(int axis = -1) => Ops.ArgMin(this, axis);

    /// <inheritdoc cref="Reshape(ReadOnlySpan{long})"/>
    public Tensor Reshape(params long[] dimensions) => Reshape(new ReadOnlySpan<long>(dimensions));

    /// <summary>The same elements in another shape. One dimension may be -1, for whatever is left.</summary>
    public Tensor Reshape(params ReadOnlySpan<long> dimensions) =>
        Ops.Reshape(this, new Literal(dimensions.ToArray(), DataType.Int64));

    /// <summary>The same elements in the shape that a <see cref="Capstan.Shape"/> or an integer vector gives.</summary>
    public Tensor Reshape(Operand shape) => Ops.Reshape(this, shape);

    /// <summary>The same elements, with a new axis of size 1.</summary>
    public Tensor ExpandDims(int axis) => Ops.ExpandDims(this, axis);

    /// <summary>The same elements without any axis of size 1.</summary>
    public Tensor Squeeze() => Ops.Squeeze(this);

    /// <inheritdoc cref="Squeeze(ReadOnlySpan{long})"/>
    public Tensor Squeeze(params long[] axes) => Squeeze(new ReadOnlySpan<long>(axes));

    /// <summary>The same elements without these axes, which must have size 1.</summary>
    public Tensor Squeeze(params ReadOnlySpan<long> axes) => axes.IsEmpty ? Ops.Identity(this) : Ops.Squeeze(this, axes);

    /// <summary>Equal parts along an axis.</summary>
    public Tensor[] Split(int count, int axis = 0) => Ops.Split(axis, this, count);

    /// <summary>
    /// The slices at <paramref name="indices"/> along an axis. Along the first, the gradient is sparse.
    /// </summary>
    public virtual Tensor Gather(Operand indices, int axis = 0) => Ops.GatherV2(this, indices, axis);

    /// <summary>The axes in reverse.</summary>
    public Tensor Transpose()
    {
        using var axes = AllAxes(reversed: true);
        return Ops.Transpose(this, axes);
    }

    /// <inheritdoc cref="Transpose(ReadOnlySpan{int})"/>
    public Tensor Transpose(params int[] axes) => Transpose(new ReadOnlySpan<int>(axes));

    /// <summary>The axes in the given order.</summary>
    public Tensor Transpose(params ReadOnlySpan<int> axes) => Ops.Transpose(this, Literal.OfIntegers(axes));

    private Tensor ReduceAll(Func<Operand, Operand, bool, Tensor> reduce, bool keepDims)
    {
        using var axes = AllAxes(reversed: false);
        return reduce(this, axes, keepDims);
    }

    private Tensor AllAxes(bool reversed)
    {
        using var call = new NativeCall();
        using var self = call.Lease(Unread);
        return Tensor.Unmanaged(Status.Unwrap(Capstan_AllAxes(call.Frame, self, reversed)));
    }
}
