namespace Capstan;

/// <summary>Stops running calls between two ops.</summary>
/// <remarks>What earlier ops assigned stays assigned, and the function, model or session can be called again.</remarks>
public static unsafe class Cancellation
{
    /// <summary>
    /// Until the result is disposed, the caller's ops, layers, functions, models and sessions throw
    /// <see cref="OperationCanceledException"/> once <paramref name="token"/> is cancelled.
    /// </summary>
    public static IDisposable On(CancellationToken token) => new Region(token);

    /// <summary>At least one, since the library takes 0 for no limit.</summary>
    internal static long Milliseconds(TimeSpan timeout) =>
        timeout == Timeout.InfiniteTimeSpan ? 0 : Math.Max(1, (long)timeout.TotalMilliseconds);

    private sealed class Region : IDisposable
    {
        private readonly NativeHandle _source =
            new(Capstan_NewCancellation(0), &Capstan_DeleteCancellation, nameof(Cancellation));

        private readonly CancellationTokenRegistration _registration;
        private readonly Frame _frame;

        public Region(CancellationToken token)
        {
            _registration = token.UnsafeRegister(Cancel, _source);
            _frame = Frame.Push(_source.Bind(Capstan_FrameWithCancellation));
            _frame.Token = token;
        }

        public void Dispose()
        {
            _registration.Dispose();
            _frame.Dispose();
            _source.Dispose();
        }

        private static void Cancel(object? source)
        {
            using var use = ((NativeHandle)source!).Use();
            Capstan_Cancel(use);
        }
    }
}
