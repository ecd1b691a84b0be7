using System.Buffers.Binary;
using System.Globalization;
using System.IO.Compression;

namespace Capstan.Tests;

public sealed class SampleTests : TestBase
{
    [Fact]
    public void TheRnnLearnsWithOneTrace()
    {
        var lines = ChildProcess.Lines("Samples", "rnn");
        Assert.InRange(LastNumber(lines[^2]), 0, 0.02);
        Assert.Equal("1 trace", lines[^1]);
    }

    [Fact]
    public void FineTuningTeachesAKerasModelANewTask()
    {
        var lines = ChildProcess.Lines(
            "Samples", "fine-tune", "--model", ModelPath("saved/keras_mlp"), "--save", TempPath("tuned"));
        Assert.InRange(LastNumber(lines[0]), 0, 0.5);
        Assert.InRange(LastNumber(lines[1]), 0.9, 1);
    }

    [Fact]
    public void FineTuningAnOnnxModelTrainsOnlyItsLastBlockAndSavesIt()
    {
        var source = ModelPath("../saving/onnx/resnet_stand_in.onnx");
        var lines = ChildProcess.Lines(
            "Samples", "fine-tune-onnx", "--model", source, "--data", WriteImages(), "--save", TempPath("tuned.onnx"));
        Assert.Matches(@"^test accuracy 0\.\d{4}$", lines[^1]);

        using SavedModel before = SavedModel.Load(source), after = SavedModel.Load(TempPath("tuned.onnx"));
        Assert.Equal(before.GetVariable("early").ToArray<float>(), after.GetVariable("early").ToArray<float>());
        Assert.NotEqual(before.GetVariable("late").ToArray<float>(), after.GetVariable("late").ToArray<float>());
        Assert.Equal(Shape.Create(3, 10), after.Call(Tensor.Ones([3, 3, 64, 64])).Shape);
    }

    [Theory]
    [InlineData("mlp")]
    [InlineData("cnn")]
    public void ResumedTrainingEndsWithTheWeightsOfAnUnbrokenRun(string model)
    {
        string[] common = ["--model", model, "--data", WriteImages()];
        var unbroken = ChildProcess.Lines(
            "Samples", [.. common, "--epochs", "2", "--save", TempPath("whole"), "--logdir", TempPath("log")]);
        ChildProcess.Lines("Samples", [.. common, "--epochs", "1", "--save", TempPath("parts")]);
        var resumed = ChildProcess.Lines(
            "Samples", [.. common, "--epochs", "2", "--resume", TempPath("parts"), "--save", TempPath("parts")]);

        Assert.StartsWith("epoch 2/2", resumed[0]);
        Assert.Equal(unbroken[^1], resumed[^1]);
        Assert.Equal(
            File.ReadAllBytes(TempPath("whole/fit-000002.data-00000-of-00001")),
            File.ReadAllBytes(TempPath("parts/fit-000002.data-00000-of-00001")));
        Assert.Superset(
            new HashSet<string?> { "loss", "val_accuracy", model == "mlp" ? "weights/2/kernel" : "weights/1/kernel" },
            EventFile.Read(Directory.GetFiles(TempPath("log")).Single()).Select(item => item.Tag).ToHashSet());
        using var exported = SavedModel.Load(TempPath("whole/model"));
        Near(
            3,
            exported.Signatures["classify"].Call(Tensor.Ones([3, 12, 12, 1], DataType.UInt8))[0].Sum(),
            tolerance: 1e-5);
    }

    [Theory]
    [InlineData("train-images-idx3-ubyte.gz", true)]
    [InlineData("t10k-labels-idx1-ubyte", true)]
    [InlineData("t10k-images-idx3-ubyte", false)]
    public void ATruncatedOrMissingDataFileIsNamed(string name, bool truncated)
    {
        var path = Path.Combine(WriteImages(), name);
        var bytes = File.ReadAllBytes(path);
        File.Delete(path);
        if (truncated)
        {
            File.WriteAllBytes(path, bytes[..(bytes.Length / 2)]);
        }

        var (exitCode, _, errors) = ChildProcess.Run("Samples", ["--data", Path.GetDirectoryName(path)!]);
        Assert.Equal(1, exitCode);
        Assert.StartsWith(path, errors);
        Assert.Contains(truncated ? "truncated" : "missing", errors);
    }

    [Fact]
    public void AFailedLoadGivesThePathAndTheLoadersOwnError()
    {
        var (name, reason) = OperatingSystem.IsWindows() ? ("libcapstan.dll", "0x8007")
            : OperatingSystem.IsMacOS() ? ("libcapstan.dylib", "mach-o")
            : ("libcapstan.so", "invalid ELF header|Exec format error");
        var library = TempPath(name);
        File.WriteAllBytes(library, new byte[1000]);
        var (exitCode, _, errors) = ChildProcess.Run(
            "Samples", ["rnn"], ("CAPSTAN_LIBRARY_PATH", Path.GetDirectoryName(library)!));
        Assert.Equal(1, exitCode);
        Assert.Contains(library, errors);
        Assert.Matches(reason, errors);
    }

    private static double LastNumber(string line) => double.Parse(line.Split(' ')[^1], CultureInfo.InvariantCulture);

    private static void WriteIdx(string path, int[] dims, int limit)
    {
        using var file = File.Create(path);
        using Stream stream = Path.HasExtension(path) ? new GZipStream(file, CompressionLevel.Fastest) : file;
        foreach (var word in dims.Prepend(0x800 + dims.Length))
        {
            stream.Write(BitConverter.GetBytes(BinaryPrimitives.ReverseEndianness(word)));
        }

        var random = new Random(1);
        stream.Write([.. Enumerable.Range(0, dims.Aggregate((a, b) => a * b)).Select(_ => (byte)random.Next(limit))]);
    }

    /// <summary>Random images: gzipped ones to train on, and plain ones to test on.</summary>
    private string WriteImages()
    {
        var directory = Directory.CreateDirectory(TempPath("data")).FullName;
        foreach (var (part, extension) in new[] { ("train", ".gz"), ("t10k", "") })
        {
            WriteIdx(Path.Combine(directory, $"{part}-images-idx3-ubyte{extension}"), [300, 12, 12], limit: 256);
            WriteIdx(Path.Combine(directory, $"{part}-labels-idx1-ubyte{extension}"), [300], limit: 10);
        }

        return directory;
    }
}
