namespace Capstan.Tests;

/// <summary>tests/distributed/hosts.py runs <see cref="Play"/> under launchers, and checks what it prints.</summary>
public sealed class LaunchTests
{
    [Fact]
    public void TheTimeoutIsHalfAnHourUntilItIsSet()
    {
        var usual = Distributed.Timeout;
        Assert.Equal(TimeSpan.FromMinutes(30), usual);
        foreach (var timeout in new[] { TimeSpan.FromMilliseconds(1500), Timeout.InfiniteTimeSpan, usual })
        {
            Distributed.Timeout = timeout;
            Assert.Equal(timeout, Distributed.Timeout);
        }

        Assert.Throws<InvalidArgumentException>(() => Distributed.Timeout = TimeSpan.Zero);
    }

    internal static void Play(string part)
    {
        try
        {
            Console.WriteLine($"rank {Distributed.Rank} of {Distributed.Size}");
            if (part == "stuck")
            {
                Thread.Sleep(Distributed.Rank == 1 ? Timeout.Infinite : 0);
                Distributed.Timeout = TimeSpan.FromMilliseconds(250);
                Distributed.Barrier();
            }
        }
        catch (CapstanException error)
        {
            Console.WriteLine($"{error.GetType().Name}: {error.Message}");
        }

        using var scope = new TensorScope();
        Console.WriteLine($"still alive: {(Tensor.Scalar(1) + 1).ToScalar<int>()}");
    }
}
