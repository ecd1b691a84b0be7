namespace Capstan;

/// <summary>Cuts examples, which lie along the first axis, into batches. The last batch may be smaller.</summary>
/// <remarks>
/// A batch is freed when the next one is asked for, unless it is kept with <see cref="Tensor.Keep"/>.
/// With <c>sharded</c>, each rank cuts its batches from the share that <see cref="Distributed.ShardIndices"/> deals it.
/// </remarks>
public static class Batches
{
    /// <summary>The examples in a new random order each time that the result is enumerated.</summary>
    public static IEnumerable<(Tensor Features, Tensor Labels)> Shuffled(
        Tensor features, Tensor labels, int batchSize, bool sharded = false) =>
        Shuffled([features, labels], batchSize, sharded).Select(batch => (batch[0], batch[1]));

    /// <summary>The same rows of each tensor, in a new random order each time that the result is enumerated.</summary>
    public static IEnumerable<Tensor[]> Shuffled(IReadOnlyList<Tensor> tensors, int batchSize, bool sharded = false) =>
        Enumerate([.. tensors], CountExamples(tensors, batchSize), batchSize, shuffle: true, sharded);

    /// <summary>The examples in their own order.</summary>
    public static IEnumerable<(Tensor Features, Tensor Labels)> InOrder(
        Tensor features, Tensor labels, int batchSize, bool sharded = false) =>
        InOrder([features, labels], batchSize, sharded).Select(batch => (batch[0], batch[1]));

    /// <summary>The same rows of each tensor, in their own order.</summary>
    public static IEnumerable<Tensor[]> InOrder(IReadOnlyList<Tensor> tensors, int batchSize, bool sharded = false) =>
        Enumerate([.. tensors], CountExamples(tensors, batchSize), batchSize, shuffle: false, sharded);

    private static int CountExamples(IReadOnlyList<Tensor> tensors, int batchSize)
    {
        ArgumentOutOfRangeException.ThrowIfNegativeOrZero(batchSize);
        Shape[] shapes = [.. tensors.Select(each => each?.Shape ?? throw new ArgumentNullException(nameof(tensors)))];
        if (shapes.Length == 0 || shapes.Any(shape => shape.RawRank < 1 || !shape.IsKnown(0) || shape[0] != shapes[0][0]))
        {
            var found = string.Join<Shape>(", ", shapes);
            throw new ArgumentException($"The tensors must share a known first dimension, but have shapes {found}.");
        }

        return checked((int)shapes[0][0]);
    }

    private static IEnumerable<Tensor[]> Enumerate(
        Tensor[] tensors, int count, int batchSize, bool shuffle, bool sharded)
    {
        using var order = sharded ? Distributed.ShardIndices(count, shuffle).Keep()
            : shuffle ? RandomTensors.Permutation(count).Keep()
            : null;
        count /= sharded ? Distributed.Size : 1;
        for (long start = 0; start < count; start += batchSize)
        {
            var rows = Subscript.Slice(start, start + batchSize);

            // The scope owns the batch alone: the caller's loop body runs outside it.
            var callers = Ambient.Current;
            using var scope = new TensorScope();
            var indices = order?[rows];
            var batch = Array.ConvertAll(tensors, tensor => indices is null ? tensor[rows] : tensor.Gather(indices));
            Ambient.Current = callers;
            yield return batch;
        }
    }
}
