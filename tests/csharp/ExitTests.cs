namespace Capstan.Tests;

public sealed class ExitTests
{
    [Fact]
    public void AProcessExitsCleanlyWhateverWasDisposedAndWhere() =>
        Assert.Equal(["done"], ChildProcess.Lines("Tests", "--careless"));

    /// <summary>Disposes some objects in a random order on other threads, forgets the rest, and exits busy.</summary>
    internal static void BeCareless()
    {
        var rounds = new SemaphoreSlim(0);
        new Thread(() => Work(rounds)) { IsBackground = true }.Start();
        for (var round = 0; round < 20; round++)
        {
            rounds.Wait();
        }

        Console.WriteLine("done");
    }

    private static void Work(SemaphoreSlim rounds)
    {
        var random = new Random(1);
        while (true)
        {
            var weight = new Variable(2f);
            var function = new TracedFunction(inputs => [inputs[0] * weight]);
            var tape = new GradientTape(persistent: true);
            var result = function.Call(Tensor.Scalar(3f))[0];
            GC.Collect();
            GC.WaitForPendingFinalizers();
            Assert.Equal(3, tape.Gradient(result, weight)?.ToScalar<float>());
            IDisposable[] objects = [weight, function, tape, result];
            random.Shuffle(objects);
            Task.WaitAll(objects.Take(random.Next(5)).Select(item => Task.Run(item.Dispose)).ToArray());
            rounds.Release();
        }
    }
}
