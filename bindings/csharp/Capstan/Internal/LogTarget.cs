using System.Diagnostics;
using System.Runtime.InteropServices;
using System.Runtime.Loader;

namespace Capstan.Internal;

/// <summary>
/// The process's log callback. The library's strong handle to it keeps this assembly's code loaded for as long as the
/// library may call that.
/// </summary>
internal sealed unsafe class LogTarget
{
    private static LogTarget? s_current;

    private readonly Action<LogSeverity, string> _callback;

    static LogTarget()
    {
        if (AssemblyLoadContext.GetLoadContext(typeof(LogTarget).Assembly) is { IsCollectible: true } plugIn)
        {
            plugIn.Unloading += _ =>
            {
                // Another plug-in may have set its own since.
                if (Volatile.Read(ref s_current) is not null)
                {
                    Set(null);
                }
            };
        }
    }

    private LogTarget(Action<LogSeverity, string> callback) => _callback = callback;

    public static void Set(Action<LogSeverity, string>? callback)
    {
        if (callback is null)
        {
            Capstan_SetLogCallback(null, 0, null);
        }
        else
        {
            var target = s_current = new LogTarget(callback);
            Capstan_SetLogCallback(&Write, GCHandle.ToIntPtr(GCHandle.Alloc(target)), &Release);
        }
    }

    [UnmanagedCallersOnly]
    private static void Write(nint payload, Capstan_LogLevel level, nint message)
    {
        try
        {
            var target = (LogTarget)GCHandle.FromIntPtr(payload).Target!;
            target._callback((LogSeverity)level, Marshal.PtrToStringUTF8(message)!);
        }
        catch (Exception error)
        {
            Trace.TraceError($"Capstan's log callback threw {error}");
        }
    }

    [UnmanagedCallersOnly]
    private static void Release(nint payload)
    {
        var handle = GCHandle.FromIntPtr(payload);
        Interlocked.CompareExchange(ref s_current, null, (LogTarget?)handle.Target);
        handle.Free();
    }
}
