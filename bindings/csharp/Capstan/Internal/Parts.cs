namespace Capstan.Internal;

/// <summary>A value as the C API takes it: see <c>capstan/parts.h</c>.</summary>
internal readonly record struct Parts(int Layout, IReadOnlyList<Operand> Tensors)
{
    public const int Dense = 0;
    public const int Sparse = -1;

    /// <summary>Puts together the values that named tensors are the parts of.</summary>
    public static Dictionary<string, ITensorValue> Assemble(IReadOnlyDictionary<string, Tensor> tensors)
    {
        using var names = Names.Lease(tensors.Keys);
        using var status = new Status();
        var columns = Take.Handles(status.Check(Capstan_ValuesNamedBy(names, status)));
        using var layouts = Tensor.Unmanaged(columns[1]);
        var values = new Dictionary<string, ITensorValue>();
        foreach (var (name, layout) in Take.Names(columns[0]).Zip(layouts.ToArray<int>()))
        {
            var parts = Array.ConvertAll(NamesOf(name, layout), part => tensors[part]);
            values[name] = layout switch
            {
                Dense => parts[0],
                Sparse => new SparseTensor(parts),
                _ => new RaggedTensor(parts),
            };
        }

        return values;
    }

    public IEnumerable<(string Name, Operand Value)> Named(string name) => NamesOf(name, Layout).Zip(Tensors);

    public void Check()
    {
        using var call = new NativeCall();
        using var parts = call.Lease(Tensors);
        using var status = new Status();
        Capstan_CheckParts(Layout, parts.Handles, parts.Count, status);
        status.Check();
    }

    public Tensor ToDense(Operand? filler, DataType dataType)
    {
        using var call = new NativeCall();
        using var parts = call.Lease(Tensors);
        using var value = call.LeaseOrNull(filler is null ? null : Literal.As(filler, dataType));
        return call.Own(Capstan_PartsToDense(call.Frame, Layout, parts.Handles, parts.Count, value));
    }

    public SparseTensor ToSparse()
    {
        using var call = new NativeCall();
        using var parts = call.Lease(Tensors);
        using var status = new Status();
        var sparse = Capstan_PartsToSparse(call.Frame, Layout, parts.Handles, parts.Count, status);
        return new SparseTensor(call.OwnList(status.Check(sparse)));
    }

    private static string[] NamesOf(string name, int layout)
    {
        using var status = new Status();
        return Take.Names(status.Check(Capstan_PartNames(name, layout, status)));
    }
}
