namespace Capstan;

/// <summary>A flow's scope, tapes, trace, summary writer and cancellation, for another to work under.</summary>
/// <remarks>
/// They follow <c>await</c>, <c>Task.Run</c> and <c>Parallel</c> by themselves. This is for work that the execution
/// context does not reach, such as a worker that reads from a channel. It keeps nothing open: work that outlasts the
/// scope or tape runs under the outer ones.
/// </remarks>
public sealed class CapstanContext
{
    private readonly Ambient _ambient = Ambient.Current;

    private CapstanContext()
    {
    }

    /// <summary>The caller's.</summary>
    public static CapstanContext Capture() => new();

    /// <summary>Puts this context in place of the caller's own, until the caller disposes the result.</summary>
    public IDisposable Enter()
    {
        var entered = new Entered(Ambient.Current);
        Ambient.Current = _ambient;
        return entered;
    }

    /// <summary>Computes something under this context.</summary>
    public T Run<T>(Func<T> work)
    {
        ArgumentNullException.ThrowIfNull(work);
        using var entered = Enter();
        return work();
    }

    private sealed class Entered(Ambient own) : IDisposable
    {
        private Ambient? _own = own;

        public void Dispose()
        {
            if (Interlocked.Exchange(ref _own, null) is { } restored)
            {
                Ambient.Current = restored;
            }
        }
    }
}
