using System.Runtime.ExceptionServices;

namespace Capstan.Internal;

/// <summary>The managed code that a dataset's passes call. See <c>capstan/dataset.h</c>.</summary>
internal static class DatasetCallbacks
{
    /// <summary>What it throws, on any thread, is thrown again to whoever asks for the element.</summary>
    public static CallbackBody Guarded(CallbackBody body) => (invocation, inputs) =>
    {
        try
        {
            return body(invocation, inputs);
        }
        catch (Exception error)
        {
            var thrown = ExceptionDispatchInfo.Capture(error);
            Attach(invocation, (_, _) => Run(thrown.Throw));
            throw;
        }
    };

    public static CallbackBody Source<T>(Func<IEnumerator<T>> open, Func<T, IReadOnlyList<Operand>> convert) =>
        Guarded((invocation, _) =>
        {
            var items = open();
            Attach(invocation, Guarded((_, _) => items.MoveNext() ? NotEmpty(convert(items.Current)) : []));
            Attach(invocation, (_, _) => Run(items.Dispose));
            return [];
        });

    public static Callback ThreadStarter() => new((_, inputs) =>
    {
        var ticket = inputs[0].ToArray<long>()[0];
        return Run(new Thread(() => Capstan_RunJob(ticket)) { IsBackground = true, Name = "capstan-data" }.Start);
    });

    /// <summary>The stream's awaits must not come back to a UI thread, which may be the one that waits.</summary>
    public static IEnumerable<T> Awaited<T>(IAsyncEnumerable<T> items)
    {
        var stream = items.GetAsyncEnumerator();
        try
        {
            while (Task.Run(() => stream.MoveNextAsync().AsTask()).GetAwaiter().GetResult())
            {
                yield return stream.Current;
            }
        }
        finally
        {
            Task.Run(() => stream.DisposeAsync().AsTask()).GetAwaiter().GetResult();
        }
    }

    private static void Attach(nint invocation, CallbackBody body)
    {
        using var callback = new Callback(body);
        Capstan_InvocationAttach(invocation, callback);
    }

    private static Operand[] Run(Action action)
    {
        action();
        return [];
    }

    // The library would take an empty one for the end.
    private static IReadOnlyList<Operand> NotEmpty(IReadOnlyList<Operand> element) =>
        element is { Count: > 0 } ? element : throw new InvalidOperationException("An element has no tensors.");
}
