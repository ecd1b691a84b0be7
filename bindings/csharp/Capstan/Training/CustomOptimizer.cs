namespace Capstan;

/// <summary>What a <see cref="CustomOptimizer"/> computes one variable's step from.</summary>
/// <param name="Name">The variable's path in its layer, or else its name.</param>
/// <param name="LearningRate">The scheduled rate, in the variable's data type.</param>
/// <param name="Step">The int64 number of earlier steps.</param>
/// <param name="Gradient">The gradient, which is finite, clipped and dense.</param>
/// <param name="Value">The variable's value.</param>
/// <param name="Slots">The values of its slots.</param>
public sealed record OptimizerUpdate(
    string Name, Tensor LearningRate, Tensor Step, Tensor Gradient, Tensor Value, IReadOnlyList<Tensor> Slots);

/// <summary>
/// An update rule of your own. It has clipping, schedules, tracing and checkpoints as the built-in ones do.
/// </summary>
public abstract class CustomOptimizer : Optimizer
{
    /// <inheritdoc cref="CustomOptimizer(double, IReadOnlyList{string})"/>
    protected CustomOptimizer(double learningRate, params string[] slots)
        : base(learningRate, slots)
    {
    }

    /// <summary>Makes an optimizer that keeps the named slots for each variable. They start as zeros.</summary>
    protected CustomOptimizer(double learningRate, IReadOnlyList<string> slots)
        : base(learningRate, slots)
    {
    }

    /// <summary>Returns the variable's new value, and then each slot's.</summary>
    /// <remarks>
    /// It assigns nothing: the library does, once every variable's update has succeeded. In a traced step it runs only
    /// while that is traced.
    /// </remarks>
    protected abstract IReadOnlyList<Operand> Update(OptimizerUpdate update);

    internal IReadOnlyList<Operand> Run(Tensor[] x) => Update(new(x[0].ToStrings()[0], x[1], x[2], x[3], x[4], x[5..]));
}
