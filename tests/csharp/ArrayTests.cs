namespace Capstan.Tests;

public sealed class ArrayTests : TestBase
{
    private static Tensor Matrix => Tensor.From([3f, 1, 2, 0, 5, 4], [2, 3]);

    [Fact]
    public void MasksAndTensorsPickAndAssign()
    {
        var x = Matrix;
        int[] columns = [-1, 0];
        Near([3, 5, 4], x[x > 2]);
        Near([2, 3, 4, 0], x[.., columns]);
        Near([3, 5], x[Tensor.Range(0, 2), x.ArgMax()]);

        using var w = new Variable(x);
        w[0, 1..] = Tensor.From([7f, 8f]);
        w[1] += 1;
        w.AssignAt(0, w < 4);
        Near([0, 7, 8, 0, 6, 5], w);
        Near([3, 1, 2, 0, 5, 4], x);
    }

    [Fact]
    public void TheUsualMethodsOfArrays()
    {
        var (x, signed) = (Matrix, Tensor.From([-7, 7]));
        Near([-1, 1], signed % 3);
        Near([2, 1], signed.FloorMod(3));
        Near([1, 0], x.Greater(0).All(axis: 1));
        Near(1, x.LessEqual(0).Any());
        Near([1.5, 2, 1], x.Std(0));
        Near(3.5, x.Variance(ddof: 1));
        Near([1, 2, 3, 0, 4, 5], x.Sort());
        Near([0, 1, 1, 1, 0, 0], x.ArgSort(0, descending: true));
        Near([0, 2, 1, 2], x.TopK(2).Indices);
        Near([1, 1, 1], x.Softmax(0).Sum(0));
        Near([1, 1, 1], x.LogSoftmax(0).Exp().Sum(0));
        Near([1, 0, 0, 1], Tensor.Eye(2));
        Near([0, 0.5, 1], Tensor.LinSpace(0, 1, 3));
    }

    [Fact]
    public void JaggedArraysGoInAndOut()
    {
        int[][][] cube = [[[1, 2], [3, 4]], [[5, 6], [7, 8]], [[9, 10], [11, 12]]];
        Assert.Equal(cube, Tensor.From(cube).ToJagged3D<int>());
        Assert.Equal([cube], Tensor.From<int>([cube]).ToJagged4D<int>());
        Assert.Equal("int32[2,2]\n[[1, 2],\n [3, 4]]", Tensor.From(cube[0]).ToString());
        Assert.Equal([[], []], Tensor.Zeros([2, 0]).ToJagged2D<float>());
        Assert.Equal([0], Tensor.From<float>([]).Shape);

        cube[2][1] = [0];
        Assert.Contains("row 1 has length 1, but row 0 has length 2", Refusal(() => Tensor.From(cube[2])));
        Assert.Contains("row [2][1] has length 1", Refusal(() => Tensor.From(cube)));
        cube[0] = null!;
        Assert.Contains("row 0 is null", Refusal(() => Tensor.From(cube)));

        static string Refusal(Func<Tensor> make) => Assert.Throws<ArgumentException>(make).Message;
    }

    [Fact]
    public void TensorsOfSystemNumericsGoInAndOut()
    {
        var theirs = Matrix.ToNumerics<double>();
        Assert.Equal(4, theirs[1, 2]);
        Assert.Equal(DataType.Float64, theirs.ToCapstan().DataType);
        Near([3, 1, 2, 0, 5, 4], theirs.ToCapstan());
        Near([0, 5, 4], theirs[1.., ..].ToCapstan());
        Near([1, 2, 5, 4], theirs.AsTensorSpan()[.., 1..].ToCapstan());

        var turned = System.Numerics.Tensors.Tensor.Transpose(theirs).ToCapstan();
        Assert.Equal([3, 2], turned.Shape);
        Near([3, 0, 1, 5, 2, 4], turned);
        Assert.Equal([2, 0], Tensor.Zeros([2, 0]).ToNumerics<float>().ToCapstan().Shape);
        Near([7], Tensor.Scalar(7).ToNumerics<int>().ToCapstan());
    }
}
