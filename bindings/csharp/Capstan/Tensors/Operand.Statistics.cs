namespace Capstan;

public abstract partial class Operand
{
    /// <summary>The variance of all elements.</summary>
    /// <param name="keepDims">Whether every axis stays, with size 1.</param>
    /// <param name="ddof">The squares are divided by their number less this: 0 as in NumPy, 1 for a sample.</param>
    public Tensor Variance(bool keepDims = false, int ddof = 0) =>
        ReduceAll((_, axes, keep) => Spread(axes, keep, ddof, root: false), keepDims);

    /// <summary>The variance along one axis. See <see cref="Variance(bool, int)"/>.</summary>
    public Tensor Variance(int axis, bool keepDims = false, int ddof = 0) => Spread(axis, keepDims, ddof, root: false);

    /// <summary>The variance along several axes. See <see cref="Variance(bool, int)"/>.</summary>
    public Tensor Variance(ReadOnlySpan<int> axes, bool keepDims = false, int ddof = 0) =>
        Spread(Literal.OfIntegers(axes), keepDims, ddof, root: false);

    /// <summary>The standard deviation of all elements.</summary>
    /// <param name="keepDims">Whether every axis stays, with size 1.</param>
    /// <param name="ddof">The squares are divided by their number less this: 0 as in NumPy, 1 for a sample.</param>
    public Tensor Std(bool keepDims = false, int ddof = 0) =>
        ReduceAll((_, axes, keep) => Spread(axes, keep, ddof, root: true), keepDims);

    /// <summary>The standard deviation along one axis. See <see cref="Std(bool, int)"/>.</summary>
    public Tensor Std(int axis, bool keepDims = false, int ddof = 0) => Spread(axis, keepDims, ddof, root: true);

    /// <summary>The standard deviation along several axes. See <see cref="Std(bool, int)"/>.</summary>
    public Tensor Std(ReadOnlySpan<int> axes, bool keepDims = false, int ddof = 0) =>
        Spread(Literal.OfIntegers(axes), keepDims, ddof, root: true);

    /// <summary>Whether any element is true. Every axis stays with size 1 if <paramref name="keepDims"/>.</summary>
    public Tensor Any(bool keepDims = false) => ReduceAll(Ops.Any, keepDims);

    /// <summary>Whether any element is true, along one axis.</summary>
    public Tensor Any(int axis, bool keepDims = false) => Ops.Any(this, axis, keepDims);

    /// <summary>Whether any element is true, along several axes.</summary>
    public Tensor Any(ReadOnlySpan<int> axes, bool keepDims = false) =>
        Ops.Any(this, Literal.OfIntegers(axes), keepDims);

    /// <summary>Whether all elements are true. Every axis stays with size 1 if <paramref name="keepDims"/>.</summary>
    public Tensor All(bool keepDims = false) => ReduceAll(Ops.All, keepDims);

    /// <summary>Whether all elements are true, along one axis.</summary>
    public Tensor All(int axis, bool keepDims = false) => Ops.All(this, axis, keepDims);

    /// <summary>Whether all elements are true, along several axes.</summary>
    public Tensor All(ReadOnlySpan<int> axes, bool keepDims = false) =>
        Ops.All(this, Literal.OfIntegers(axes), keepDims);

    /// <summary>The elements in order along an axis. NaN is the largest.</summary>
    public Tensor Sort(int axis = -1, bool descending = false) => Sort(axis, descending, positions: false);

    /// <summary>The int64 positions that would sort an axis. Equal elements keep their order.</summary>
    public Tensor ArgSort(int axis = -1, bool descending = false) => Sort(axis, descending, positions: true);

    /// <summary>The largest along an axis, in descending order, and their int64 positions.</summary>
    public (Tensor Values, Tensor Indices) TopK(int k, int axis = -1)
    {
        using var call = new NativeCall();
        using var value = call.Lease(this);
        using var status = new Status();
        var both = call.OwnList(status.Check(Capstan_TopK(call.Frame, value, k, axis, status)));
        return (both[0], both[1]);
    }

    private Tensor Sort(int axis, bool descending, bool positions)
    {
        using var call = new NativeCall();
        using var value = call.Lease(this);
        return call.Own(Capstan_Sort(call.Frame, value, axis, descending, positions));
    }

    private Tensor Spread(Operand axes, bool keepDims, int ddof, bool root)
    {
        using var call = new NativeCall();
        using var value = call.Lease(this);
        using var along = call.Lease(axes);
        return call.Own(Capstan_Variance(call.Frame, value, along, keepDims, ddof, root));
    }
}
