using System.IO.Compression;

namespace Capstan.Tests;

/// <summary>What a model's files must keep, and which files load.</summary>
public sealed class ModelFilesTests : TestBase
{
    private static readonly TensorSpec s_scalar = new(DataType.Float32, Shape.Scalar);

    [Theory]
    [InlineData("keras3_frozen")]
    [InlineData("tf_keras_frozen")]
    public void WeightsThatKerasFrozeLoadFrozenAndAreSavedAsTheyThenAre(string name)
    {
        using var model = SavedModel.Load(Fixture(name));
        Assert.Equal(["head/kernel", "head/bias"], model.TrainableVariables.Select(v => v.Name.Replace("net/", "")));
        foreach (var variable in model.Variables.Where(v => v.Name.Contains("late/", StringComparison.Ordinal)))
        {
            variable.Trainable = true;
        }

        model.Save(TempPath("thawed"));
        using var saved = SavedModel.Load(TempPath("thawed"));
        Assert.Equal(4, saved.TrainableVariables.Count);
    }

    [Theory]
    [InlineData("keras3_frozen")]
    [InlineData("tf_keras_frozen")]
    public void UnfreezingAKerasModelTrainsItsWeightsAndNotItsStatistics(string name)
    {
        using var model = new Sequential(SavedModel.Load(Fixture(name)), new Dense(1));
        using var optimizer = new Sgd(0.1);
        var x = Tensor.From(new float[,] { { 1, 2 }, { 3, 5 } });
        model.Call(x);
        Assert.Equal(4, model.TrainableVariables.Count);
        model.Trainable = true;
        Assert.Equal(10, model.TrainableVariables.Count);

        var before = model.Variables.Select(v => v.ToArray<double>()).ToList();
        using var tape = new GradientTape();
        optimizer.Minimize(tape, model.Call(x), model.TrainableVariables);
        Assert.Equal(
            model.Variables.Select(v => v.Trainable),
            model.Variables.Select((v, i) => !v.ToArray<double>().SequenceEqual(before[i])));
    }

    [Fact]
    public void Scenario21OutputsAndInputsKeepTheirOrder()
    {
        using var named = new TracedFunction(x => [x[0] + x[1], x[0] - x[1]], signature: [s_scalar, s_scalar]);
        using var many = new TracedFunction(
            x => [.. Enumerable.Range(0, 12).Select(n => x[0] * n)], signature: [s_scalar]);
        using var model = new SavedModel();
        model.AddFunction("named", named, ["x", "b"], ["score", "embedding"]);
        model.AddFunction("many", many);
        model.Save(TempPath("model"));

        foreach (var path in new[] { TempPath("model"), ModelPath("../data/ordered_model") })
        {
            using var loaded = SavedModel.Load(path);
            foreach (var functions in new[] { loaded.Signatures, loaded.Functions })
            {
                Assert.Equal(["x", "b"], functions["named"].InputNames);
                Assert.Equal(["score", "embedding"], functions["named"].OutputNames);
                Near(7, functions["named"].Call(Tensor.Scalar(5f), Tensor.Scalar(2f))[0]);
                Assert.Equal(
                    Enumerable.Range(0, 12).Select(n => (float)n),
                    functions["many"].Call(Tensor.Scalar(1f)).Select(y => y.ToArray<float>()[0]));
            }
        }
    }

    [Fact]
    public void ATextModelWithTwoMetaGraphsIsSavedWholeAfterItsOriginalIsDeleted()
    {
        using var model = SavedModel.Load(Copy("tf1_two_graphs"));
        Directory.Delete(TempPath("tf1_two_graphs"), recursive: true);
        model.Save(TempPath("copy"));
        using var training = SavedModel.Load(TempPath("copy"), tags: ["train"]);
        Near(0.9, training.GetVariable("beta1_power"));
        using var serving = SavedModel.Load(TempPath("copy"));
        Near(15, Score(serving));
    }

    [Fact]
    public void ANewModelCarriesTheAssetsOfTheModelThatItWraps()
    {
        using var inner = SavedModel.Load(Copy("reads_asset"));
        using var read = new TracedFunction(_ => inner.Functions["read"].Call(), signature: []);
        using var outer = new SavedModel();
        outer.AddFunction("read", read);
        outer.Save(TempPath("outer"));
        Directory.Delete(TempPath("reads_asset"), recursive: true);
        using var loaded = SavedModel.Load(TempPath("outer"));
        Assert.Contains("green", loaded.Functions["read"].Call()[0].ToStrings()[0]);
    }

    [Fact]
    public void Scenario24AModelWithAVocabularyIsAResourceOfTheAssembly()
    {
        using var resource = typeof(ModelFilesTests).Assembly.GetManifestResourceStream("vocabulary.zip")!;
        using var model = SavedModel.Load(resource);
        Near(15, Score(model));
        model.Save(TempPath("copy"));
        using var saved = SavedModel.Load(TempPath("copy"));
        Near(15, Score(saved));
    }

    [Fact]
    public void AnAssetThatIsReadInACallOutlivesItsArchive()
    {
        ZipFile.CreateFromDirectory(Fixture("reads_asset"), TempPath("model.zip"));
        using var model = SavedModel.Load(TempPath("model.zip"));
        File.Delete(TempPath("model.zip"));
        Assert.Contains("green", model.Functions["read"].Call()[0].ToStrings()[0]);
    }

    [Fact]
    public void AFileUrlIsAPathAndAnotherSchemeIsRefusedByName()
    {
        using var model = SavedModel.Load(new Uri(Fixture("module")).AbsoluteUri);
        model.Save(new Uri(TempPath("a b")).AbsoluteUri);
        Assert.True(File.Exists(TempPath("a b/saved_model.pb")));
        Assert.Contains("'gs'", Assert.Throws<UnimplementedException>(() => model.Save("gs://bucket/x")).Message);
        Assert.Throws<UnimplementedException>(() => new Checkpoint().Add("w", model.Variables[0]).Save("gs://b/x"));
        Assert.Throws<UnimplementedException>(() => new SummaryWriter("s3://bucket/logs"));
    }

    [LinkFact]
    public void AModelFromTfxLoadsThroughLinksIntoAStoreButNotThroughOthers()
    {
        var path = Copy("tf1_in_module");
        var index = 0;
        foreach (var file in Directory.GetFiles(path, "*", SearchOption.AllDirectories))
        {
            var stored = Path.Combine(Directory.CreateDirectory(TempPath($"cache/a{index++}")).FullName, "contents");
            File.Move(file, stored);
            File.CreateSymbolicLink(file, stored);
        }

        using var model = SavedModel.Load(path);
        Near(15, Score(model));

        File.WriteAllText(TempPath("secret"), "private");
        File.Delete($"{path}/assets/words.txt");
        File.CreateSymbolicLink($"{path}/assets/words.txt", TempPath("secret"));
        Assert.Throws<PermissionDeniedException>(() => SavedModel.Load(path));
    }

    [Theory]
    [InlineData("foreign/model.keras", "a Keras model", "model.export")]
    [InlineData("foreign/model.h5", "HDF5", "model.export")]
    [InlineData("foreign/model.tflite", "TensorFlow Lite", "converted from")]
    [InlineData("../models/frozen/convnet/graph.pb", "frozen graph", "Session")]
    public void Scenario19AFileOfAnotherFormatIsNamedWithItsCure(string name, string format, string cure)
    {
        var message = Assert.Throws<InvalidArgumentException>(() => SavedModel.Load(Fixture(name))).Message;
        Assert.Contains(format, message);
        Assert.Contains(cure, message);
    }

    [Fact]
    public void AGitLfsPointerIsNamed()
    {
        var path = Copy("module");
        File.WriteAllText($"{path}/variables/variables.index", "version https://git-lfs.github.com/spec/v1\n");
        Assert.Contains("git lfs pull", Assert.ThrowsAny<CapstanException>(() => SavedModel.Load(path)).Message);
    }

    // Root may read any folder, but nobody can enter a link to itself.
    [LinkFact]
    public void AFolderThatCannotBeReadGivesTheSystemsReason()
    {
        File.CreateSymbolicLink(TempPath("loop"), "loop");
        Assert.Contains(
            "ymbolic link",  // glibc and musl word the rest differently.
            Assert.ThrowsAny<CapstanException>(() => SavedModel.Load(TempPath("loop/model"))).Message);
    }

    private static string Fixture(string name) => ModelPath($"../saving/{name}");

    private static Tensor Score(SavedModel model) =>
        model.Signatures["serving_default"].Call(Tensor.Scalar("green"))[0];

    private string Copy(string name)
    {
        foreach (var file in Directory.GetFiles(Fixture(name), "*", SearchOption.AllDirectories))
        {
            var copy = TempPath(Path.Combine(name, Path.GetRelativePath(Fixture(name), file)));
            Directory.CreateDirectory(Path.GetDirectoryName(copy)!);
            File.Copy(file, copy);
        }

        return TempPath(name);
    }
}
