using System.Collections.Concurrent;
using System.Globalization;

namespace Capstan;

/// <summary>
/// A dataflow graph, built with the usual ops or imported from a GraphDef, and run by a <see cref="Session"/>.
/// </summary>
/// <remarks>
/// Its nodes' outputs are symbolic tensors. For new code, a <see cref="TracedFunction"/> is usually simpler.
/// </remarks>
public sealed unsafe class Graph : IDisposable
{
    private readonly ConcurrentDictionary<(string Name, bool IsNode), CallbackBody> _gradients = new();

    /// <summary>Makes an empty graph.</summary>
    public Graph() => Handle = new NativeHandle(TF_NewGraph(), &TF_DeleteGraph, nameof(Graph));

    /// <summary>Gets the names of the nodes.</summary>
    public IReadOnlyList<string> NodeNames
    {
        get
        {
            using var graph = Handle.Use();
            var names = new List<string>();
            Span<nuint> position = [0];
            while (TF_GraphNextOperation(graph, position) is not 0 and var node)
            {
                names.Add(TF_OperationName(node)!);
            }

            return names;
        }
    }

    internal NativeHandle Handle { get; }

    /// <summary>Makes the caller's ops add nodes to this graph, and not run, until the result is disposed.</summary>
    public IDisposable AsDefault() => Frame.Push(Handle.Bind((_, graph) =>
    {
        using var status = new Status();
        return status.Check(Capstan_GraphFrame(graph, status));
    }));

    /// <summary>Adds an input, for a session to feed. Without a shape it takes any.</summary>
    public Tensor Placeholder(string name, DataType dataType, Shape? shape = null)
    {
        ArgumentNullException.ThrowIfNull(name);
        shape ??= Shape.Unknown;
        using var graph = Handle.Use();
        using var status = new Status();
        var description = TF_NewOperation(graph, "Placeholder", name);
        TF_SetAttrType(description, "dtype", (TF_DataType)dataType);
        TF_SetAttrShape(description, "shape", shape.RawDimensions, shape.RawRank);
        return TensorAt(graph, new TF_Output(status.Check(TF_FinishOperation(description, status)), 0));
    }

    /// <summary>The output with a name such as <c>logits:0</c>. Without a number it is the node's first.</summary>
    public Tensor GetTensor(string name)
    {
        ArgumentNullException.ThrowIfNull(name);
        var colon = name.LastIndexOf(':');
        var index = 0;
        if (colon >= 0 && !int.TryParse(name.AsSpan(colon + 1), CultureInfo.InvariantCulture, out index))
        {
            throw new ArgumentException($"'{name}' does not end in the number of an output.", nameof(name));
        }

        using var graph = Handle.Use();
        return TensorAt(graph, new TF_Output(FindNode(graph, colon < 0 ? name : name[..colon]), index));
    }

    /// <summary>The name of the node that a tensor comes from.</summary>
    public string NodeNameOf(Tensor tensor)
    {
        using var graph = Handle.Use();
        return TF_OperationName(OutputsOf(graph, [tensor])[0].Operation)!;
    }

    /// <summary>Adds the nodes of a serialized GraphDef, with their names under a prefix if one is given.</summary>
    public void Import(ReadOnlySpan<byte> graphDef, string? prefix = null)
    {
        using var graph = Handle.Use();
        using var buffer = new Take.Buffer(TF_NewBufferFromString(graphDef, (nuint)graphDef.Length));
        using var status = new Status();
        var options = TF_NewImportGraphDefOptions();
        try
        {
            TF_ImportGraphDefOptionsSetPrefix(options, prefix ?? "");
            TF_GraphImportGraphDef(graph, buffer.Handle, options, status);
            status.Check();
        }
        finally
        {
            TF_DeleteImportGraphDefOptions(options);
        }
    }

    /// <summary>The graph as a serialized GraphDef.</summary>
    public byte[] ToGraphDef()
    {
        using var graph = Handle.Use();
        using var buffer = new Take.Buffer(TF_NewBuffer());
        using var status = new Status();
        TF_GraphToGraphDef(graph, buffer.Handle, status);
        status.Check();
        return buffer.ToArray();
    }

    /// <summary>Adds nodes for the gradient of the sum of the targets' elements, for each source.</summary>
    /// <param name="targets">What to differentiate.</param>
    /// <param name="sources">Tensors of this graph, or variables that it reads.</param>
    /// <param name="outputGradients">Weights for each target; ones by default.</param>
    /// <param name="prefix">A prefix, not yet in use, for the new nodes' names.</param>
    /// <returns>The gradients, with null for a source that no target depends on.</returns>
    public Tensor?[] Gradients(
        IReadOnlyList<Operand> targets,
        IReadOnlyList<Operand> sources,
        IReadOnlyList<Operand>? outputGradients = null,
        string? prefix = null)
    {
        using var graph = Handle.Use();
        ArgumentNullException.ThrowIfNull(sources);
        var from = OutputsOf(graph, targets);
        var to = OutputsOf(graph, [.. sources.Select(source => source?.Unread!)]);
        var weights = OutputsOf(graph, GradientTape.WeightsFor(targets, outputGradients)!);
        var gradients = new TF_Output[to.Length];
        using var status = new Status();
        Capstan_GraphGradients(graph, prefix, from, from.Length, to, to.Length, weights, status, gradients);
        GC.KeepAlive(_gradients);
        status.Check();
        return Array.ConvertAll(gradients, output => output.Operation == 0 ? null : TensorAt(graph, output));
    }

    /// <summary>Replaces the gradient of every node of one op type, for this graph's <see cref="Gradients"/>.</summary>
    /// <param name="opType">The op's name, such as <c>Relu</c>.</param>
    /// <param name="gradient">
    /// Gets the node and a gradient for each of its outputs, and returns one, or null, for each of its inputs. Null
    /// restores the built-in gradient.
    /// </param>
    public void SetOpGradient(string opType, Func<GraphNode, Tensor[], IReadOnlyList<Operand?>>? gradient)
    {
        using var graph = Handle.Use();
        using var callback = Register(opType, isNode: false, gradient);
        using var status = new Status();
        Capstan_GraphSetOpGradient(graph, opType, callback, status);
        status.Check();
    }

    /// <summary>As <see cref="SetOpGradient"/>, for the one node that <paramref name="output"/> comes from.</summary>
    public void SetNodeGradient(Tensor output, Func<GraphNode, Tensor[], IReadOnlyList<Operand?>>? gradient)
    {
        using var graph = Handle.Use();
        var node = OutputsOf(graph, [output])[0].Operation;
        using var callback = Register(TF_OperationName(node)!, isNode: true, gradient);
        using var status = new Status();
        Capstan_GraphSetNodeGradient(graph, node, callback, status);
        status.Check();
    }

    /// <summary>Lets go of the graph.</summary>
    public void Dispose() => Handle.Dispose();

    internal static nint FindNode(nint graph, string name) =>
        TF_GraphOperationByName(graph, name) is not 0 and var node
            ? node
            : throw new NotFoundException($"The graph has no node named '{name}'.");

    internal static TF_Output[] OutputsOf(nint graph, IReadOnlyList<Operand> tensors)
    {
        using var call = new NativeCall();
        using var leases = call.Lease(tensors);
        using var status = new Status();
        var outputs = new TF_Output[leases.Count];
        for (var i = 0; i < outputs.Length; i++)
        {
            outputs[i] = status.Check(Capstan_GraphOutput(graph, leases.Handles[i], status));
        }

        return outputs;
    }

    private static Tensor TensorAt(nint graph, TF_Output output)
    {
        using var call = new NativeCall();
        using var status = new Status();
        return call.Own(status.Check(Capstan_GraphTensor(graph, output, status)));
    }

    private Callback Register(string name, bool isNode, Func<GraphNode, Tensor[], IReadOnlyList<Operand?>>? gradient)
    {
        ArgumentNullException.ThrowIfNull(name);
        if (gradient is null)
        {
            _gradients.TryRemove((name, isNode), out _);
            return default;
        }

        return Callback.Weak(
            _gradients[(name, isNode)] = (invocation, gradients) => gradient(new GraphNode(invocation), gradients));
    }
}

/// <summary>The node that a graph's custom gradient is asked about.</summary>
public sealed class GraphNode
{
    internal GraphNode(nint invocation)
    {
        using var call = new NativeCall();
        var node = Capstan_InvocationOperation(invocation);
        var operands = call.OwnList(Capstan_InvocationSaved(invocation));
        var inputCount = TF_OperationNumInputs(node);
        (Name, OpType) = (TF_OperationName(node)!, TF_OperationOpType(node)!);
        (Inputs, Outputs) = (operands[..inputCount], operands[inputCount..]);
    }

    /// <summary>Gets its name in the graph.</summary>
    public string Name { get; }

    /// <summary>Gets the name of its op.</summary>
    public string OpType { get; }

    /// <summary>Gets its inputs.</summary>
    public IReadOnlyList<Tensor> Inputs { get; }

    /// <summary>Gets its outputs.</summary>
    public IReadOnlyList<Tensor> Outputs { get; }
}
