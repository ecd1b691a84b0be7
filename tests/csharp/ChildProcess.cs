using System.Diagnostics;

namespace Capstan.Tests;

/// <summary>Runs a program of the test directory in a new process.</summary>
internal static class ChildProcess
{
    /// <summary>The tests' own program does whatever needs a new process.</summary>
    public static void Main(string[] args)
    {
        switch (args[0])
        {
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
    }

    public static (int ExitCode, string Output, string Errors) Run(
        string program, string[] arguments, (string Name, string Value)? variable = null)
    {
        var start = new ProcessStartInfo(
            Environment.ProcessPath!, [Path.Combine(AppContext.BaseDirectory, $"{program}.dll"), .. arguments])
        {
            RedirectStandardOutput = true,
            RedirectStandardError = true,
        };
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
        return output.Split('\n', StringSplitOptions.RemoveEmptyEntries);
    }
}
