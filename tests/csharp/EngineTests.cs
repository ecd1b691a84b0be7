namespace Capstan.Tests;

/// <summary>Seeded streams, higher derivatives and exact values, as a user meets them.</summary>
public sealed class EngineTests : TestBase
{
    [Fact]
    public void AnImageAndItsMaskAreFlippedAlikeByTheSameSeed()
    {
        static Tensor Flip(Tensor x) =>
            ControlFlow.Cond(Draw().Sum() < 0.5f, () => Ops.ReverseV2(x, Tensor.From([0])), () => x);
        using var augment = new TracedFunction(x => [Flip(x[0]), Flip(x[1])]);
        var flips = 0;
        for (var i = 0; i < 200; i++)
        {
            var pair = augment.Call(Tensor.From([0f, 1f]), Tensor.From([0f, 1f]));
            Assert.Equal(pair[0].ToArray<float>(), pair[1].ToArray<float>());
            flips += (int)pair[0].ToArray<float>()[0];
        }

        Assert.InRange(flips, 70, 130);
    }

    [Fact]
    public void SettingTheSeedAgainRestartsEveryStream()
    {
        using var function = new TracedFunction(_ => [Draw()]);
        float[] Draws() => [.. Draw().ToArray<float>(), .. function.Call()[0].ToArray<float>()];
        RandomTensors.SetSeed(1);
        var first = Draws();
        Assert.NotEqual(first, Draws());
        RandomTensors.SetSeed(1);
        Assert.Equal(first, Draws());
    }

    [Fact]
    public void ASecondDerivativeThroughAnUntakenBranchIsZero()
    {
        using var function = new TracedFunction(x => [ControlFlow.Cond(x[0] > 0, () => x[0].Pow(3), () => -2 * x[0])]);
        Near(0, GradientOf(x => GradientOf(x => function.Call(x)[0], x), Tensor.Scalar(-1f)), tolerance: 0);
    }

    [Theory]
    [InlineData(false)]
    [InlineData(true)]
    public void ASecondDerivativePassesThroughResizeBilinear(bool traced)
    {
        // The one pixel becomes four, so this is 4x^2 + x^3.
        static Tensor Loss(Tensor x) =>
            Ops.ResizeBilinear(Ops.Reshape(x, Tensor.From([1, 1, 1, 1])), Tensor.From([2, 2])).Square().Sum()
            + x.Pow(3);
        Near(14, Run(traced, x => GradientOf(x => GradientOf(Loss, x), x), Tensor.Scalar(1f)));
    }

    [Fact]
    public void AGradientThroughAStackIsRightOrAnError()
    {
        static Tensor Stacked(Tensor x)
        {
            var stack = Ops.StackV2(Tensor.Scalar(-1), DataType.Float32);
            Ops.StackPushV2(stack, x.Square());
            return Ops.StackPopV2(stack, DataType.Float32) + x;
        }

        Near(7, GradientOf(x => Run(true, Stacked, x), Tensor.Scalar(3f)));
        var error = Assert.ThrowsAny<CapstanException>(() => Run(true, x => GradientOf(Stacked, x), Tensor.Scalar(3f)));
        Assert.Contains("StackPopV2", error.Message, StringComparison.Ordinal);
    }

    [Fact]
    public void ElementaryFunctionsAreExactAtTheUsualPoints()
    {
        Near([1, -1], Tensor.From([0, Math.PI]).Cos(), tolerance: 0);
        Near([2048, 729], Ops.Pow(Tensor.From([2.0, 3.0]), Tensor.From([11.0, 6.0])), tolerance: 0);
    }

    private static Tensor Draw() => Ops.RandomUniform(Tensor.From([1]), DataType.Float32, seed: 7, seed2: 8);
}
