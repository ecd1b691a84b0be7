using System.Diagnostics;

namespace Capstan.Tests;

public sealed class PoolTests : TestBase
{
    private const int Mebibyte = 1 << 20;

    [LinuxFact("control groups")]
    public void ThePoolFollowsAParentGroupsLimitsAndEmptiesWhenIdle()
    {
        var process = TempPath("self");
        var parent = Directory.CreateDirectory(Path.Combine(process, "groups", "pod", "task")).Parent!.FullName;
        File.WriteAllText(Path.Combine(process, "cgroup"), "0::/pod/task\n");
        File.WriteAllText(Path.Combine(process, "mountinfo"), $"1 0 0:1 / {process}/groups rw - cgroup2 none rw\n");
        File.WriteAllText(Path.Combine(parent, "memory.max"), $"{256 * Mebibyte}\n");
        File.WriteAllText(Path.Combine(parent, "cpu.max"), "100000 100000\n");

        var (exitCode, _, errors) = ChildProcess.Run("Tests", ["--small-container"], ("CAPSTAN_PROC_SELF", process));
        Assert.True(exitCode == 0, errors);
    }

    internal static void RunInASmallContainer()
    {
        Assert.Equal(1, CapstanRuntime.ThreadCount);
        Assert.Throws<ResourceExhaustedException>(() => Fill(300));
        for (var mebibytes = 8; mebibytes <= 64; mebibytes += 4)
        {
            Fill(mebibytes);
            Assert.InRange(CapstanRuntime.PooledBytes, mebibytes * Mebibyte, 128 * Mebibyte);
        }

        var resident = Environment.WorkingSet;
        Assert.InRange(resident, 0, 256 * Mebibyte);
        var waited = Stopwatch.StartNew();
        while (Environment.WorkingSet > resident - (48 * Mebibyte) || CapstanRuntime.PooledBytes > 0)
        {
            Assert.True(waited.Elapsed.TotalMinutes < 1, "The pool keeps idle memory.");
            Thread.Sleep(100);
        }
    }

    private static void Fill(int mebibytes)
    {
        using var scope = new TensorScope();
        Ops.Fill(Tensor.From([mebibytes, Mebibyte / sizeof(float)]), Tensor.Scalar(1f));
    }
}
