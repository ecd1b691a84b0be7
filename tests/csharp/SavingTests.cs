using System.Text;
using System.Text.Json;

namespace Capstan.Tests;

public sealed class SavingTests : TestBase
{
    public static TheoryData<string> SavedModels =>
        [.. Directory.GetDirectories(ModelPath("saved")).Select(path => Path.GetFileName(path))];

    [Theory]
    [MemberData(nameof(SavedModels))]
    public void AModelFromPythonHasPythonsGradients(string name)
    {
        using var json = JsonDocument.Parse(File.ReadAllText(ModelPath($"saved/{name}/expected.json")));
        var expected = json.RootElement.GetProperty("gradients");
        var call = json.RootElement.GetProperty("calls")[0];
        using var model = SavedModel.Load(ModelPath($"saved/{name}"));
        var signature = model.Signatures[call.GetProperty("signature").GetString()!];

        using var tape = new GradientTape(persistent: true);
        var feeds = call.GetProperty("feeds").EnumerateArray();
        var outputs = signature.CallByName(
            [.. feeds.Select(feed => (feed.GetProperty("name").GetString()!, Parse(feed.GetProperty("value"))))]);
        var loss = outputs[expected.GetProperty("output").GetString()!].Square().Sum();

        Assert.NotEmpty(expected.GetProperty("by_checkpoint_key").EnumerateObject());
        foreach (var entry in expected.GetProperty("by_checkpoint_key").EnumerateObject())
        {
            var key = entry.Value.TryGetProperty("object_graph_key", out var inObjectGraph)
                ? inObjectGraph.GetString()!
                : entry.Name;
            var gradient = tape.Gradient(loss, model.GetVariable(key.Replace("/.ATTRIBUTES/VARIABLE_VALUE", "")));
            if (entry.Value.GetProperty("value") is { ValueKind: JsonValueKind.Object } value)
            {
                Near(Parse(value).ToArray<double>(), gradient, tolerance: 1e-4);
            }
            else
            {
                Assert.Null(gradient);
            }
        }
    }

    [Fact]
    public void EveryEntryPointOfAKerasModelUsesItsNewWeights()
    {
        var features = Tensor.Ones([1, 6]);
        var model = SavedModel.Load(ModelPath("saved/keras_mlp"), tags: ["serve"]);
        var serve = model.Signatures["serve"];
        Assert.Equal(["features"], serve.InputNames);
        Assert.Equal([new TensorSpec(DataType.Float32, [-1, 6])], serve.InputSpecs);
        Assert.Equal(
            ("variables/0", "sequential/dense/kernel"),
            model.NamedVariables.Select(named => (named.Key, named.Variable.Name)).First());
        foreach (var variable in model.TrainableVariables)
        {
            variable.Assign(variable * 0);
        }

        model.Save(TempPath("zeroed"));
        model.Dispose();
        Assert.Throws<ObjectDisposedException>(() => serve.Call(features));

        using var saved = SavedModel.Load(TempPath("zeroed"));
        Assert.All(
            [.. saved.Signatures.Values, saved.Functions["serve"]],
            function => Near([0.25, 0.25, 0.25, 0.25], function.Call(features)[0]));
        Assert.ThrowsAny<CapstanException>(() => saved.Functions["serve"].WithFlag("absent", true));
    }

    [Fact]
    public void ACheckpointRestoresALayerWhollyOrNotAtAll()
    {
        var (prefix, input) = (TempPath("deep/model"), Tensor.Ones([1, 3]));
        using Sequential original = new(new Dense(2)), copy = new(new Dense(2)), wider = new(new Dense(5));
        var expected = original.Call(input).ToArray<double>();
        new Checkpoint().Add("net", original).Save(prefix);
        Assert.Contains(Checkpoint.ReadKeys(prefix), key => key.StartsWith("net/0/kernel", StringComparison.Ordinal));
        Near(original.Variables[0].ToArray<double>(), Checkpoint.ReadTensor(prefix, "net/0/kernel"));

        var checkpoint = new Checkpoint().Add("net", copy);
        Assert.Throws<InvalidOperationException>(() => checkpoint.Restore(prefix));
        copy.Call(input);
        checkpoint.Restore(prefix);
        Near(expected, copy.Call(input));

        wider.Call(input);
        Assert.Throws<InvalidArgumentException>(() => new Checkpoint().Add("net", wider).Restore(prefix));

        var data = $"{prefix}.data-00000-of-00001";
        File.WriteAllBytes(data, [.. File.ReadAllBytes(data).Select(value => (byte)~value)]);
        Assert.Contains(data.Replace('\\', '/'), Assert.Throws<DataLossException>(() => checkpoint.Restore(prefix)).Message);
        Near(expected, copy.Call(input));
    }

    [Theory]
    [InlineData(false)]
    [InlineData(true)]
    public void ATracedHistogramUnderNestedTapesGoesToTheDefaultWriterAndChangesNoGradient(bool jitCompile)
    {
        static Tensor Cube(Tensor x)
        {
            Summary.Histogram("x", x, buckets: 3);
            return x.Pow(3);
        }

        using var step = new Variable(7L);
        using var writer = new SummaryWriter(TempPath("log")) { Step = step };
        using var function = new TracedFunction(
            x => [GradientOf(x => GradientOf(Cube, x), x[0])], jitCompile: jitCompile);
        var input = Tensor.From([1f, 2f]);
        function.Call(input);
        using (writer.AsDefault())
        {
            Near([6, 12], function.Call(input)[0]);
            step.AssignAdd(1);
            Summary.Text("note", "héllo");
        }

        Summary.Scalar("nowhere", 1, step: 0);
        writer.Flush();
        var events = EventFile.Read(writer.Path)[1..];
        Assert.Equal([("x", 7), ("note", 8)], events.Select(item => (item.Tag, item.Step)));
        Assert.Equal(3 * 3 * sizeof(double), events[0].Content.Length);
        Assert.Equal("héllo", Encoding.UTF8.GetString(events[1].Content));
    }

    private static Tensor Parse(JsonElement tensor)
    {
        Shape shape = [.. tensor.GetProperty("shape").EnumerateArray().Select(dim => dim.GetInt64())];
        var dataType = Enum.Parse<DataType>(tensor.GetProperty("dtype").GetString()!, ignoreCase: true);
        var values = tensor.GetProperty("values").EnumerateArray();
        return dataType switch
        {
            DataType.String =>
                Tensor.FromByteStrings([.. values.Select(value => Convert.FromHexString(value.GetString()!))], shape),
            DataType.Bool => Tensor.From([.. values.Select(value => value.GetBoolean())], shape),
            _ => Tensor.From([.. values.Select(value => value.GetDouble())], shape).Cast(dataType),
        };
    }

    [Fact]
    public void AnOptimizersStateFollowsItsVariableWhenAnotherIsFrozen()
    {
        using var model = new Sequential(new Dense(2), new Dense(2));
        using var optimizer = new Adam();
        using var tape = new GradientTape();
        optimizer.Minimize(tape, model.Call(Tensor.From([1f, 2f], [1, 2])));
        new Checkpoint().Add("adam", optimizer, model).Save(TempPath("all"));

        model.Variables[0].Trainable = model.Variables[1].Trainable = false;
        using var resumed = new Adam();
        var checkpoint = new Checkpoint().Add("adam", resumed, model);
        checkpoint.Restore(TempPath("all"));
        checkpoint.Save(TempPath("part"));
        foreach (var key in new[] { "adam/0/kernel/m", "adam/1/kernel/m" })
        {
            Near(
                Checkpoint.ReadTensor(TempPath("all"), key).ToArray<double>(),
                Checkpoint.ReadTensor(TempPath("part"), key));
        }
    }

    [Fact]
    public void ALayerThatLacksASavedVariableIsNotRestored()
    {
        using Lazy original = new(), copy = new();
        original.Call(Tensor.Ones([1]));
        original.Variables[0].Assign(Tensor.From([9f]));
        new Checkpoint().Add("net", original).Save(TempPath("lazy"));
        var checkpoint = new Checkpoint().Add("net", copy);
        Assert.Contains(
            "'net/w'", Assert.Throws<InvalidArgumentException>(() => checkpoint.Restore(TempPath("lazy"))).Message);
        copy.Call(Tensor.Ones([1]));
        checkpoint.Restore(TempPath("lazy"));
        Near([9], copy.Call(Tensor.Ones([1])));

        using var unbuilt = new Sequential(new Flatten(), new Dense(1));
        Assert.StartsWith(
            "Sequential/1 ",
            Assert.Throws<InvalidOperationException>(() => new Checkpoint().Add("net", unbuilt).Save("")).Message);
    }

    private sealed class Lazy : Layer
    {
        private Variable? _weight;

        public override Tensor Call(Operand input, bool training = false) =>
            input * (_weight ??= AddVariable("w", new Variable(Tensor.Ones(input.Shape))));
    }
}
