using Capstan;

/// <summary>Uses what a host is likeliest to break: callbacks, reflection, and objects that are never freed.</summary>
public static class Probe
{
    private static readonly List<object> s_forgotten = [];

    /// <summary>Returns the bytes of the whole process's tensors, of which it leaves 4 MiB.</summary>
    public static long Run()
    {
        var messages = 0;
        CapstanRuntime.SetLogCallback((_, _) => messages++);
        var weight = new Variable(2f);
        var function = new TracedFunction(x => CustomGradient.Apply(
            [x[0] * weight], (_, inputs) => [inputs[0] * 1], (_, gradients) => [gradients[0] * 5]));
        s_forgotten.AddRange([weight, function, Tensor.Zeros([1 << 20])]);

        using var scope = new TensorScope();
        using var tape = new GradientTape();
        var result = function.Call(Tensor.Scalar(3f))[0];
        Require(tape.Gradient(result, weight)?.ToScalar<float>() == 15, "the gradient is wrong");
        Require(messages > 0, "the trace was not logged");

        using var layer = new Forgetful();
        layer.Call(Tensor.Ones([1, 3]));
        try
        {
            _ = layer.Variables;
        }
        catch (InvalidOperationException error) when (error.Message.Contains("_neverAdded"))
        {
            return CapstanRuntime.LiveBytes;
        }

        throw new InvalidOperationException("a child layer that was never added went unnoticed");
    }

    private static void Require(bool condition, string otherwise)
    {
        if (!condition)
        {
            throw new InvalidOperationException(otherwise);
        }
    }

    private sealed class Forgetful : Layer
    {
        private readonly Dense _neverAdded = new(2);

        public override Tensor Call(Operand input, bool training = false) => _neverAdded.Call(input, training);
    }
}
