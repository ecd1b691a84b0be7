namespace Capstan.Tests;

public sealed class MetricTests : TestBase
{
    private static Tensor Logits => Tensor.From([2f, 0, 1, 0, 3, 1, 0, 1, 2], [3, 3]);

    [Fact]
    public void MetricsCountAcrossBatchesEagerlyAndInATrace()
    {
        using var accuracy = new Accuracy(ignoreIndex: -1);
        using var confusion = new ConfusionMatrix(ignoreIndex: -1, name: "mistakes");
        using var step = new TracedFunction(x =>
        {
            accuracy.Update(x[0], x[1]);
            confusion.Update(x[0], x[1]);
            Assert.Throws<FailedPreconditionException>(() => accuracy.Result());
            return [];
        });
        step.Call(Tensor.From([0, 2, -1]), Logits);
        step.Call(Tensor.From([0, 1, 2]), Logits);
        accuracy.Update(Tensor.From([1, 0, 0]), Logits, weights: Tensor.From([3, 0, 0]));

        Assert.Equal(0.5, accuracy.Result());
        Near([2, 0, 0, 0, 1, 0, 0, 1, 1], confusion.ResultTensor(overRanks: true));
        Assert.Contains("mistakes", Assert.Throws<InvalidOperationException>(() => confusion.Result()).Message);
        accuracy.Reset();
        Assert.Equal(double.NaN, accuracy.Result());
        Assert.Equal("top_2_accuracy", new TopKAccuracy(2).Name);
    }

    [Fact]
    public void OwnMetricsAndLossesSurviveACollectionAndPassOnTheirExceptions()
    {
        var limit = 1.5;
        using var close = Metric.From("close", (labels, y) => (y - labels).Abs() < limit);
        using var gap = Metric.From("gap", (labels, y) => [labels, y], means => means[1] - means[0]);
        using var cubic = Loss.From((labels, y) => (y - labels).Pow(3));
        using var broken = Metric.From("broken", (_, _) => throw new TimeoutException($"{limit}"));
        Collect();
        var (truth, guesses) = (Tensor.From([1f, 1f]), Tensor.From([2f, 4f]));
        close.Update(truth, guesses);
        gap.Update(truth, guesses);

        Assert.Equal((0.5, 2.0), (close.Result(), gap.Result()));
        Near([1.5, 13.5], GradientOf(y => cubic.Call(truth, y), guesses));
        Assert.Throws<TimeoutException>(() => broken.Update(truth, guesses));
    }

    [Fact]
    public void ALossObjectGivesWhatItsFunctionDoes()
    {
        var labels = Tensor.From([0, -100, 1]);
        using var loss = new SparseCategoricalCrossEntropy(labelSmoothing: 0.1, ignoreIndex: -100);
        var wanted = Losses.SparseCategoricalCrossEntropy(
            Tensor.From([0, 1]), Logits[Subscript.Slice(step: 2)], labelSmoothing: 0.1);
        Near(wanted.ToScalar<double>(), loss.Call(labels, Logits));
        Assert.Equal("sparse_categorical_cross_entropy", loss.Name);
        Assert.Throws<InvalidArgumentException>(() => new BinaryCrossEntropy(labelSmoothing: 2));
    }

    [Fact]
    public void LazyAdamLeavesARowAloneThatAStepDoesNotUse()
    {
        using var table = new Variable(Tensor.Zeros([3]));
        using var optimizer = new LazyAdam(0.5, epsilon: 0);
        foreach (var row in new[] { 0, 2 })
        {
            using var tape = new GradientTape();
            optimizer.Minimize(tape, table[Tensor.From([row])].Sum(), [table]);
        }

        Near([-0.5, 0], table[..2], 1e-4);
    }
}
