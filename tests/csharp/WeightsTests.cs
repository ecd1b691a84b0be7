namespace Capstan.Tests;

/// <summary>Adapters and safetensors files.</summary>
public sealed class WeightsTests : TestBase
{
    private static Tensor X => Tensor.From([1f, 2f], [1, 2]);

    [Fact]
    public void AdaptersTrainInAWarmStepAndLeaveTheBaseAlone()
    {
        using var model = new Linear();
        using var optimizer = new Adam(0.1);
        using var step = new TracedFunction(x =>
        {
            using var tape = new GradientTape();
            var loss = model.Call(x[0]).Square().Sum();
            optimizer.Minimize(tape, loss, model.TrainableVariables);
            return [loss];
        });
        step.Call(X);
        step.Call(X);
        model.SaveWeights(TempPath("base"));
        var before = model.Call(X).Square().Sum().ToScalar<float>();

        model.AttachAdapters(["w"], rank: 1);
        Assert.Equal(["w", "w.lora_a", "w.lora_b"], model.NamedVariables.Select(named => named.Path));
        Near(before, step.Call(X)[0]);
        Assert.True(step.Call(X)[0].ToScalar<float>() < before);
        var trained = model.Call(X).ToArray<double>();
        using (var adapters = model.GetAdapters())
        {
            new Checkpoint().Add("lora", adapters).Save(TempPath("lora"));
        }

        Assert.Equal(["lora/w.lora_a", "lora/w.lora_b"], Checkpoint.ReadKeys(TempPath("lora")));
        model.RemoveAdapters();
        Near(Safetensors.Read(TempPath("base"))["w"].ToArray<double>(), model.Variables.Single());

        model.AttachAdapters(["w"], rank: 1);
        using var again = model.GetAdapters();
        new Checkpoint().Add("lora", again).Restore(TempPath("lora"));
        model.MergeAdapters();
        Near(trained, model.Call(X), tolerance: 1e-5);
        Assert.Throws<InvalidOperationException>(model.MergeAdapters);
        Assert.Throws<ArgumentException>(() => model.AttachAdapters(["v"], rank: 1));
    }

    [Fact]
    public void AFrozenBaseHasNoSlotsAndAnUnfrozenOneDecaysWithoutItsAdapter()
    {
        using var model = new Linear();
        using var optimizer = new AdamW(learningRate: 0.5, weightDecay: 1);
        model.AttachAdapters(["w"], rank: 1);
        model.Variables[2].Assign(Tensor.Ones([1, 2]));
        new Checkpoint().Add("adam", optimizer, model).Save(TempPath("slots"));
        var keys = Checkpoint.ReadKeys(TempPath("slots"));
        Assert.Contains(keys, key => key.StartsWith("adam/w.lora_a/", StringComparison.Ordinal));
        Assert.DoesNotContain(keys, key => key.StartsWith("adam/w/", StringComparison.Ordinal));

        model.Trainable = true;
        optimizer.Apply([Tensor.Zeros([2, 2])], [model.Variables[0]]);
        model.RemoveAdapters();
        Near([0.5, 1, 1.5, 2], model.Variables[0]);
    }

    [Fact]
    public void SafetensorsHoldNamedTensorsInShardsAndLoadIntoALayer()
    {
        using var model = new Linear();
        var path = TempPath("model.safetensors");
        var notes = new Dictionary<string, string> { ["é"] = "1" };
        var tensors = new Dictionary<string, Tensor> { ["w"] = Tensor.Ones([2, 2], DataType.Float16), ["x"] = X };
        Safetensors.Write(path, tensors, notes, maxShardBytes: 8);
        Assert.Equal(["w", "x"], Safetensors.ReadNames(path + ".index.json"));
        Assert.Equal(notes, Safetensors.ReadMetadata(path));
        Near([1, 2], Safetensors.Read(path, ["x"]).Single().Value);
        Assert.Throws<NotFoundException>(() => Safetensors.Read(path, ["x", "y"]));

        var error = Assert.Throws<InvalidArgumentException>(() => model.LoadWeights(path));
        Assert.Contains("x: float32[1,2]", error.Message, StringComparison.Ordinal);
        Near([7, 10], model.Call(X));
        model.LoadWeights(path, skip: ["x"]);
        Near([3, 3], model.Call(X));
    }

    private sealed class Linear : Layer
    {
        private readonly Variable _w;

        public Linear() => _w = AddVariable("w", new Variable(Tensor.From([1f, 2f, 3f, 4f], [2, 2])));

        public override Tensor Call(Operand input, bool training = false) => input.MatMul(_w);
    }
}
