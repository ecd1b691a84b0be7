namespace Capstan.Tests;

/// <summary>The surface of the layers, as in LayerTest.java. tests/native/layers checks their values.</summary>
public sealed class LayerTests : TestBase
{
    [Theory]
    [InlineData(false)]
    [InlineData(true)]
    public void AMaskPassesThroughAUsersOwnCode(bool traced)
    {
        using var model = new Classifier();
        var plain = model.Call(Tensor.From([3, 1]).Reshape(1, 2)).ToArray<double>();
        Near(plain, Run(traced, x => model.Call(x), Tensor.From([3, 1, 0, 0]).Reshape(1, 4)), 1e-5);
    }

    [Fact]
    public void ALostMaskIsAnErrorUntilItIsGivenBackOrDropped()
    {
        using var pool = new GlobalAveragePool();
        var x = Tensor.From([1f, 3f, 8f]).Reshape(1, 3, 1);
        Assert.Null(x.GetMask());
        var masked = x.WithMask(Tensor.From([true, true, false]).Reshape(1, 3));
        var gathered = masked.Gather(Tensor.From([0, 1, 2]), axis: 1);
        Assert.Contains("lost in Gather", Assert.Throws<InvalidArgumentException>(() => pool.Call(gathered)).Message);
        Near([2], pool.Call(gathered.WithMask(masked.GetMask())));
        Near([4], pool.Call(gathered.WithoutMask()));
    }

    [Fact]
    public void SizesHaveANumberForEachAxis()
    {
        using var model = new Sequential(
            new Conv3D(4, (1, 2, 3), groups: 2), new UpSampling3D((1, 1, 3)), new MaxPool3D(2), new GroupNormalization(2));
        Assert.Equal("[1,2,1,3,4]", model.Call(Tensor.Ones([1, 4, 4, 4, 2])).Shape.ToString());
    }

    [Fact]
    public void DecodingGivesTheLastStepOfTheWholePass()
    {
        using var attention = new GroupedQueryAttention(4, 2, 2, causal: true, rotaryBase: 100);
        var x = RandomTensors.Normal([1, 3, 4]);
        var (_, keys, values) = attention.Decode(x[.., ..2]);
        Near(attention.Call(x)[.., 2..].ToArray<double>(), attention.Decode(x[.., 2..], keys, values).Output, 1e-5);
    }

    [Fact]
    public void WrappersOwnTheirPartsAndOfferTheirStates()
    {
        var lstm = new Lstm(2, returnSequences: true);
        var both = new Bidirectional(lstm, MergeMode.Sum);
        using (var model = new Residual(both, shortcut: new Dense(2)))
        {
            var x = Tensor.Ones([1, 3, 5]);
            Assert.Equal("[1,3,2]", model.Call(x).Shape.ToString());
            Assert.Equal("inner/backward/kernel", model.NamedVariables[3].Path);
            var (first, states) = both.CallWithState(x);
            Assert.Equal(4, states.Length);
            Assert.NotEqual(first.ToArray<float>(), both.CallWithState(x, states).Output.ToArray<float>());
        }

        Assert.Throws<ObjectDisposedException>(() => lstm.Variables);
    }

    [Fact]
    public void APenaltyIsOneCallAndHasAGradient()
    {
        using var model = new Dense(1, initializer: Initializer.Ones);
        model.Call(Tensor.Ones([1, 3]));
        Near(0, model.RegularizationLoss());
        model.Regularize(new Regularizer(0.5, 2));
        using var tape = new GradientTape();
        var penalty = model.RegularizationLoss();
        Near(7.5, penalty);
        Near([4.5, 4.5, 4.5], tape.Gradient(penalty, model.Variables[0]));
        Assert.Throws<ArgumentException>(() => model.Regularize(Regularizer.L2(-1)));
    }

    private sealed class Classifier : Layer
    {
        private readonly Embedding _tokens;
        private readonly Sequential _rest;

        public Classifier()
        {
            _tokens = AddLayer("tokens", new Embedding(4, 4, maskZero: true));
            _rest = AddLayer("rest", new Sequential(new TransformerBlock(2, 3), new Gru(2)));
        }

        public override Tensor Call(Operand input, bool training = false) =>
            _rest.Call((_tokens.Call(input) * 20) + 1, training);
    }
}
