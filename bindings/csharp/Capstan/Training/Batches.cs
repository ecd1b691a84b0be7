namespace Capstan;

/// <summary>Cuts examples, which lie along the first axis, into batches. The last batch may be smaller.</summary>
/// <remarks>
/// A batch is freed when the next one is asked for, unless it is kept with <see cref="Tensor.Keep"/>.
/// With <c>sharded</c>, each rank cuts its batches from the share that <see cref="Distributed.ShardIndices"/> deals it.
/// Every rank has the same number of them.
/// </remarks>
public static class Batches
{
    /// <summary>The examples in a new random order each time that the result is enumerated.</summary>
    public static IEnumerable<(Tensor Features, Tensor Labels)> Shuffled(
        Tensor features, Tensor labels, int batchSize, bool sharded = false) =>
        Shuffled([features, labels], batchSize, sharded).Select(batch => (batch[0], batch[1]));

    /// <summary>The same rows of each tensor, in a new random order each time that the result is enumerated.</summary>
    public static IEnumerable<Tensor[]> Shuffled(IReadOnlyList<Tensor> tensors, int batchSize, bool sharded = false) =>
        Checked([.. tensors], batchSize, shuffle: true, sharded);

    /// <summary>The examples in their own order.</summary>
    public static IEnumerable<(Tensor Features, Tensor Labels)> InOrder(
        Tensor features, Tensor labels, int batchSize, bool sharded = false) =>
        InOrder([features, labels], batchSize, sharded).Select(batch => (batch[0], batch[1]));

    /// <summary>The same rows of each tensor, in their own order.</summary>
    public static IEnumerable<Tensor[]> InOrder(IReadOnlyList<Tensor> tensors, int batchSize, bool sharded = false) =>
        Checked([.. tensors], batchSize, shuffle: false, sharded);

    private static IEnumerable<Tensor[]> Checked(Tensor[] tensors, int batchSize, bool shuffle, bool sharded)
    {
        using var call = new NativeCall();
        using var data = call.Lease(tensors);
        using var status = new Status();
        _ = Capstan_BatchCount(data.Handles, data.Count, batchSize, shuffle, sharded, status);
        status.CheckUsage();
        return Enumerate(tensors, batchSize, shuffle, sharded);
    }

    private static (int[] Order, int[] Ends) Deal(Tensor[] tensors, int batchSize, bool shuffle, bool sharded)
    {
        using var scope = new TensorScope();
        using var call = new NativeCall();
        using var data = call.Lease(tensors);
        using var status = new Status();
        var pass = call.OwnList(
            status.Check(Capstan_DealBatches(data.Handles, data.Count, batchSize, shuffle, sharded, status)));
        return (pass[0].ToArray<int>(), pass[1].ToArray<int>());
    }

    private static IEnumerable<Tensor[]> Enumerate(Tensor[] tensors, int batchSize, bool shuffle, bool sharded)
    {
        var (order, ends) = Deal(tensors, batchSize, shuffle, sharded);
        foreach (var (start, end) in ends.Prepend(0).Zip(ends))
        {
            // The scope owns the batch alone: the caller's loop body runs outside it.
            var callers = Ambient.Current;
            using var scope = new TensorScope();
            var indices = Tensor.From<int>(order.AsSpan(start..end));
            var batch = Array.ConvertAll(tensors, tensor => tensor.Gather(indices));
            Ambient.Current = callers;
            yield return batch;
        }
    }
}
