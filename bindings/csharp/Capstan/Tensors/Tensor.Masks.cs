namespace Capstan;

public sealed partial class Tensor
{
    /// <summary>
    /// Gets the mask that a padded sequence carries: bools [batch, time] that are true at its real steps.
    /// </summary>
    /// <returns>Null if it has none.</returns>
    /// <exception cref="InvalidArgumentException">An op that moved the steps has lost the mask.</exception>
    public Tensor? GetMask()
    {
        using var call = new NativeCall();
        using var self = Use();
        using var status = new Status();
        var mask = status.Check(Capstan_TensorMask(self, status));
        return mask == 0 ? null : call.Own(mask);
    }

    /// <summary>Gives the same values with a mask, which layers then heed.</summary>
    /// <param name="mask">Bools with this tensor's leading dimensions, true at its real steps. Null is none.</param>
    public Tensor WithMask(Operand? mask)
    {
        using var call = new NativeCall();
        using var self = Use();
        using var steps = call.LeaseOrNull(mask);
        return call.Own(Capstan_WithMask(call.Frame, self, steps));
    }

    /// <summary>Gives the same values with no mask, so that padding counts as data.</summary>
    public Tensor WithoutMask() => WithMask(null);
}
