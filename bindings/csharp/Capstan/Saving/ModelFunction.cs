using System.Collections.Concurrent;

namespace Capstan;

/// <summary>
/// A signature or function of a <see cref="SavedModel"/>. Gradients reach its inputs and the model's variables.
/// </summary>
/// <remarks>
/// Python's nested arguments and results are flat here. If it made several traces, the properties describe the one
/// that calls prefer. A call that has begun when the model is disposed finishes; <see cref="Swappable{T}"/> replaces a
/// model that other threads use.
/// </remarks>
[System.Diagnostics.CodeAnalysis.SuppressMessage("Design", "CA1001", Justification = "The model disposes the handle.")]
public sealed unsafe class ModelFunction
{
    private readonly SavedModel _model;
    private readonly BackwardKeeper _backwards = BackwardKeeper.ForModelFunction();
    private readonly ConcurrentDictionary<(string Name, bool Value), ModelFunction> _variants = new();

    internal ModelFunction(SavedModel model, nint handle)
    {
        _model = model;
        Handle = new NativeHandle(handle, &Capstan_DeleteModelFunction, nameof(SavedModel));
    }

    /// <summary>Gets the names of the inputs, in order.</summary>
    public IReadOnlyList<string> InputNames => ReadNames(Capstan_ModelFunctionInputNames);

    /// <summary>Gets the names of the results, in order.</summary>
    public IReadOnlyList<string> OutputNames => ReadNames(Capstan_ModelFunctionOutputNames);

    /// <summary>Gets what each input must be like, in order.</summary>
    public IReadOnlyList<TensorSpec> InputSpecs
    {
        get
        {
            using var function = Handle.Use();
            using var status = new Status();
            var names = Take.Names(status.Check(Capstan_ModelFunctionInputNames(function, status)));
            return [.. names.Select((_, i) => new TensorSpec(
                (DataType)Capstan_ModelFunctionInputType(function, i),
                Shape.Read(
                    i, (index, dims, maxDims) => Capstan_ModelFunctionInputShape(function, index, dims, maxDims))))];
        }
    }

    internal NativeHandle Handle { get; }

    /// <inheritdoc cref="Call(IReadOnlyList{Operand})"/>
    public Tensor[] Call(params Operand[] inputs) => Call((IReadOnlyList<Operand>)inputs);

    /// <summary>Calls it with inputs in the order of <see cref="InputNames"/>.</summary>
    public Tensor[] Call(IReadOnlyList<Operand> inputs)
    {
        using var call = new NativeCall();
        using var function = Handle.Use();
        using var values = call.Lease(inputs);
        using var status = new Status();
        _backwards.ShareWithRecorders(call.Frame);
        return call.OwnList(
            status.Check(Capstan_ModelFunctionCall(call.Frame, function, 0, values.Handles, values.Count, status)));
    }

    /// <inheritdoc cref="CallByName(IReadOnlyList{ValueTuple{string, Operand}})"/>
    public IReadOnlyDictionary<string, Tensor> CallByName(params (string Name, Operand Value)[] inputs) =>
        CallByName((IReadOnlyList<(string, Operand)>)inputs);

    /// <summary>Calls it with named inputs, and gives named results.</summary>
    public IReadOnlyDictionary<string, Tensor> CallByName(IReadOnlyList<(string Name, Operand Value)> inputs)
    {
        using var call = new NativeCall();
        using var function = Handle.Use();
        (string Name, Operand Value)[] named = [.. inputs];
        using var names = Names.Lease(named.Select(input => input.Name));
        using var values = call.Lease([.. named.Select(input => input.Value)], nameof(inputs));
        using var status = new Status();
        var outputNames = Take.Names(
            status.Check(Capstan_ModelFunctionOutputNamesFor(function, names, values.Handles, values.Count, status)));
        _backwards.ShareWithRecorders(call.Frame);
        var results = Capstan_ModelFunctionCall(call.Frame, function, names, values.Handles, values.Count, status);
        return outputNames.Zip(call.OwnList(status.Check(results))).ToDictionary();
    }

    /// <summary>Calls it with named inputs, and gives named results. Any of them may be sparse or ragged.</summary>
    /// <remarks>
    /// Such a value <c>x</c> stands for the tensors that the other members call <c>x.values</c>, <c>x.indices</c> and
    /// so on. Each result is a <see cref="Tensor"/>, a <see cref="SparseTensor"/> or a <see cref="RaggedTensor"/>.
    /// </remarks>
    public IReadOnlyDictionary<string, ITensorValue> Invoke(params (string Name, ITensorValue Value)[] inputs)
    {
        var parts = inputs.SelectMany(input => input.Value?.Parts.Named(input.Name)
            ?? throw new ArgumentException($"The input {input.Name} is null.", nameof(inputs)));
        return Parts.Assemble(CallByName(parts.ToArray()));
    }

    /// <summary>The function as Python traced it for one value of a bool argument, such as <c>training</c>.</summary>
    /// <remarks>The result lasts as long as the model.</remarks>
    public ModelFunction WithFlag(string name, bool value)
    {
        using var function = Handle.Use();
        return _variants.GetOrAdd((name, value), _ =>
        {
            using var status = new Status();
            return _model.Own(status.Check(Capstan_ModelFunctionWithFlag(function, name, value, status)));
        });
    }

    private string[] ReadNames(Func<nint, nint, nint> read)
    {
        using var function = Handle.Use();
        using var status = new Status();
        return Take.Names(status.Check(read(function, status)));
    }
}
