namespace Capstan.Parity;

internal static class TensorPrograms
{
    private static Tensor X => Tensor.From([1.5f, -2f, 3f, 4f, 0.25f, 6f], [2, 3]);

    private static Tensor N => Tensor.From([-7, 0, 7]);

    public static void Creation()
    {
        Show(Tensor.Zeros([2]), Tensor.Ones([1], DataType.Bool), Tensor.Full([2], 0.1, DataType.Float16));
        Show(Tensor.Range(0, 3), Tensor.Range(0.0, 1.0, 0.25), Tensor.Scalar(long.MaxValue, DataType.UInt64));
        Show(Tensor.FromStrings(["é", "😀"]), Tensor.FromByteStrings([[0xFF]]));
        Show(Tensor.Concat([X, X]), Tensor.Concat([X]), Tensor.Stack([N, N]), Tensor.Where(X > 1, X, -X));
        Refuse(
            () => Tensor.From([1f], [2]), () => Tensor.Full([1], 2.0, DataType.Int32),
            () => Tensor.Full([1], 2, DataType.Bool), () => Tensor.Scalar(300, DataType.UInt8),
            () => Tensor.Concat([X], 2), () => Tensor.Stack([X, N]), () => Tensor.Scalar("\ud800"));
    }

    public static void Arithmetic()
    {
        Show(X + X, X - 1, 1 - X, X * 0.1, X / 3, 3 / X, X / X, N / 2, X.Pow(2), X.Maximum(2), X.Minimum(2));
        Show(X == 3, X != 3, X < 3, X <= 3, X > 3, X >= 3, X.Clip(0, 3), X.Clip(2, 1), N.Clip(-1, 1));
        Show(X.Abs(), X.Square(), X.Sqrt(), X.Exp(), X.Log(), X.Sin(), X.Cos(), X.Tanh(), X.Sigmoid(), X.Relu());
        Show(X.Softmax(), X.LogSoftmax(), X.Cast(DataType.Int8));
        Show(X.MatMul(X, transposeOther: true), X.ExpandDims(0).MatMul(X, transposeThis: true));
        Refuse(
            () => X / N, () => X / X.Transpose(), () => N / 0, () => N / 2f, () => N.Clip(0.5, 1.0), () => X * 1e300,
            () => X.MatMul(X), () => N.MatMul(N), () => Tensor.Scalar("a") / 2);
    }

    public static void Axes()
    {
        Show(X.Sum(), X.Sum(keepDims: true), X.Sum(0), X.Sum([]), X.Sum([0, -1], keepDims: true));
        Show(X.Mean(), X.Mean([]), N.Mean(), X.Max(), X.Max([]), X.Min(1), X.Min([]), X.Prod(), X.Prod([]));
        Show(X.ArgMax(), X.ArgMin(), X.ArgMax(0), X.Transpose(), X.Transpose(0, 1), X.Reshape(-1, 2), X.Split(3, 1));
        Show(X.ExpandDims(0).Squeeze(), X.ExpandDims(0).Squeeze([]), X.Gather(Tensor.From([1])), X.Size(), X.Size(-1));
        Show(X[1], X[.., 1..9], X[Subscript.Ellipsis, Subscript.Slice(step: -1)], X[Subscript.NewAxis, -1]);
        Refuse(
            () => X.Sum(2), () => X.Transpose([]), () => X.Reshape(4), () => X.Squeeze(0), () => X.Split(2, 1),
            () => X.Gather(Tensor.From([2])), () => X[2], () => X.Size(2));
    }

    public static void Shapes()
    {
        Shape partial = [-1, 3];
        Show(partial, partial[-1], partial.Rank, partial.IsKnown(0), partial[..1].Concat([5]), Shape.Unknown);
        Show(new TensorSpec(DataType.BFloat16, partial), X.ElementCount);
        Refuse(
            () => partial[0], () => partial[2], () => partial.ElementCount, () => partial.ToArray(),
            () => Shape.Unknown.Rank, () => Shape.Create(-2));
    }

    public static void CopyingOut()
    {
        Show(N[0].ToScalar<long>(), X[1, 0].ToScalar<int>(), N[1].ToScalar<bool>());
        using var function = new TracedFunction(x =>
        {
            Refuse(() => x[0].ToArray<float>(), () => x[0].ToScalar<float>(), () => x[0].ToStrings());
            return x;
        });
        function.Call(X);
        Refuse(
            () => X.ToArray<int>(), () => X.ToScalar<float>(), () => N.ToArray<bool>(), () => X.ToStrings(),
            () => Tensor.Scalar("a").ToScalar<float>(), () => Tensor.FromByteStrings([[0xFF]]).ToStrings());
    }

    public static void Variables()
    {
        using var named = new Variable(X, "w");
        using var counter = new Variable(N, trainable: false);
        named.AssignAdd(X);
        counter.AssignSub(N * 2);
        Show(named, counter, named.Trainable, counter.Trainable, named.Sum(), named.Gather(Tensor.From([1, 1])));
        Refuse(() => Assigned(named, N), () => Assigned(named, X[0]), () => counter.Trainable = true);
    }

    public static void RandomNumbers()
    {
        Show(RandomTensors.Uniform([3]), RandomTensors.Normal([3]), RandomTensors.TruncatedNormal([3]));
        Show(RandomTensors.Uniform([2], -1, 5, DataType.Float64), RandomTensors.Integers([3], 2, 9));
        Show(RandomTensors.Permutation(5), RandomTensors.InitialValue(Initializer.HeNormal, [2, 2]));
        Refuse(() => RandomTensors.Uniform([1], dataType: DataType.Int32), () => RandomTensors.Integers([1], 2, 2));
    }

    private static Variable Assigned(Variable variable, Tensor value)
    {
        variable.Assign(value);
        return variable;
    }
}
