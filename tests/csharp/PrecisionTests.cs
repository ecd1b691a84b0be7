namespace Capstan.Tests;

public sealed class PrecisionTests : TestBase
{
    // Its nearest bfloat16 is 1.
    private const double Factor = 1 + (1.0 / 1024);

    [Fact]
    public async Task Bfloat16ProductsFollowTheFlowUntilTheirScopeEnds()
    {
        var x = Tensor.Full([32, 32], Factor);
        var ones = Tensor.Ones([32, 32]);
        using var product = new TracedFunction(inputs => [inputs[0].MatMul(inputs[1])]);
        Tensor Largest() => product.Call(x, ones)[0].Max();
        var rounded = Bfloat16Products.IsSupported ? 32 : 32 * Factor;
        var outside = CapstanContext.Capture();

        using (Bfloat16Products.Use())
        {
            Near(rounded, x.MatMul(ones).Max());
            Near(rounded, GradientOf(y => y.MatMul(x).Sum(), ones).Max());
            await Task.Run(() => Near(rounded, Largest()));
            Near(32 * Factor, outside.Run(Largest));
            using var precise = Bfloat16Products.Use(false);
            Near(32 * Factor, Largest());
        }

        Near(32 * Factor, Largest());
    }
}
