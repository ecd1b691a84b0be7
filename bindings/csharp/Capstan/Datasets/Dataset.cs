using System.Collections;
using System.Runtime.CompilerServices;

namespace Capstan;

/// <summary>A sequence of elements, each of which is one tensor or more. It can be read any number of times.</summary>
/// <remarks>
/// A dataset never changes: each step gives a new one, which does not need the old one to stay undisposed.
/// <c>foreach</c> frees an element when the next is asked for, unless it is kept with <see cref="Tensor.Keep"/>.
/// </remarks>
public sealed unsafe partial class Dataset : IEnumerable<DatasetElement>, IDisposable
{
    // The library holds functions weakly, or one that refers to its dataset would never be collected. They live
    // as long as a handle that may call them.
    private static readonly ConditionalWeakTable<NativeHandle, object?[]> s_needs = [];

    private readonly object?[] _needs;

    private Dataset(nint handle, params object?[] needs)
    {
        Handle = new NativeHandle(handle, &Capstan_DeleteDataset, nameof(Dataset));
        s_needs.Add(Handle, _needs = needs);
    }

    /// <summary>Gets the number of elements, or null if they are endless or only reading them can tell.</summary>
    public long? Count => RawCount is >= 0 and var count ? count : null;

    /// <summary>Gets a value indicating whether it repeats for ever.</summary>
    public bool IsEndless => RawCount == -1;

    /// <summary>Gets the classes of its image folder, in the order of their labels. Other datasets have none.</summary>
    public IReadOnlyList<string> ClassNames
    {
        get
        {
            using var self = Handle.Use();
            using var status = new Status();
            return Internal.Take.Names(status.Check(Capstan_DatasetClassNames(self, status)));
        }
    }

    internal NativeHandle Handle { get; }

    private long RawCount
    {
        get
        {
            using var self = Handle.Use();
            return Capstan_DatasetCount(self);
        }
    }

    /// <summary>Changes each element. The function runs eagerly, in a scope of its own.</summary>
    /// <param name="function">It is not called for elements that later steps leave out by their place.</param>
    /// <param name="parallel">Whether to call it on a thread for each core. The order is kept.</param>
    public Dataset Map(Func<DatasetElement, IReadOnlyList<Operand>> function, bool parallel = false)
    {
        ArgumentNullException.ThrowIfNull(function);
        var body = DatasetCallbacks.Guarded((_, inputs) => function(new(inputs)));
        using var callback = Callback.Weak(body);
        using var starter = DatasetCallbacks.ThreadStarter();
        return Then((self, status) => Capstan_DatasetMap(self, callback, parallel ? -1 : 0, starter, status), body);
    }

    /// <summary>Changes each element, which is a pair such as features and a label.</summary>
    public Dataset Map(Func<Tensor, Tensor, (Tensor, Tensor)> function, bool parallel = false)
    {
        ArgumentNullException.ThrowIfNull(function);
        return Map(
            element =>
            {
                var (first, second) = element;
                return ListOf(function(first, second));
            },
            parallel);
    }

    /// <summary>Keeps the elements that a function accepts.</summary>
    public Dataset Filter(Func<DatasetElement, bool> predicate)
    {
        ArgumentNullException.ThrowIfNull(predicate);
        var body = DatasetCallbacks.Guarded((_, inputs) => [Tensor.Scalar(predicate(new(inputs)))]);
        using var callback = Callback.Weak(body);
        return Then((self, status) => Capstan_DatasetFilter(self, callback, status), body);
    }

    /// <summary>Keeps the pairs that a function accepts.</summary>
    public Dataset Filter(Func<Tensor, Tensor, bool> predicate)
    {
        ArgumentNullException.ThrowIfNull(predicate);
        return Filter(element =>
        {
            var (first, second) = element;
            return predicate(first, second);
        });
    }

    /// <summary>Gives each pass a new order. Tensors, arrays and image folders are shuffled whole, unread.</summary>
    /// <param name="bufferSize">
    /// How many elements to mix of a source that is read in order. 0 is 100,000 or 128 MiB, whichever is less.
    /// </param>
    /// <param name="seed">Without one, the orders follow the process's random seed.</param>
    public Dataset Shuffle(long bufferSize = 0, long? seed = null) =>
        Then((self, status) => Capstan_DatasetShuffle(self, seed.HasValue, seed ?? 0, bufferSize, status));

    /// <summary>Stacks elements along a new first axis. The last batch may be smaller, unless it is dropped.</summary>
    public Dataset Batch(int size, bool dropRemainder = false) =>
        Then((self, status) => Capstan_DatasetBatch(self, size, dropRemainder, status));

    /// <summary>Stacks elements, and pads each component at its ends to the largest shape in the batch.</summary>
    /// <param name="size">The number of elements in a batch.</param>
    /// <param name="dropRemainder">Whether to leave out a smaller last batch.</param>
    /// <param name="paddings">The value for each component. By default it is 0, or the empty string.</param>
    /// <param name="lengths">A fixed length for the first axis of each component, or -1 for the longest.</param>
    public Dataset PaddedBatch(
        int size, bool dropRemainder = false, double[]? paddings = null, long[]? lengths = null) =>
        Then((self, status) => Capstan_DatasetPaddedBatch(
            self, size, dropRemainder, paddings, paddings?.Length ?? 0, lengths, lengths?.Length ?? 0, status));

    /// <summary>Keeps the elements once they have been read: in memory, and past that on disk.</summary>
    public Dataset Cache() => Then(Capstan_DatasetCache);

    /// <summary>Runs the earlier steps, your functions included, on another thread and ahead of their use.</summary>
    /// <param name="count">How many elements ahead. 0 is 16 or 128 MiB, whichever is less.</param>
    public Dataset Prefetch(int count = 0)
    {
        using var starter = DatasetCallbacks.ThreadStarter();
        return Then((self, status) => Capstan_DatasetPrefetch(self, count, starter, status));
    }

    /// <summary>The first elements. To hold some back for validation, use <see cref="Split"/>.</summary>
    public Dataset Take(long count) => Then((self, status) => Capstan_DatasetTake(self, count, status));

    /// <summary>All but the first elements. After a shuffle it is an error: use <see cref="Split"/>.</summary>
    public Dataset Skip(long count) => Then((self, status) => Capstan_DatasetSkip(self, count, status));

    /// <summary>The elements that many times, or by default for ever. An earlier shuffle is new each time.</summary>
    public Dataset Repeat(long? times = null)
    {
        ArgumentOutOfRangeException.ThrowIfNegative(times ?? 0, nameof(times));
        return Then((self, status) => Capstan_DatasetRepeat(self, times ?? -1, status));
    }

    /// <summary>Of every <paramref name="count"/> elements, number <paramref name="index"/>.</summary>
    public Dataset Shard(int count, int index) =>
        Then((self, status) => Capstan_DatasetShard(self, count, index, status));

    /// <summary>Elements with the components of both datasets, until either ends.</summary>
    public Dataset Zip(Dataset other)
    {
        ArgumentNullException.ThrowIfNull(other);
        using var second = other.Handle.Use();
        return Then((self, status) => Capstan_DatasetZip(self, second, status), other._needs);
    }

    /// <summary>Two parts that never share an element, and are the same in every pass and every process.</summary>
    /// <param name="validationFraction">The second part's share, which is taken evenly from start to end.</param>
    /// <param name="seed">Chooses the elements.</param>
    public (Dataset Training, Dataset Validation) Split(double validationFraction, long seed = 0) => (
        Then((self, status) => Capstan_DatasetSplit(self, validationFraction, seed, false, status)),
        Then((self, status) => Capstan_DatasetSplit(self, validationFraction, seed, true, status)));

    /// <summary>The first element of a new pass. Its tensors belong to the current scope.</summary>
    public DatasetElement First()
    {
        using var pass = new Pass(this);
        return pass.Next() ?? throw new InvalidOperationException("The dataset is empty.");
    }

    /// <summary>Starts a pass. Disposing the enumerator stops its threads.</summary>
    public IEnumerator<DatasetElement> GetEnumerator() => new Pass(this);

    /// <inheritdoc/>
    IEnumerator IEnumerable.GetEnumerator() => GetEnumerator();

    /// <summary>Lets go of what it holds. Passes that have begun, and datasets made from it, go on.</summary>
    public void Dispose() => Handle.Dispose();

    private static Operand[] ListOf((Tensor, Tensor) pair) => [pair.Item1, pair.Item2];

    private Dataset Then(Func<nint, nint, nint> step, object? need = null)
    {
        using var self = Handle.Use();
        using var status = new Status();
        var handle = step(self, status);
        status.CheckUsage();
        return new(handle, _needs, need);
    }

    private sealed class Pass : IEnumerator<DatasetElement>
    {
        private readonly NativeHandle _handle;
        private TensorScope? _scope;
        private DatasetElement? _current;

        public Pass(Dataset dataset)
        {
            using var source = dataset.Handle.Use();
            using var status = new Status();
            _handle = new(status.Check(Capstan_NewPass(source, status)), &Capstan_DeletePass, nameof(Dataset));
            s_needs.Add(_handle, dataset._needs);
        }

        public DatasetElement Current => _current ?? throw new InvalidOperationException("There is no element here.");

        object IEnumerator.Current => Current;

        public DatasetElement? Next()
        {
            using var call = new NativeCall();
            using var pass = _handle.Use();
            using var status = new Status();
            var tensors = call.OwnList(status.Check(Capstan_PassNext(call.Frame, pass, status)));
            return tensors.Length > 0 ? new(tensors) : null;
        }

        public bool MoveNext()
        {
            _scope?.Dispose();
            _current = null;

            // The scope owns the element alone: the caller's loop body runs outside it.
            var callers = Ambient.Current;
            _scope = new TensorScope();
            try
            {
                _current = Next();
                return _current is not null;
            }
            finally
            {
                Ambient.Current = callers;
            }
        }

        public void Reset() => throw new NotSupportedException("Enumerate the dataset again for another pass.");

        public void Dispose()
        {
            _scope?.Dispose();
            _handle.Dispose();
        }
    }
}
