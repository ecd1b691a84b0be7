using System.Collections.Concurrent;
using System.Runtime.ExceptionServices;
using System.Runtime.InteropServices;
using System.Text;

namespace Capstan.Internal;

/// <summary>Managed code that the library calls. It runs under the invocation's frame, in a scope of its own.</summary>
internal delegate IReadOnlyList<Operand?> CallbackBody(nint invocation, Tensor[] inputs);

/// <summary>Owns a <c>Capstan_Callback</c>. All of them go through one dispatcher, which no exception passes.</summary>
internal readonly unsafe struct Callback : IDisposable
{
    // What the library holds, by handle. Strong handles would keep a plug-in that forgot one from being unloaded.
    private static readonly ConcurrentDictionary<nint, object> s_held = new();

    // A callback runs on the thread of the outer call, so that call finds the exception here.
    [ThreadStatic]
    private static Failure? s_failure;

    private readonly nint _handle;

    public Callback(CallbackBody body)
        : this(Hold(body))
    {
    }

    public Callback(Backward backward)
        : this(Hold(backward))
    {
    }

    private Callback(GCHandle body) => _handle = Capstan_NewCallback(&Invoke, GCHandle.ToIntPtr(body), &Release);

    public static implicit operator nint(Callback callback) => callback._handle;

    /// <summary>
    /// For a body that its managed owner keeps alive. Were the library to keep it alive, a body that refers to its
    /// owner would stop the collector from ever freeing either.
    /// </summary>
    public static Callback Weak(CallbackBody body) => new(GCHandle.Alloc(body, GCHandleType.Weak));

    /// <summary>If a call failed with this message because a callback threw, throws that same exception.</summary>
    public static void RethrowIfCauseOf(string message)
    {
        var failure = s_failure;
        s_failure = null;
        if (failure is not null && message.Contains(failure.Message, StringComparison.Ordinal))
        {
            ErrorPlace.AddLayer(failure.Exception.SourceException, message);
            failure.Exception.Throw();
        }
    }

    public void Dispose() => Capstan_DeleteCallback(_handle);

    private static GCHandle Hold(object target)
    {
        var handle = GCHandle.Alloc(target, GCHandleType.Weak);
        s_held[GCHandle.ToIntPtr(handle)] = target;
        return handle;
    }

    [UnmanagedCallersOnly]
    private static void Release(nint payload)
    {
        s_held.TryRemove(payload, out var target);
        (target as Backward)?.Release();
        GCHandle.FromIntPtr(payload).Free();
    }

    [UnmanagedCallersOnly]
    private static void Invoke(nint payload, nint invocation, nint status)
    {
        var outer = Ambient.Current;
        Frame? frame = null;
        try
        {
            var target = GCHandle.FromIntPtr(payload).Target;
            var body = (target is Backward backward ? backward.Body : target as CallbackBody)
                ?? throw new ObjectDisposedException(nameof(Callback));
            frame = Frame.PushForCallback(Capstan_InvocationFrame(invocation));
            using var scope = new TensorScope();
            using var call = new NativeCall();
            var results = body(invocation, call.OwnList(Capstan_InvocationInputs(invocation)));
            using var leases = call.LeaseOrNull(results);
            Capstan_InvocationReturn(invocation, leases.Handles, leases.Count);
        }
        catch (Exception error)
        {
            // Encoding mends any broken surrogate pair, so that the message crosses to C and back unchanged.
            var text = $"{error.GetType().Name}: {error.Message}".Replace('\0', ' ');
            s_failure = new Failure(
                ExceptionDispatchInfo.Capture(error), Encoding.UTF8.GetString(Encoding.UTF8.GetBytes(text)));
            TF_SetStatus(
                status, error is CapstanException known ? (TF_Code)known.Code : TF_Code.TF_UNKNOWN, s_failure.Message);
        }
        finally
        {
            frame?.EndCallback(outer);
        }
    }

    private sealed record Failure(ExceptionDispatchInfo Exception, string Message);
}
