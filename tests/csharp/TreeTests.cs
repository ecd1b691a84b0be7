namespace Capstan.Tests;

/// <summary>Models as trees: freezing, sharing, users' layers and loaded models. TreeTest.java has the same.</summary>
public sealed class TreeTests : TestBase
{
    private static Tensor Pair => Tensor.From([2f, 6f], [2, 1]);

    [Fact]
    public void Scenario16AFrozenBatchNormalizationUsesAndKeepsItsMovingStatistics()
    {
        using var norm = new BatchNormalization(momentum: 0.5) { Trainable = false };
        Near([1.999, 5.997], norm.Call(Pair, training: true), tolerance: 1e-5);
        Near([0], norm.Variables[2]);
        Assert.Empty(norm.TrainableVariables);

        norm.Trainable = true;
        norm.Call(Pair, training: true);
        Near([2], norm.Variables[2]);
        norm.Variables.ToList().ForEach(variable => variable.Trainable = true);
        Assert.Equal(["gamma", "beta"], norm.TrainableVariables.Select(variable => variable.Name));
    }

    [Fact]
    public void FreezingReachesAPathAndLeavesStateAndConstantsAlone()
    {
        using var model = new Sequential(new Stateful(), new Sequential(new Dense(1), new Dense(1)));
        model.Build(new TensorSpec(DataType.Float32, [-1, 1]));
        model.Trainable = false;
        model.SetTrainable("1/1", true);
        Assert.Equal(["1/1/kernel", "1/1/bias"], TrainablePaths(model));
        model.Trainable = true;
        model.SetTrainable("1/0/bias", false);
        Assert.Equal(["1/0/kernel", "1/1/kernel", "1/1/bias"], TrainablePaths(model));
        model.Variables.ToList().ForEach(variable => variable.Trainable = true);
        Assert.Equal("0/constant", TrainablePaths(model).Single(path => path[0] == '0'));
        Assert.Contains("'1/2'", Assert.Throws<ArgumentException>(() => model.SetTrainable("1/2", false)).Message);
    }

    [Fact]
    public void LayersTakeAndGiveSeveralTensors()
    {
        using var twice = new Sequential(new SumAndDifference(), new SumAndDifference());
        using var tape = new GradientTape();
        var x = Tensor.Scalar(5f);
        tape.Watch(x);
        var outputs = twice.CallAll([x, Tensor.Scalar(3f)]);
        Near([10, 6], Tensor.Stack(outputs));
        Near(2, tape.Gradient(outputs[0], x));

        using var recurrent = new Sequential(new Lstm(3), new Dense(2));
        Assert.Equal(Shape.Create(1, 2), recurrent.CallAll([Tensor.Ones([1, 4, 5])]).Single().Shape);
        using var narrow = new Sequential(new SumAndDifference(), new Dense(1));
        Assert.Contains("Dense: got 2", Assert.Throws<InvalidArgumentException>(() => narrow.CallAll([x, x])).Message);
        using var empty = new Empty();
        Assert.Contains("must override", Assert.Throws<InvalidOperationException>(() => empty.Call(x)).Message);
    }

    [Fact]
    public void ASharedLayerIsSavedOnceAndLivesWhileEitherModelNeedsIt()
    {
        var shared = new Dense(1, initializer: Initializer.Ones);
        var first = new Sequential(shared, shared);
        using var second = new Sequential(new Flatten(), shared);
        first.Call(Pair);
        Assert.Equal(2, first.TrainableVariables.Count);
        new Checkpoint().Add("first", first).Add("second", second).Save(TempPath("both"));
        Assert.Single(Checkpoint.ReadKeys(TempPath("both")), key => key.EndsWith("kernel", StringComparison.Ordinal));

        first.Dispose();
        shared.Dispose();
        second.Variables[0].Assign(Tensor.Zeros([1, 1]));
        new Checkpoint().Add("second", second).Restore(TempPath("both"));
        Near([2, 6], second.Call(Pair));
        second.Dispose();
        Assert.Throws<ObjectDisposedException>(() => shared.Call(Pair));
    }

    [Fact]
    public void ALayerThatContainsOrCallsItselfIsAnError()
    {
        Layer? model = null;
        var inner = new Lambda(x => model!.Call(x));
        using var outer = model = new Sequential(inner);
        Assert.Contains("contain itself", Assert.Throws<ArgumentException>(() => inner.Adopt(outer)).Message);
        Assert.Throws<ResourceExhaustedException>(() => outer.Call(Pair));
    }

    [Fact]
    public void AForgottenPartIsNamedWithTheCure()
    {
        using var head = new Dense(1);
        using var weight = new Variable(1f, "gain");
        using var direct = new Forgetful([head], null);
        var message = Assert.Throws<InvalidOperationException>(() => direct.TrainableVariables).Message;
        Assert.Matches("Forgetful uses the Dense in its field 'layers'.*AddLayer", message);
        head.Trainable = false;
        Assert.Empty(direct.TrainableVariables);

        using var nested = new Sequential(new Forgetful([], weight));
        Assert.Contains("field 'gain'", Assert.Throws<InvalidOperationException>(() => nested.Variables).Message);

        using var hidden = new Sequential(new Lambda(x => x * weight));
        hidden.Call(Pair);
        Assert.Contains("Lambda uses 'gain'", Assert.Throws<InvalidOperationException>(() => hidden.Variables).Message);

        var tied = new Dense(1);
        using var whole = new Sequential(tied, new Forgetful([tied, new Dropout(0.5)], null));
        whole.Call(Pair);
        Assert.Equal(2, whole.Layers[0].Variables.Count + whole.Layers[1].Variables.Count);
    }

    [Fact]
    public void AHalfBuiltModelGivesNoPartialList()
    {
        using var model = new Sequential(new Dense(1), new Sequential(new Dense(1)));
        model.Layers[0].Call(Pair);
        var error = Assert.Throws<InvalidOperationException>(() => model.TrainableVariables);
        Assert.Matches("Sequential/1/0 .*Dense.*call or build", error.Message);
        model.Layers[1].Trainable = false;
        Assert.Equal(2, model.TrainableVariables.Count);
    }

    [Fact]
    public void AListFromBeforeAnUnfreezeIsRefused()
    {
        using var model = new Sequential(new Dense(1) { Trainable = false }, new Dense(1));
        using var optimizer = new Sgd();
        model.Call(Pair);
        var variables = model.TrainableVariables;
        model.Trainable = true;
        using var tape = new GradientTape(persistent: true);
        var loss = model.Call(Pair);
        var error = Assert.Throws<FailedPreconditionException>(() => optimizer.Minimize(tape, loss, variables));
        Assert.Contains("'0/kernel' would not be trained", error.Message);
        optimizer.Minimize(tape, loss, model.Layers[1].TrainableVariables);
        Assert.Equal(1, optimizer.Iterations);
    }

    [Fact]
    public void ALoadedModelIsALayerThatIsFrozenCheckpointedAndSavedWithTheRest()
    {
        using var model = new Sequential(SavedModel.Load(ModelPath("saved/keras_mlp")), new Dense(1));
        using var optimizer = new Adam(0.1);
        var x = Tensor.Ones([2, 6]);
        model.Layers[0].Trainable = false;
        model.SetTrainable("sequential/dense", true);
        model.Call(x);
        Assert.Equal(["0/variables/0", "0/variables/1", "1/kernel", "1/bias"], TrainablePaths(model));
        var checkpoint = new Checkpoint().Add("model", model).Add("adam", optimizer, model);
        checkpoint.Save(TempPath("start"));
        var before = model.Variables.Select(variable => variable.ToArray<float>()).ToList();
        using (var tape = new GradientTape())
        {
            optimizer.Minimize(tape, model.Call(x, training: true), model.TrainableVariables);
        }

        Assert.Equal(
            model.Variables.Select(variable => variable.Trainable),
            model.Variables.Select((variable, i) => !variable.ToArray<float>().SequenceEqual(before[i])));

        using var predict = new TracedFunction(x => [model.Call(x[0])], signature: [new(DataType.Float32, [-1, 6])]);
        using var saved = new SavedModel();
        saved.AddVariables("model", model);
        saved.AddFunction("predict", predict);
        saved.Save(TempPath("whole"));
        using var loaded = SavedModel.Load(TempPath("whole"));
        Near(model.Call(x).ToArray<double>(), loaded.Call(x));
        Assert.Equal(4, loaded.TrainableVariables.Count);

        checkpoint.Restore(TempPath("start"));
        Assert.Equal(before, model.Variables.Select(variable => variable.ToArray<float>()));
    }

    [Fact]
    public void ManyVariablesAreListedInOrder()
    {
        using var model = new Sequential(Enumerable.Range(0, 10_000).Select(_ => new Stateful()));
        Assert.Equal("9999/average", model.NamedVariables[^1].Path);
        Assert.Equal(20_000, model.Variables.Distinct().Count());
    }

    [Fact]
    public void CausalAttentionFromTheLastQueriesIsThoseRowsOfTheWhole()
    {
        using var attention = new MultiHeadAttention(2, 3, causal: true);
        var history = RandomTensors.Normal([1, 5, 4]);
        var whole = attention.Call(history);
        foreach (var start in new[] { 4, 2 })
        {
            Near(whole[.., start..].ToArray<double>(), attention.Attend(history[.., start..], history), 1e-5);
        }
    }

    private static IEnumerable<string> TrainablePaths(Layer layer) =>
        layer.NamedVariables.Where(named => named.Variable.Trainable).Select(named => named.Path);

    private sealed class Empty : Layer;

    private sealed class Lambda(Func<Operand, Tensor> function) : Layer
    {
        public override Tensor Call(Operand input, bool training = false) => function(input);

        public void Adopt(Layer part) => AddLayer("part", part);
    }

    private sealed class Forgetful(List<Layer> layers, Variable? gain) : Layer
    {
        public override Tensor Call(Operand input, bool training = false) =>
            layers.Aggregate(input * (gain ?? (Operand)1), (x, layer) => layer.Call(x));
    }

    private sealed class SumAndDifference : Layer
    {
        protected override IReadOnlyList<Operand> Forward(Tensor[] inputs, bool training) =>
            [inputs[0] + inputs[1], inputs[0] - inputs[1]];
    }

    private sealed class Stateful : Layer
    {
        public Stateful()
        {
            AddVariable("constant", new Variable(1f, trainable: false));
            AddState("average", new Variable(0f));
        }

        public override Tensor Call(Operand input, bool training = false) => input * 1;
    }
}
