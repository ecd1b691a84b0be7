using System.Reflection;

// The counters and the random stream belong to the whole process.
[assembly: CollectionBehavior(DisableTestParallelization = true)]

namespace Capstan.Tests;

/// <summary>
/// Runs each test in a scope, and fails it if a native tensor is left over without help from the collector.
/// </summary>
public abstract class TestBase : IDisposable
{
    private readonly (long Handles, long Bytes) _before;
    private readonly TensorScope _scope;
    private readonly Lazy<DirectoryInfo> _directory = new(() => Directory.CreateTempSubdirectory("capstan"));

    protected TestBase()
    {
        Collect();
        _before = Counters;
        _scope = new TensorScope();
    }

    protected static (long Handles, long Bytes) Counters => (CapstanRuntime.LiveHandles, CapstanRuntime.LiveBytes);

    public void Dispose()
    {
        _scope.Dispose();
        if (_directory.IsValueCreated)
        {
            _directory.Value.Delete(recursive: true);
        }

        GC.SuppressFinalize(this);
        Assert.Equal(_before, Counters);
    }

    protected static void Collect()
    {
        GC.Collect();
        GC.WaitForPendingFinalizers();
    }

    /// <summary>A published copy of the tests may be far from the checkout that it was built in.</summary>
    protected static string ModelPath(string path) => Path.GetFullPath(Path.Combine(
        Environment.GetEnvironmentVariable("CAPSTAN_TEST_MODELS")
            ?? typeof(TestBase).Assembly.GetCustomAttributes<AssemblyMetadataAttribute>()
                .Single(item => item.Key == "ModelsDirectory").Value!,
        path));

    protected static void Near(double expected, Operand? actual, double tolerance = 1e-6)
    {
        Assert.Equal(Shape.Scalar, actual?.Shape);
        Near([expected], actual, tolerance);
    }

    protected static void Near(double[] expected, Operand? actual, double tolerance = 1e-6)
    {
        Assert.NotNull(actual);
        Assert.Equal(
            expected, actual.ToArray<double>(), (a, b) => Math.Abs(a - b) <= tolerance * Math.Max(1, Math.Abs(a)));
    }

    protected static Tensor GradientOf(
        Func<Tensor, Tensor> function, Tensor x, Unconnected unconnected = Unconnected.Null)
    {
        using var tape = new GradientTape();
        tape.Watch(x);
        return tape.Gradient(function(x), x, null, unconnected)
            ?? throw new InvalidOperationException("The gradient is null.");
    }

    /// <summary>Runs a function eagerly, or as a trace.</summary>
    protected static Tensor Run(bool traced, Func<Tensor, Tensor> function, Tensor x)
    {
        using var trace = new TracedFunction(inputs => [function(inputs[0])]);
        return traced ? trace.Call(x)[0] : function(x);
    }

    /// <summary>Runs something on a new thread that inherits no scope or tape.</summary>
    protected static void OnBareThread(Action action)
    {
        Task task;
        using (ExecutionContext.SuppressFlow())
        {
            task = Task.Factory.StartNew(action, TaskCreationOptions.LongRunning);
        }

        task.GetAwaiter().GetResult();
    }

    protected string TempPath(string name) => Path.GetFullPath(Path.Combine(_directory.Value.FullName, name));
}
