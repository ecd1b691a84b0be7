using System.Diagnostics;
using System.Globalization;

using Microsoft.Win32.SafeHandles;

namespace Capstan.Tests;

/// <summary>A save that returns is on the disk, and one that does not leaves the one before it.</summary>
public sealed class LostSaveTests : TestBase
{
    private static readonly string[] s_checkpointFiles = ["c.data-00000-of-00001", "c.index"];

    [Fact]
    public void EveryRankSavesAndRanksThatShareAPathGetOneCopyAndOneCurve()
    {
        Process[] ranks = [Start("rank", rank: 0), Start("rank", rank: 1)];
        Assert.All(ranks, rank => Finish(rank));
        foreach (var own in new[] { TempPath("0"), TempPath("1") })
        {
            Assert.Equal(int.Parse(own[^1..], CultureInfo.InvariantCulture) + 1, VersionIn(own));
            Assert.True(File.Exists($"{own}/model/saved_model.pb"));
            Assert.Equal(2, EventFile.Read(Assert.Single(Directory.GetFiles($"{own}/logs"))).Count);
        }

        Assert.InRange(VersionIn(TempPath("shared")), 1, 2);
        Assert.Single(Directory.GetFiles(TempPath("shared/logs")));
        Assert.Equal(2, EventFile.Read(Assert.Single(Directory.GetFiles(TempPath("shared/logs/rank_1")))).Count);
    }

    [LinuxFact("prlimit")]
    public void ASaveWithNoFileDescriptorFailsCleanlyAndOneWithOneIsWhole()
    {
        Assert.Equal("failed 1 2;saved 3 2;saved 4 2;", Finish(Start("descriptors")));
    }

    [Fact]
    public void SaversThatShareAPathAndAreKilledLeaveAWholeSave()
    {
        Process[] savers = [Start("forever"), Start("forever")];
        try
        {
            Assert.All(savers, saver => Assert.Equal("saving", saver.StandardOutput.ReadLine()));
            for (var i = 0; i < 50; i++)
            {
                Assert.InRange(VersionIn(TempPath("")), 1, 9);
            }

            Assert.DoesNotContain(savers, saver => saver.HasExited);
        }
        finally
        {
            foreach (var saver in savers)
            {
                saver.Kill();
                saver.WaitForExit();
                saver.Dispose();
            }
        }

        Assert.InRange(VersionIn(TempPath("")), 1, 9);
        Save(TempPath(""), 10);
        Assert.Equal(s_checkpointFiles, Directory.GetFileSystemEntries(TempPath("")).Select(Path.GetFileName).Order());
    }

    internal static void RunInChild(string task, string directory)
    {
        using var scope = new TensorScope();
        switch (task)
        {
            case "rank":
                var rank = Environment.GetEnvironmentVariable("OMPI_COMM_WORLD_RANK")!;
                SaveEverything($"{directory}/{rank}", rank == "0" ? 1 : 2);
                SaveEverything($"{directory}/shared", rank == "0" ? 1 : 2);
                break;
            case "descriptors":
                SaveWithFewDescriptors(directory);
                break;
            default:
                Save(directory, 1);
                Console.WriteLine("saving");
                for (var i = 0; i < 100_000; i++)
                {
                    Save(directory, (i % 9) + 1);
                }

                break;
        }
    }

    // The versions differ in size, so one's index does not fit another's data.
    private static void Save(string directory, int version)
    {
        using var weight = new Variable(Tensor.Ones([version]));
        new Checkpoint().Add("w", weight).Save($"{directory}/c");
    }

    private static int VersionIn(string directory) =>
        Checkpoint.ReadTensor($"{directory}/c", "w").ToArray<float>().Length;

    private static void SaveEverything(string directory, int version)
    {
        Save(directory, version);
        using var weight = new Variable(1f);
        using var model = new SavedModel();
        model.AddVariable("w", weight);
        model.Save($"{directory}/model");
        using var writer = new SummaryWriter($"{directory}/logs");
        writer.Scalar("loss", weight, step: 0);
    }

    private static void SaveWithFewDescriptors(string directory)
    {
        // The runtime opens files when it first runs something, such as a throw.
        Save(directory, 1);
        Assert.Throws<NotFoundException>(() => VersionIn($"{directory}/absent"));
        Assert.ThrowsAny<IOException>(() => File.OpenHandle($"{directory}/absent"));
        Process.Start("prlimit", $"--pid {Environment.ProcessId} --nofile=256:256").WaitForExit();
        for (var spare = 0; spare < 3; spare++)
        {
            var taken = TakeAllDescriptors();
            taken[..spare].ForEach(file => file.Dispose());
            var outcome = "saved";
            try
            {
                Save(directory, spare + 2);
            }
            catch (ResourceExhaustedException)
            {
                outcome = "failed";
            }

            taken.ForEach(file => file.Dispose());
            Console.Write($"{outcome} {VersionIn(directory)} {Directory.GetFileSystemEntries(directory).Length};");
        }
    }

    private static List<SafeFileHandle> TakeAllDescriptors()
    {
        List<SafeFileHandle> taken = [];
        try
        {
            while (true)
            {
                taken.Add(File.OpenHandle("/dev/null"));
            }
        }
        catch (IOException)
        {
            return taken;
        }
    }

    private static string Finish(Process child)
    {
        using (child)
        {
            var output = child.StandardOutput.ReadToEnd();
            child.WaitForExit();
            Assert.Equal(0, child.ExitCode);
            return output;
        }
    }

    private Process Start(string task, int? rank = null)
    {
        var start = ChildProcess.StartInfo("--save", task, TempPath(""));
        if (rank is not null)
        {
            start.Environment["OMPI_COMM_WORLD_SIZE"] = "2";
            start.Environment["OMPI_COMM_WORLD_RANK"] = $"{rank}";
        }

        return Process.Start(start)!;
    }
}
