namespace Capstan;

/// <summary>Branches and loops that depend on tensors, differentiable to any order.</summary>
/// <remarks>
/// In a trace each becomes one op of the graph; outside one they simply run. Each function that they are given runs in
/// a scope of its own, so only the tensors that it returns outlive it.
/// </remarks>
public static class ControlFlow
{
    /// <summary>The result of one of two branches, which must agree in data type.</summary>
    public static Tensor Cond(Operand condition, Func<Operand> ifTrue, Func<Operand> ifFalse) =>
        Cond(condition, AsList(ifTrue), AsList(ifFalse))[0];

    /// <summary>The results of one of two branches, which must agree in number and data type.</summary>
    public static Tensor[] Cond(
        Operand condition, Func<IReadOnlyList<Operand>> ifTrue, Func<IReadOnlyList<Operand>> ifFalse)
    {
        using var first = Branch(ifTrue);
        using var second = Branch(ifFalse);
        using var call = new NativeCall();
        using var value = call.Lease(condition);
        using var status = new Status();
        return call.OwnList(status.Check(Capstan_Cond(call.Frame, value, first, second, status)));
    }

    /// <inheritdoc cref="Switch(Operand, IReadOnlyList{Func{Operand}})"/>
    public static Tensor Switch(Operand index, params Func<Operand>[] branches) =>
        Switch(index, (IReadOnlyList<Func<Operand>>)branches);

    /// <summary>The result of the branch at an index, or of the last one if that is out of range.</summary>
    public static Tensor Switch(Operand index, IReadOnlyList<Func<Operand>> branches) =>
        Switch(index, branches.Select(AsList).ToArray())[0];

    /// <inheritdoc cref="Switch(Operand, IReadOnlyList{Func{IReadOnlyList{Operand}}})"/>
    public static Tensor[] Switch(Operand index, params Func<IReadOnlyList<Operand>>[] branches) =>
        Switch(index, (IReadOnlyList<Func<IReadOnlyList<Operand>>>)branches);

    /// <summary>The results of the branch at an index, or of the last one if that is out of range.</summary>
    public static Tensor[] Switch(Operand index, IReadOnlyList<Func<IReadOnlyList<Operand>>> branches)
    {
        ArgumentNullException.ThrowIfNull(branches);
        var callbacks = new List<Callback>();
        try
        {
            callbacks.AddRange(branches.Select(Branch));
            using var call = new NativeCall();
            using var value = call.Lease(index);
            using var status = new Status();
            nint[] handles = [.. callbacks];
            return call.OwnList(status.Check(Capstan_Switch(call.Frame, value, handles, handles.Length, status)));
        }
        finally
        {
            callbacks.ForEach(callback => callback.Dispose());
        }
    }

    /// <summary>Runs a loop from the values given one by one, and gives the last ones.</summary>
    public static Tensor[] While(
        Func<Tensor[], Operand> condition,
        Func<Tensor[], IReadOnlyList<Operand>> body,
        params Operand[] initialValues) => While(condition, body, (IReadOnlyList<Operand>)initialValues);

    /// <summary>The loop's values once <paramref name="condition"/> is false.</summary>
    /// <param name="condition">Maps the values to a bool scalar.</param>
    /// <param name="body">Maps the values to the next ones, of the same data types. Their shapes may change.</param>
    /// <param name="initialValues">The values before the first trip.</param>
    public static Tensor[] While(
        Func<Tensor[], Operand> condition,
        Func<Tensor[], IReadOnlyList<Operand>> body,
        IReadOnlyList<Operand> initialValues)
    {
        ArgumentNullException.ThrowIfNull(condition);
        ArgumentNullException.ThrowIfNull(body);
        using var nativeCondition = new Callback((_, values) => [condition(values)]);
        using var nativeBody = new Callback((_, values) => body(values));
        using var call = new NativeCall();
        using var leases = call.Lease(initialValues);
        using var status = new Status();
        return call.OwnList(
            status.Check(Capstan_While(call.Frame, nativeCondition, nativeBody, leases.Handles, leases.Count, status)));
    }

    private static Func<IReadOnlyList<Operand>> AsList(Func<Operand> branch)
    {
        ArgumentNullException.ThrowIfNull(branch);
        return () => [branch()];
    }

    private static Callback Branch(Func<IReadOnlyList<Operand>> branch)
    {
        ArgumentNullException.ThrowIfNull(branch);
        return new Callback((_, _) => branch());
    }
}
