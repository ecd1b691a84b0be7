using System.Numerics;
using System.Reflection;

namespace Capstan.Tests;

/// <summary>No size, number or comparison silently becomes another value.</summary>
public sealed class ValueTests : TestBase
{
    private static Tensor Image => Tensor.From<byte>([51, 255]);

    [Fact]
    public void AnUnknownBatchSizeIsAnErrorWhoseCureGivesTheMean()
    {
        var error = Assert.Throws<InvalidOperationException>(() => Traced([-1], x => x.Sum() / x.Shape[0]));
        Assert.Contains("x.Size(0, x.DataType)", error.Message);
        Near(3, Traced([-1], x => x.Sum() / x.Size(0, x.DataType)));
    }

    [Fact]
    public void NothingUnknownIsGivenAsANumber()
    {
        Func<Shape, object>[] numbers =
        [
            shape => shape[0], shape => shape[-2], shape => shape[^2], shape => shape.ElementCount,
            shape => shape.Dimensions.ToArray(), shape => shape.ToList(), shape => (Operand)shape,
            shape => Tensor.Zeros(shape), shape => RandomTensors.Normal(shape),
        ];
        foreach (var number in numbers)
        {
            Assert.Contains("[?,3]", Assert.Throws<InvalidOperationException>(() => number([-1, 3])).Message);
            Assert.Throws<InvalidOperationException>(() => number(Shape.Unknown));
        }

        Assert.Throws<InvalidOperationException>(() => Traced([-1], x => x / x.ElementCount));
        Assert.Throws<InvalidOperationException>(() => Traced(Shape.Unknown, x => x / x.Rank));
    }

    [Fact]
    public void APartlyKnownShapeCanBeAskedPrintedAndBuiltOn()
    {
        Shape shape = [-1, 3];
        Assert.Equal((true, false, false, true), (shape.HasRank, shape.IsFullyKnown, shape.IsKnown(0), shape.IsKnown(-1)));
        Assert.Equal((2, 3L), (shape.Rank, shape[1]));
        Assert.Equal("float32[?,7]", new TensorSpec(DataType.Float32, shape[..1].Concat([7])).ToString());
        Assert.Equal((false, false, "[*]"), (Shape.Unknown.HasRank, Shape.Unknown.IsKnown(0), $"{Shape.Unknown}"));
        Assert.Single(new HashSet<Shape> { shape, Shape.Create(-1, 3) });
    }

    [Fact]
    public void SizesAreTensorsWhateverIsKnown()
    {
        foreach (var shape in new[] { [2], [-1], Shape.Unknown })
        {
            Assert.Equal("int32[] 2", Traced(shape, x => x.Size(-1)).ToString());
            Assert.Equal("float64[] 2", Traced(shape, x => x.Size(DataType.Float64)).ToString());
        }

        using var variable = new Variable(Tensor.Zeros([3, 5]));
        Near([5, 15], Tensor.Stack([variable.Size(1), variable.Size()]));
        Assert.Throws<InvalidArgumentException>(() => variable.Size(2));
        Assert.Throws<InvalidArgumentException>(() => Image.Size(0, Image.DataType));
    }

    [Fact]
    public void AFloatLiteralNeverBecomesAnInteger()
    {
        using var counter = new Variable(0);
        using var function = new TracedFunction(x => x, signature: [new TensorSpec(DataType.Int32, [])]);
        Action[] uses =
        [
            () => _ = Image / 255f, () => _ = 2.0 * Image, () => _ = Image > 128f, () => _ = Image == 51.0,
            () => Tensor.Where(Image > 0, Image, 0f), () => Image.Clip(0, 100f), () => counter.Pow(2.0),
            () => Tensor.Stack([counter, 1f]), () => Tensor.Range(counter, 4.0), () => Ops.Split(0f, Image, 2),
            () => counter.Assign(2.0), () => counter.AssignAdd(1f), () => function.Call(2f),
            () => Tensor.Full([1], 2f, DataType.Int32), () => Tensor.Scalar(2.0, DataType.Int64),
            () => Tensor.Where(1f, Image, Image),
        ];
        Assert.All(uses, use => Assert.Contains("cast the tensor", Assert.Throws<InvalidArgumentException>(use).Message));
        Near([0.2, 1], Image.Cast(DataType.Float32) / 255f);
        Near([17, 85], Image / 3);
    }

    [Fact]
    public void AnUnsignedLongIsNotTakenForAFloat()
    {
        Assert.Equal("int32[] 5", Tensor.Scalar(5UL, DataType.Int32).ToString());
        Assert.Equal([ulong.MaxValue], Tensor.Full([1], ulong.MaxValue, DataType.UInt64).ToArray<ulong>());
    }

    [Fact]
    public void ANumberThatTheTypeCannotHoldIsAnError()
    {
        var half = Tensor.Ones([1], DataType.Float16);
        Assert.Throws<InvalidArgumentException>(() => half / 100_000);
        Assert.Throws<InvalidArgumentException>(() => Tensor.Scalar(1f) * 1e300);
        Assert.Throws<InvalidArgumentException>(() => Tensor.Scalar(1U) + -1);
        Assert.Throws<InvalidArgumentException>(() => Tensor.Where(2, half, half));
        Assert.Equal(double.NegativeInfinity, (half * double.NegativeInfinity).ToScalar<double>());
    }

    [Fact]
    public void EqualityOperatorsCompareElements()
    {
        var (a, b) = (Tensor.From([1, 2]), Tensor.From([1, 3]));
        using var variable = new Variable(b);
        Near([1, 0], Tensor.Where(a == b, a, 0));
        Assert.Equal([false, true], (a != variable).ToArray<bool>());
        Assert.Equal([false, true], (2 == a).ToArray<bool>());
    }

    [Fact]
    public void NullChecksAndCollectionsCompareReferences()
    {
        foreach (var g in new[] { Tensor.Scalar(1f), null })
        {
            Assert.Equal((g is null, g is null, g is not null, g is not null), (g == null, null == g, g != null, null != g));

            // With warnings as errors, this compiles only if the check tells the compiler that g is not null.
            Assert.Equal(g?.Rank ?? 7, g != null ? g.Rank : 7);
        }

        var (a, b) = (Tensor.Scalar(1f), Tensor.Scalar(1f));
        Assert.Equal(2, new HashSet<Tensor> { a, b, a }.Count);
    }

    [Fact]
    public void ABoolDoesNotCompileAsAMask() => Assert.True(
        typeof(Operand).GetMethod("op_Implicit", [typeof(bool)])?.GetCustomAttribute<ObsoleteAttribute>()?.IsError);

    [Fact]
    public void CopyingOutNeverChangesAValueBeyondRounding()
    {
        Action[] reads =
        [
            () => Tensor.Scalar(1L << 32).ToScalar<int>(), () => Tensor.Scalar(-1).ToScalar<uint>(),
            () => Tensor.Scalar(ulong.MaxValue).ToScalar<long>(), () => Tensor.Scalar(2.5f).ToScalar<int>(),
            () => Tensor.Scalar(float.NaN).ToScalar<long>(), () => Tensor.Scalar(1e300).ToScalar<float>(),
            () => Tensor.Scalar(2).ToScalar<bool>(), () => Tensor.Scalar(new Complex(1, 2)).ToScalar<double>(),
        ];
        Assert.All(reads, read => Assert.Contains("cast the tensor", Assert.Throws<InvalidArgumentException>(read).Message));
        Assert.Contains(
            "element 256 of int32[300] is 256, which uint8 cannot hold",
            Assert.Throws<InvalidArgumentException>(() => Tensor.Range(0, 300).ToArray<byte>()).Message);
        Assert.Throws<InvalidOperationException>(() => Tensor.FromByteStrings([[0xFF]]).ToStrings());

        Assert.Equal([0.1f, float.NaN], Tensor.From([0.1, double.NaN]).ToArray<float>());
        Assert.Equal([-3, 7], Tensor.From([-3f, 7f]).ToArray<int>());
        Assert.Equal(long.MinValue, Tensor.Scalar((double)long.MinValue).ToScalar<long>());
        Assert.Equal(2, Tensor.Scalar(2.5f).Cast(DataType.Int32).ToScalar<int>());
    }

    [Fact]
    public void AnEmptyListOfAxesMeansNoAxis()
    {
        var x = Tensor.From([2f, 4f], [1, 2]);
        Assert.Equal(x.ToString(), x.Sum([]).ToString());
        Assert.Equal(x.Shape, x.Squeeze([]).Shape);
        Assert.Throws<InvalidArgumentException>(() => x.Transpose([]));
        Assert.Equal("float32[1,1] [[6]]", x.Sum(keepDims: true).ToString());
    }

    private static Tensor Traced(Shape shape, Func<Tensor, Tensor> body)
    {
        using var function = new TracedFunction(x => [body(x[0])], signature: [new TensorSpec(DataType.Float32, shape)]);
        return function.Call(Tensor.From([2f, 4f]))[0];
    }
}
