using System.Numerics;

namespace Capstan.Tests;

public sealed class TensorTests : TestBase
{
    private static Tensor Grid => Tensor.Range(0, 12).Reshape(3, 4);

    [Fact]
    public void EveryElementTypeComesBackUnchanged()
    {
        static void Check<T>(DataType dataType, params T[] values)
            where T : unmanaged
        {
            var tensor = Tensor.From<T>(values);
            Assert.Equal(dataType, tensor.DataType);
            Assert.Equal(values, tensor.ToArray<T>());
        }

        Check(DataType.Float16, Half.MaxValue, Half.Epsilon);
        Check(DataType.Float32, float.MinValue, float.NaN);
        Check(DataType.Float64, Math.PI, double.Epsilon);
        Check(DataType.Int8, sbyte.MinValue);
        Check(DataType.Int16, short.MinValue);
        Check(DataType.Int32, int.MinValue);
        Check(DataType.Int64, long.MinValue + 1);
        Check(DataType.UInt8, byte.MaxValue);
        Check(DataType.UInt16, ushort.MaxValue);
        Check(DataType.UInt32, uint.MaxValue);
        Check(DataType.UInt64, ulong.MaxValue);
        Check(DataType.Bool, true, false);
        Check(DataType.Complex128, new Complex(1, -2));
        Check<float>(DataType.Float32);
        Assert.Throws<NotSupportedException>(() => Tensor.Scalar(1m));
    }

    [Fact]
    public void MultiDimensionalArraysKeepTheirShape()
    {
        var cube = new int[,,] { { { 1, 2, 3 } }, { { 4, 5, 6 } } };
        var tensor = Tensor.From(cube);
        Assert.Equal(Shape.Create(2, 1, 3), tensor.Shape);
        Assert.Equal(cube, tensor.ToArray3D<int>());
        Assert.Equal(tensor.ExpandDims(0).Shape, Tensor.From(tensor.ExpandDims(0).ToArray4D<double>()).Shape);
        Assert.Throws<InvalidOperationException>(tensor.ToArray2D<int>);
    }

    [Fact]
    public void ASpanMustHaveExactlyTheRightLength()
    {
        var room = new float[4];
        Tensor.From([1, 2]).CopyTo(room.AsSpan(1, 2));
        Assert.Equal([0, 1, 2, 0], room);
        Assert.Contains("[3,4]", Assert.Throws<InvalidArgumentException>(() => Grid.CopyTo(room.AsSpan())).Message);
        Assert.Throws<InvalidArgumentException>(() => Grid.ToScalar<int>());
        Assert.Throws<InvalidArgumentException>(() => Tensor.From([1f, 2f, 3f], [2, 2]));
        Assert.Throws<InvalidOperationException>(() => Tensor.Zeros([-1, 2]));
    }

    [Fact]
    public void IndicesAndRangesSelectAsInCSharp()
    {
        Near(7, Grid[1, ^1]);
        Near([5, 6, 9, 10], Grid[1.., 1..^1]);
        Near([8, 4, 0], Grid[Subscript.Slice(step: -1), 0]);
        Near([3, 7, 11], Grid[Subscript.Ellipsis, -1]);
        Assert.Equal(Shape.Create(3, 1, 4), Grid[.., Subscript.NewAxis].Shape);
        Assert.Equal(Shape.Create(0, 4), Grid[^0..].Shape);
        Assert.Throws<ArgumentOutOfRangeException>(() => Grid[^0]);
        Assert.Throws<InvalidArgumentException>(() => Grid[3]);
    }

    [Theory]
    [InlineData(DataType.Float16)]
    [InlineData(DataType.BFloat16)]
    [InlineData(DataType.Float32)]
    [InlineData(DataType.Float64)]
    [InlineData(DataType.Int64)]
    public void NumbersTakeTheDataTypeOfTheTensorBesideThem(DataType dataType)
    {
        var x = Tensor.From([2, 4]).Cast(dataType);
        var y = Tensor.Where(x > 3, 20 - (x * 2L), 1).Clip(0, 100L);
        Assert.Equal(dataType, y.DataType);
        Near([1, 12], y);
        Near([2, 7], Tensor.Stack([x[0], 7]));
    }

    [Fact]
    public void NothingIsConvertedAtALoss()
    {
        Assert.Equal(long.MaxValue, (Tensor.Scalar(1L) + (long.MaxValue - 1)).ToScalar<long>());
        Assert.Equal(long.MaxValue, Tensor.Where(Tensor.Scalar(false), Tensor.Scalar(1L), long.MaxValue).ToScalar<long>());
        Assert.Throws<InvalidArgumentException>(() => Grid * 0.5);
        Assert.Throws<InvalidArgumentException>(() => Tensor.Scalar(1f) + Tensor.Scalar(1.0));
    }

    [Fact]
    public void OperatorsMeanWhatTheyDoInCSharp()
    {
        var x = Tensor.From([-7, 0, 7]);
        Near([3, 0, -3], -x / 2);
        Assert.Equal([true, false, true], ((x < 0) | !(x <= 0)).ToArray<bool>());
        Assert.Equal([false, true, false], ((x >= 0) & x.NotEqual(7)).ToArray<bool>());
    }

    [Theory]
    [InlineData(false)]
    [InlineData(true)]
    public void ReductionsAndTransposesWorkWhetherOrNotTheRankIsKnown(bool known)
    {
        using var function = new TracedFunction(
            x =>
            [
                x[0].Sum(), x[0].Max(axis: 0), x[0].Min([0, 1], keepDims: true),
                x[0].Transpose()[0], x[0].MatMul(x[0], transposeOther: true)[0],
            ],
            signature: [new TensorSpec(DataType.Int32, known ? [3, 4] : Shape.Unknown)]);
        Assert.Equal(
            [
                "int32[] 66", "int32[4] [8, 9, 10, 11]", "int32[1,1] [[0]]",
                "int32[3] [0, 4, 8]", "int32[3] [14, 38, 62]",
            ],
            function.Call(Grid).Select(result => result.ToString()));
    }

    [Fact]
    public void ABatchedProductTransposesComplexNumbersWithoutConjugating()
    {
        var i = Tensor.From([Complex.ImaginaryOne], [1, 1, 1]);
        Assert.Equal(new Complex(-1, 0), i.MatMul(i, transposeThis: true).ToScalar<Complex>());
    }

    [Fact]
    public void TensorsAndShapesPrintReadably()
    {
        using var variable = new Variable(Tensor.From([12f, 30f]), "w");
        Assert.Equal("w: float32[2] [12, 30]", variable.ToString());
        Assert.Equal("float32[0] []", Tensor.Zeros([0]).ToString());
        Assert.Equal("[?,3]", Shape.Create(-1, 3).ToString());
        Assert.NotEqual(Shape.Scalar, Shape.Unknown);
    }

    [Fact]
    public void OpsTakeEveryKindOfAttributeAndGiveEveryOutput()
    {
        var (values, indices) = Ops.TopKV2(Tensor.From([1f, 9f, 5f]), 2, indexType: DataType.Int64);
        Near([9, 5], values);
        Assert.Equal(DataType.Int64, indices.DataType);
        Near([5, 7], Ops.MaxPool(Grid.Cast(DataType.Float32).Reshape(1, 3, 4, 1), [1, 2, 2, 1], [1, 2, 2, 1], "VALID"));
        Near([-0.5], Ops.LeakyRelu(Tensor.From([-1f]), alpha: 0.5f));
        Near([6, 22, 38], Ops.Einsum([Grid.Cast(DataType.Float32)], "ij->i"));
        Assert.Equal(Enumerable.Range(0, 12), Ops.Unpack(Grid.Reshape(-1), 12).Select(item => item.ToScalar<int>()));
        Assert.Equal(Grid.Shape, Ops.EnsureShape(Grid, [-1, 4]).Shape);
        Assert.Throws<InvalidArgumentException>(() => Ops.EnsureShape(Grid, [4, -1]));
    }

    [Fact]
    public void OpsTakeListsOfTypesShapesAndStrings()
    {
        var optional = Ops.OptionalFromValue([Grid, 0.5f]);
        DataType[] types = [DataType.Int32, DataType.Float32];
        Near(0.5, Ops.OptionalGetValue(optional, types, [Shape.Unknown, []])[1]);
        Near(66, Ops.OptionalGetValue(optional, types, [[-1, 4], []])[0].Sum());
        Assert.Throws<InvalidArgumentException>(() => Ops.OptionalGetValue(optional, types, [[4, -1], []]));

        var handle = Ops.VarHandleOp(DataType.Float32, [], allowedDevices: ["", "/device:CPU:0"]);
        Ops.AssignVariableOp(handle, 2f);
        Near(2, Ops.ReadVariableOp(handle, DataType.Float32));
    }

    [Fact]
    public void AnOpIsRightWithMoreAttributeValuesThanItsCacheHolds()
    {
        var minusOne = Tensor.Scalar(-1f);
        Parallel.For(0, 4000, i => Near(-(i % 1000), Ops.LeakyRelu(minusOne, alpha: i % 1000)));
    }

    [Fact]
    public void AFailureIsATypedExceptionThatNamesTheOpAndTheShapes()
    {
        var error = Assert.Throws<InvalidArgumentException>(
            () => Tensor.Zeros([128, 784]).MatMul(Tensor.Zeros([256, 10])));
        Assert.Equal(StatusCode.InvalidArgument, error.Code);
        Assert.Matches(@"MatMul.*\[128,784\].*\[256,10\]", error.Message);
        Assert.Throws<InvalidArgumentException>(() => Ops.BiasAdd(Grid, Grid[0], dataFormat: "sideways"));
        Assert.Throws<NotFoundException>(() => Checkpoint.ReadKeys(TempPath("absent")));
        Assert.Throws<ArgumentException>(() => Checkpoint.ReadKeys("cut\0short"));
        Assert.Equal("y", Assert.Throws<ArgumentNullException>(() => Ops.AddV2(Grid, null!)).ParamName);
        Assert.Throws<ArgumentException>(() => Tensor.Stack([Grid, null!]));
    }

    [Fact]
    public void AVariableKeepsItsDataTypeAndShape()
    {
        using var variable = new Variable(Tensor.From([1.0, 2.0]));
        variable.AssignAdd(Tensor.From([3.0, 3.0]));
        variable.AssignSub(Tensor.From([1.0, 0.0]));
        Assert.Throws<InvalidArgumentException>(() => variable.Assign(Tensor.From([1.0])));
        Assert.Throws<InvalidArgumentException>(() => variable.Assign(Tensor.From([1f, 2f])));
        Near([3, 5], variable);
    }

    [Fact]
    public void ASeedRepeatsTheRandomStream()
    {
        static float[] Draw(long seed)
        {
            RandomTensors.SetSeed(seed);
            var weights = RandomTensors.InitialValue(Initializer.HeNormal, [4]);
            return Tensor.Concat([RandomTensors.Uniform([4]), RandomTensors.Normal([4]), weights]).ToArray<float>();
        }

        Assert.Equal(Draw(1), Draw(1));
        Assert.NotEqual(Draw(1), Draw(2));
        Assert.InRange(RandomTensors.TruncatedNormal([1000], 10, 1).Min().ToScalar<float>(), 8, 9);
        Assert.Equal([5, 6, 7], RandomTensors.Integers([100], 5, 8).ToArray<int>().Distinct().Order());
    }

    [Fact]
    public void IntegersOfEveryWidthStayExact()
    {
        const long Large = 9007199254740993;
        Assert.Equal(Large, (Tensor.Scalar(0L) + (ulong)Large).ToScalar<long>());
        Assert.Equal(ulong.MaxValue, (Tensor.Scalar(0UL) + ulong.MaxValue).ToScalar<ulong>());
        Assert.Equal(Large, Tensor.Scalar(Large, DataType.UInt64).ToScalar<long>());
        Assert.Equal(long.MaxValue, Tensor.Full([1], long.MaxValue, DataType.Int64).ToScalar<long>());
        Near(7, Tensor.Scalar(1f) + (byte)1 + (ushort)2 + 3U);
    }

    [Fact]
    public void AListOfIntegersTakesAnyDataTypeThatHoldsIt()
    {
        int[] small = [1, 2], large = [1, 300];
        Near([2, 3], Tensor.Ones([2], DataType.Float16) + small);
        Assert.Contains(
            "uint8 cannot hold the number 300",
            Assert.Throws<InvalidArgumentException>(() => Tensor.Ones([2], DataType.UInt8) + large).Message);
    }

    [Fact]
    public void OnePartIsJoinedToItselfAlongAnAxisThatItHas()
    {
        Near([1, 1], Tensor.Concat([Tensor.Ones([2])]));
        Assert.Throws<InvalidArgumentException>(() => Tensor.Concat([Tensor.Ones([2])], axis: 5));
    }
}
