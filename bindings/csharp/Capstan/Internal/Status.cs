using System.Diagnostics.CodeAnalysis;

namespace Capstan.Internal;

/// <summary>A <c>TF_Status</c>, and the way from a failed one to an exception.</summary>
internal readonly ref struct Status
{
    private readonly nint _handle;

    public Status() => _handle = TF_NewStatus();

    private Status(nint handle) => _handle = handle;

    public static implicit operator nint(Status status) => status._handle;

    /// <summary>The value in a <c>Capstan_Result</c>. Throws if it holds a failure instead.</summary>
    public static nint Unwrap(nint result)
    {
        if ((result & 1) != 0)
        {
            ThrowAndDelete(result & ~1);
        }

        return result;
    }

    public void Check()
    {
        if (TF_GetCode(_handle) != TF_Code.TF_OK)
        {
            Throw();
        }
    }

    /// <summary>Passes on the result of the call that set this status, unless that call failed.</summary>
    public T Check<T>(T result)
    {
        Check();
        return result;
    }

    /// <summary>For a call that fails only by a slip in the program, which .NET has its own types for.</summary>
    public void CheckUsage()
    {
        try
        {
            Check();
        }
        catch (InvalidArgumentException error)
        {
            throw new ArgumentException(error.Message, error);
        }
        catch (FailedPreconditionException error)
        {
            throw new InvalidOperationException(error.Message, error);
        }
    }

    public void Dispose() => TF_DeleteStatus(_handle);

    [DoesNotReturn]
    private static void ThrowAndDelete(nint handle)
    {
        using var status = new Status(handle);
        status.Throw();
    }

    [DoesNotReturn]
    private void Throw()
    {
        var message = TF_Message(_handle)!;
        Callback.RethrowIfCauseOf(message);
        var code = (StatusCode)TF_GetCode(_handle);
        if (code == StatusCode.Cancelled && Frame.CancelledToken() is { } token)
        {
            throw new OperationCanceledException(message, token);
        }

        throw CapstanException.Create(code, ErrorPlace.Complete(message));
    }
}
