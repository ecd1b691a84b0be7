namespace Capstan;

/// <summary>
/// Runs parts of a <see cref="Graph"/>, which must not be disposed first. Threads may share a session.
/// </summary>
public sealed unsafe class Session : IDisposable
{
    private readonly Graph _graph;
    private readonly NativeHandle _session;

    /// <summary>Makes a session. Nodes that are added to the graph later can be run too.</summary>
    public Session(Graph graph)
        : this(graph, Timeout.InfiniteTimeSpan)
    {
    }

    /// <summary>Makes a session whose runs throw <see cref="DeadlineExceededException"/> if they take longer.</summary>
    public Session(Graph graph, TimeSpan timeout)
    {
        ArgumentNullException.ThrowIfNull(graph);
        _graph = graph;
        using var nativeGraph = graph.Handle.Use();
        using var status = new Status();
        var options = TF_NewSessionOptions();
        Capstan_SessionOptionsSetTimeout(options, Cancellation.Milliseconds(timeout));
        var session = TF_NewSession(nativeGraph, options, status);
        TF_DeleteSessionOptions(options);
        _session = new NativeHandle(status.Check(session), &Delete, nameof(Session));
    }

    /// <summary>Computes some of the graph's tensors.</summary>
    /// <param name="fetches">The tensors whose values to return.</param>
    /// <param name="feeds">Values for placeholders, or for any other tensors of the graph.</param>
    /// <param name="targets">The names of further nodes to run for their effects.</param>
    public Tensor[] Run(
        IReadOnlyList<Tensor> fetches,
        IReadOnlyList<(Tensor Input, Operand Value)>? feeds = null,
        IReadOnlyList<string>? targets = null)
    {
        (Tensor Input, Operand Value)[] fed = [.. feeds ?? []];
        using var graph = _graph.Handle.Use();
        using var session = _session.Use();
        var outputs = Graph.OutputsOf(graph, fetches);
        var inputs = Graph.OutputsOf(graph, [.. fed.Select(feed => feed.Input)]);
        nint[] nodes = [.. (targets ?? []).Select(name => Graph.FindNode(graph, name))];

        // Under no frame, so that numbers and variables give data even while the graph is the default.
        using var values = new Leases(
            0,
            [.. fed.Select(feed => Literal.As(feed.Value, feed.Input.DataType))],
            Leases.Options.None,
            nameof(feeds));
        using var status = new Status();
        var (arguments, results) = (new nint[inputs.Length], new nint[outputs.Length]);
        try
        {
            for (var i = 0; i < arguments.Length; i++)
            {
                arguments[i] = status.Check(TFE_TensorHandleResolve(values.Handles[i], status));
                Capstan_GraphCheckFeed(graph, inputs[i], arguments[i], status);
                status.Check();
            }

            using var call = new NativeCall();
            Capstan_SessionRun(
                call.Frame, session, inputs, arguments, inputs.Length, outputs, results, outputs.Length, nodes,
                nodes.Length, status);
            status.Check();
            return Array.ConvertAll(results, ToTensor);
        }
        finally
        {
            Array.ForEach([.. arguments, .. results], TF_DeleteTensor);
        }
    }

    /// <summary>Frees the session and its variables.</summary>
    public void Dispose() => _session.Dispose();

    private static Tensor ToTensor(nint result)
    {
        using var call = new NativeCall();
        using var status = new Status();
        return call.Own(status.Check(TFE_NewTensorHandle(result, status)));
    }

    private static void Delete(nint session)
    {
        using var status = new Status();
        TF_DeleteSession(session, status);
    }
}
