namespace Capstan.Tests;

/// <summary>The base of the tests that tests/docs/extract.py makes from the docs' examples.</summary>
public abstract class DocExampleRunner : TestBase
{
    /// <summary>Runs an example in an empty directory, and compares all that it prints.</summary>
    protected async Task Prints(string expected, Func<Task> example) => Assert.Equal(expected, await OutputOf(example));

    /// <summary>Runs it beside dark and light images, and a small model that stands in for ResNet-18.</summary>
    protected async Task LearnsFlowers(Func<Task> example)
    {
        File.Copy(ModelPath("../saving/onnx/resnet_stand_in.onnx"), TempPath("ResNet18.onnx"));
        for (var i = 0; i < 10; i++)
        {
            var png = Ops.EncodePng(Tensor.From<byte>([(byte)(i % 2 * 200 + i)], [1, 1, 1]));
            Ops.WriteFile(Tensor.Scalar(TempPath($"flowers/{i % 2}/{i}.png")), png);
        }

        RandomTensors.SetSeed(1);
        Assert.Contains("val_accuracy 1.0000", await OutputOf(example));
        using var saved = SavedModel.Load(TempPath("flowers.onnx"));
        Near([0, 1], saved.Predict(Dataset.FromImageFolder(TempPath("flowers"), 224).Shard(5, 0).Batch(2)).ArgMax());
        Collect();  // A short program leaves some of its objects to the collector.
    }

    private async Task<string> OutputOf(Func<Task> example)
    {
        var (console, directory) = (Console.Out, Environment.CurrentDirectory);
        using var printed = new StringWriter { NewLine = "\n" };
        Console.SetOut(printed);
        Environment.CurrentDirectory = TempPath("");
        try
        {
            await example();
        }
        finally
        {
            Environment.CurrentDirectory = directory;
            Console.SetOut(console);
            CapstanRuntime.ThreadCount = 0;
            CapstanRuntime.SetLogCallback(null);
        }

        return printed.ToString().TrimEnd();
    }
}
