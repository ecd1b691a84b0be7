using System.Reflection;

using Xunit.Abstractions;
using Xunit.Sdk;

namespace Capstan.Tests;

/// <summary>Runs the tests where there is no SDK, as in a self-contained program for another platform.</summary>
internal sealed class SelfRunner : LongLivedMarshalByRefObject, IMessageSink
{
    private readonly List<ITestCase> _cases = [];
    private readonly TaskCompletionSource _discovered = new();
    private readonly TaskCompletionSource<ITestAssemblyFinished> _finished = new();
    private bool _hasStrayFailure;

    /// <summary>Runs those whose names contain any of the parts, or all. Returns the exit code.</summary>
    public static int Run(string[] parts)
    {
        var assembly = Assembly.GetExecutingAssembly();
        var runner = new SelfRunner();
        using var framework = new XunitTestFramework(runner);
        framework.GetDiscoverer(Reflector.Wrap(assembly)).Find(false, runner, new Defaults());
        runner._discovered.Task.Wait();
        var chosen = runner._cases.Where(test => parts is [] || parts.Any(test.DisplayName.Contains));
        framework.GetExecutor(assembly.GetName()).RunTests(chosen, runner, new Defaults());
        var totals = runner._finished.Task.Result;
        Console.WriteLine($"{totals.TestsRun} tests: {totals.TestsFailed} failed, {totals.TestsSkipped} skipped");
        return totals.TestsRun == 0 || totals.TestsFailed > 0 || runner._hasStrayFailure ? 1 : 0;
    }

    public bool OnMessage(IMessageSinkMessage message)
    {
        switch (message)
        {
            case ITestCaseDiscoveryMessage found:
                _cases.Add(found.TestCase);
                break;
            case IDiscoveryCompleteMessage:
                _discovered.SetResult();
                break;
            case ITestSkipped skipped:
                Console.Error.WriteLine($"SKIPPED {skipped.Test.DisplayName}: {skipped.Reason}");
                break;
            case IFailureInformation failure:
                _hasStrayFailure |= failure is not ITestFailed;
                Console.Error.WriteLine($"FAILED {(failure as ITestFailed)?.Test.DisplayName}");
                Console.Error.WriteLine(ExceptionUtility.CombineMessages(failure));
                Console.Error.WriteLine(ExceptionUtility.CombineStackTraces(failure));
                break;
            case ITestAssemblyFinished totals:
                _finished.SetResult(totals);
                break;
        }

        return true;
    }

    private sealed class Defaults : ITestFrameworkDiscoveryOptions, ITestFrameworkExecutionOptions
    {
        public TValue GetValue<TValue>(string name) => default!;

        public void SetValue<TValue>(string name, TValue value) => throw new NotSupportedException();
    }
}
