namespace Capstan;

// The losses themselves are generated from the library's catalog.
public static partial class Losses
{
    private static Tensor Compute(string kind, string arguments, Operand labels, Operand predictions, Operand? weights)
    {
        using var call = new NativeCall();
        using var wanted = call.Lease(labels);
        using var got = call.Lease(predictions);
        using var factors = call.LeaseOrNull(weights);
        return call.Own(Capstan_Loss(call.Frame, kind, arguments, wanted, got, factors));
    }
}
