using System.Runtime.CompilerServices;

namespace Capstan.Tests;

public sealed class DatasetTests : TestBase
{
    [Fact]
    public void StepsChain()
    {
        using var rows = Dataset.FromTensors(Tensor.Range(0, 10), Tensor.Range(10, 20));
        using var zipped = rows.Zip(rows);
        Assert.Equal((10, 4), (zipped.Count, zipped.First().Count));

        var odd = Numbers(10).Filter(element => element[0].ToArray<int>()[0] % 2 == 1);
        Assert.Null(odd.Count);
        Assert.Equal([3, 7, 3, 7], Values(odd.Skip(1).Take(3).Shard(2, 0).Repeat(2).Batch(3).Prefetch()));
        Assert.True(odd.Repeat().IsEndless);
        Assert.Equal(Values(odd.Shuffle(seed: 1)), Values(odd.Shuffle(seed: 1)));
        Assert.Throws<ArgumentException>(() => odd.Batch(0));
        var (training, validation) = Numbers(10).Shuffle().Split(0.2);
        Assert.Equal(Enumerable.Range(0, 10), Values(training).Concat(Values(validation)).Order());
        var lists = Dataset.From<int[]>([[1], [2, 3]], row => [Tensor.From(row)]);
        Assert.Equal([1, -1, 2, 3], Values(lists.PaddedBatch(2, paddings: [-1])));
    }

    [Fact]
    public void AnElementIsFreedAsTheLoopMovesOnUnlessItIsKept()
    {
        var seen = new List<Tensor>();
        foreach (var (x, y) in Numbers(3).Zip(Numbers(3)).Map((x, y) => (x * 2, y)))
        {
            Assert.All(seen.Where((_, i) => i % 3 == 0), earlier => Assert.True(earlier.IsDisposed));
            seen.AddRange([x, y.MoveToOuterScope(), x + y]);
        }

        Assert.Equal([true, false, false], seen[6..].Select(tensor => tensor.IsDisposed));
        Near(6, seen[8]);
    }

    [Fact]
    public void AnExceptionComesBackAsItWasThrownFromAnyThread()
    {
        var errors = Enumerable.Range(0, 500).Select(_ => new FormatException("bad row")).ToArray();
        IReadOnlyList<Operand> FailFromThree(int i) => i < 3 ? [Tensor.Scalar(i)] : throw errors[i];
        var source = Dataset.From(Enumerable.Range(0, 500), FailFromThree);
        var mapped = Numbers(500).Map(element => FailFromThree(element[0].ToArray<int>()[0]), parallel: true);
        foreach (var dataset in new[] { source, source.Prefetch(), mapped, mapped.Prefetch(400) })
        {
            Assert.Same(errors[3], Assert.Throws<FormatException>(() => Values(dataset)));
        }

        Assert.Contains(nameof(FailFromThree), errors[3].StackTrace, StringComparison.Ordinal);
    }

    [Fact]
    public void PrefetchReadsAheadOnAnotherThreadAndABreakEndsTheSource()
    {
        using var ahead = new ManualResetEventSlim();
        var ended = false;
        IEnumerable<(Tensor, Tensor)> Pairs()
        {
            try
            {
                for (var i = 0; ; i++)
                {
                    if (i == 3)
                    {
                        ahead.Set();
                    }

                    yield return (Tensor.Scalar(i), Tensor.Scalar("label"));
                }
            }
            finally
            {
                ended = true;
            }
        }

        foreach (var _ in Dataset.From(Pairs()).Prefetch())
        {
            Assert.True(ahead.Wait(TimeSpan.FromSeconds(30)));
            break;
        }

        Assert.True(ended);
    }

    [Fact]
    public void ASourceThatCanBeReadOnceIsAnErrorTheSecondTimeUnlessCached()
    {
        static Dataset Once()
        {
            var queue = new Queue<int>([1, 2]);
            var turns = Enumerable.Range(0, 9).TakeWhile(_ => queue.Count > 0);
            return Dataset.From(turns, _ => [Tensor.Scalar(queue.Dequeue())]);
        }

        var error = Assert.Throws<FailedPreconditionException>(() => Values(Once().Repeat(2)));
        Assert.Contains("only once", error.Message, StringComparison.Ordinal);
        using var cached = Once().Cache();
        Assert.Equal([1, 2, 1, 2], Values(cached).Concat(Values(cached)));
    }

    [Fact]
    public void AnAsynchronousStreamIsASource()
    {
        static async IAsyncEnumerable<int> Items()
        {
            yield return 1;
            await Task.Yield();
            yield return 2;
        }

        Assert.Equal([1, 2, 1, 2], Values(Dataset.FromAsync(Items(), i => [Tensor.Scalar(i)]).Repeat(2)));
    }

    [Fact]
    public void APassOutlivesItsDatasetAndAForgottenOneIsCollected()
    {
        using (var pass = StartAndForget(out var owner))
        {
            Collect();
            Assert.True(pass.MoveNext());
            Near(2, pass.Current[0]);
            Assert.True(owner.IsAlive);
        }

        var forgotten = ForgetAPass();
        for (var i = 0; i < 100 && forgotten.IsAlive; i++)
        {
            Collect();
        }

        Collect();
        Assert.False(forgotten.IsAlive);
    }

    [Fact]
    public void FilesAreSources()
    {
        Directory.CreateDirectory(TempPath("roses"));
        File.Copy(Sample("images/turned6.jpg"), TempPath("roses/été.JPG"));
        using var images = Dataset.FromImageFolder(TempPath(""), size: (6, 4), classNames: ["daisies", "roses"]);
        Assert.Equal(["daisies", "roses"], images.ClassNames);
        var (image, label) = images.First();
        Near(1, label);
        Assert.Equal(Images.Read(TempPath("roses/été.JPG"), (6, 4)).ToArray<float>(), image.ToArray<float>());
        var grey = Images.Decode(File.ReadAllBytes(Sample("images/plain.bmp")), channels: 1);
        Assert.Equal(Shape.Create(8, 12, 1), grey.Shape);

        System.IO.Compression.ZipFile.ExtractToDirectory(Sample("pairs.npz"), TempPath(""));
        Assert.Equal(Enumerable.Range(0, 10), Values(Dataset.FromNpz(Sample("pairs.npz"), "y")));
        Assert.Equal(Enumerable.Range(0, 20), Values(Dataset.FromNpy(TempPath("x.npy"), TempPath("y.npy"))));
        Near(NumPy.ReadNpz(Sample("pairs.npz"))["x"].ToArray<double>(), NumPy.ReadNpy(TempPath("x.npy")));

        using var examples = Dataset.FromTFRecords(
            Sample("examples.gz"),
            Feature.Integers("tokens", [-1]),
            Feature.Floats("absent", [2], defaultValue: 7),
            Feature.Image("image", 5));
        Assert.Equal([1, 1, 2, 1, 2, 3], Values(examples));
        Near([7, 7], examples.First()[1]);
        Assert.Equal(Shape.Create(5, 5, 3), examples.First()[2].Shape);
    }

    private static string Sample(string name) => ModelPath($"../datasets/{name}");

    private static Dataset Numbers(int count) => Dataset.From(Enumerable.Range(0, count), i => [Tensor.Scalar(i)]);

    private static int[] Values(Dataset dataset) => [.. dataset.SelectMany(element => element[0].ToArray<int>())];

    [MethodImpl(MethodImplOptions.NoInlining)]
    private static IEnumerator<DatasetElement> StartAndForget(out WeakReference owner)
    {
        var holder = new Dataset[1];
        owner = new(holder);
        using var dataset = holder[0] = Numbers(100).Map(element => [element[0] + holder.Length + 1]).Prefetch();
        return dataset.GetEnumerator();
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    private static WeakReference ForgetAPass()
    {
        Assert.True(StartAndForget(out var owner).MoveNext());
        return owner;
    }
}
