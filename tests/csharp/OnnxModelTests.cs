using System.IO.Compression;

namespace Capstan.Tests;

/// <summary>The model of these is y = relu(x · first) · second, for one row of two.</summary>
public sealed class OnnxModelTests : TestBase
{
    private static string TwoLayers => ModelPath("../saving/onnx/two_layers.onnx");

    private static Tensor Row => Tensor.From([1f, 1f], [1, 2]);

    [Fact]
    public void ItIsCalledTrainedAndSavedBack()
    {
        using var model = SavedModel.Load(TwoLayers);
        Near([8], model.Signatures["serving_default"].CallByName(("x", Row))["y"]);
        Assert.Equal(["first", "second"], model.NamedVariables.Select(item => item.Key));

        model.SetTrainable("first", false);
        using var optimizer = new Sgd(0.125);
        using (var tape = new GradientTape())
        {
            optimizer.Minimize(tape, model.Call(Row).Sum(), model.TrainableVariables);
        }

        Near([6], model.Call(Row));
        model.Save(TempPath("tuned.onnx"));
        using var saved = SavedModel.Load(TempPath("tuned.onnx"));
        Near([1, -2, 3, -4], saved.GetVariable("first"));
        Near([1.5, 5], saved.GetVariable("second"));
    }

    [Fact]
    public void ABackboneSharesItsVariablesAndOutlivesItsModel()
    {
        using var model = SavedModel.Load(TwoLayers);
        Assert.Equal(["x", "sums", "hidden", "y"], model.ValueNames);
        using var backbone = model.WithOutputs("hidden", "sums");
        Assert.Equal(["first"], backbone.NamedVariables.Select(item => item.Key));
        model.GetVariable("first").Assign(Tensor.From([1f, -2f, 0f, 0f], [2, 2]));
        Assert.Contains("'hidden'", Assert.Throws<NotFoundException>(() => model.WithOutputs("hid")).Message);
        model.Dispose();

        var outputs = backbone.CallAll([Row]);
        Near([1, 0], outputs[0]);
        Near([1, -2], outputs[1]);
    }

    [Fact]
    public void ABackboneWithAFreedBatchAndANewHeadIsExported()
    {
        var rows = Tensor.From([1f, 1f, -1f, 0f, 2f, 0f], [3, 2]);
        using var file = SavedModel.Load(TwoLayers);
        Assert.Throws<InvalidArgumentException>(() => file.Call(rows));
        using var freed = file.WithInputShape("x", [-1, 2]);
        Near([8, 10, 4], freed.Call(rows));

        using var model = new Sequential(freed.WithOutputs("hidden"), new Dense(3));
        var expected = model.Call(rows).ToArray<double>();
        using var predict = new TracedFunction(x => [model.Call(x[0])], signature: [new(DataType.Float32, [-1, 2])]);
        using var exported = new SavedModel();
        exported.AddFunction("predict", predict);
        exported.Save(TempPath("new.onnx"));
        using var loaded = SavedModel.Load(TempPath("new.onnx"));
        Near(expected, loaded.Call(rows));
    }

    [Fact]
    public void OnlyAnOnnxModelHasInnerValues()
    {
        using var model = SavedModel.Load(ModelPath("../saving/module"));
        Assert.Throws<FailedPreconditionException>(() => model.ValueNames);
        Assert.Throws<FailedPreconditionException>(() => model.WithOutputs("w"));
    }

    [Fact]
    public void ItLoadsFromBytesAStreamThatCannotSeekAndAZip()
    {
        ZipFile.CreateFromDirectory(ModelPath("../saving/onnx/external"), TempPath("model.zip"));
        using var outer = ZipFile.OpenRead(TempPath("model.zip"));
        using var mainFileAlone = outer.GetEntry("model.onnx")!.Open();
        Assert.Contains("weights.bin", Assert.Throws<NotFoundException>(() => SavedModel.Load(mainFileAlone)).Message);

        using var stream = File.OpenRead(TempPath("model.zip"));
        using SavedModel fromBytes = SavedModel.Load(File.ReadAllBytes(TwoLayers)),
            fromStream = SavedModel.Load(stream), fromZip = SavedModel.Load(TempPath("model.zip"));
        Assert.All([fromBytes, fromStream, fromZip], model => Near([8], model.Call(Row)));
        Assert.Contains("at its end", Assert.Throws<InvalidArgumentException>(() => SavedModel.Load(stream)).Message);
    }
}
