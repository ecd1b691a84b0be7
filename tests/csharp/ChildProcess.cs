using System.Diagnostics;
using System.Reflection;
using System.Runtime.InteropServices;

namespace Capstan.Tests;

/// <summary>Runs the tests' own program, or the sample, in a new process.</summary>
internal static class ChildProcess
{
    /// <summary>The tests' own program does whatever needs a new process.</summary>
    public static int Main(string[] args)
    {
        switch (args[0])
        {
            case "--run":
                return SelfRunner.Run(args[1..]);
            case "--sample":
                return (int)Assembly.Load("Samples").EntryPoint!.Invoke(null, [args[1..]])!;
            case "--save":
                LostSaveTests.RunInChild(args[1], args[2]);
                break;
            case "--careless":
                ExitTests.BeCareless();
                break;
            case "--launched":
                LaunchTests.Play(args[1]);
                break;
            case "--small-container":
                PoolTests.RunInASmallContainer();
                break;
            case "--two-ranks":
                DistributedTests.RunAsTwoRanks();
                break;
            default:
                ScenarioTests.TrainTheSavedFunction(args[0]);
                break;
        }

        return 0;
    }

    /// <summary>How to start this program again, whether it is self-contained or runs under a test host.</summary>
    public static ProcessStartInfo StartInfo(params string[] arguments)
    {
        var runtime = RuntimeEnvironment.GetRuntimeDirectory();
        var own = Path.Combine(AppContext.BaseDirectory, "Tests");
        var suffix = OperatingSystem.IsWindows() ? ".exe" : "";
        string[] command = File.Exists(Path.Combine(runtime, "Tests.dll"))
            ? [own + suffix, .. arguments]
            : [Path.GetFullPath($"../../../dotnet{suffix}", runtime), $"{own}.dll", .. arguments];

        // An emulator that the kernel does not start by itself.
        if (Environment.GetEnvironmentVariable("CAPSTAN_TEST_EMULATOR") is { Length: > 0 } emulator)
        {
            command = [emulator, .. command];
        }

        return new ProcessStartInfo(command[0], command[1..]) { RedirectStandardOutput = true };
    }

    public static (int ExitCode, string Output, string Errors) Run(
        string program, string[] arguments, (string Name, string Value)? variable = null)
    {
        var start = StartInfo(program == "Samples" ? ["--sample", .. arguments] : arguments);
        start.RedirectStandardError = true;
        if (variable is var (name, value))
        {
            start.Environment[name] = value;
        }

        using var process = Process.Start(start)!;
        var errors = process.StandardError.ReadToEndAsync();
        var output = process.StandardOutput.ReadToEnd();
        process.WaitForExit();
        return (process.ExitCode, output, errors.Result);
    }

    /// <summary>The lines that a program prints. It must succeed.</summary>
    public static string[] Lines(string program, params string[] arguments)
    {
        var (exitCode, output, errors) = Run(program, arguments);
        Assert.True(exitCode == 0, errors);
        return output.Split(Environment.NewLine, StringSplitOptions.RemoveEmptyEntries);
    }
}
