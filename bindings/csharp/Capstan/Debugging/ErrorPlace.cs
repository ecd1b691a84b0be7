using System.Collections.Concurrent;
using System.Diagnostics;
using System.Diagnostics.CodeAnalysis;
using System.Reflection;
using System.Runtime.CompilerServices;

namespace Capstan.Internal;

/// <summary>What only the managed stack can tell of where an op or an error comes from.</summary>
internal static class ErrorPlace
{
    private const string LayerLead = "\n  in layer ";
    private const string LineLead = "\n  traced at ";
    private const string LayerKey = "Capstan.Layer";
    private const int MostCandidates = 4;

    // .NET walks only whole stacks, at about 0.4 microseconds a frame. This bounds what that adds to one trace.
    private const int MostFramesInTrace = 1_000_000;
    private const int CostOfSymbols = 20;

    // By IL offset. Reading the symbols costs many times as much as walking the stack.
    private static readonly ConditionalWeakTable<MethodBase, ConcurrentDictionary<int, string>> s_lines = [];
    private static readonly ConditionalWeakTable<Layer, object?> s_usersLayers = [];

    [ThreadStatic]
    private static long s_framesWalked;

    public static void StartOutermostTrace() => s_framesWalked = 0;

    public static void Register(Layer usersLayer) => s_usersLayers.Add(usersLayer, null);

    /// <summary>Tells a trace which of the user's lines makes the next call under <paramref name="frame"/>.</summary>
    public static void NoteLine(nint frame)
    {
        if (Capstan_FrameIsTracing(frame))
        {
            Capstan_SetSourceLine(s_framesWalked < MostFramesInTrace ? UsersLine() : null);
        }
    }

    /// <summary>The library's message for a call that has just failed, with what the library could not know.</summary>
    public static string Complete(string message)
    {
        message += LayerCalledDirectly();
        var lacksLine = Frame.FirstOpen(Ambient.Current.Frame) is { IsWithinTrace: true }
            && !message.Contains(LineLead, StringComparison.Ordinal);
        return lacksLine && UsersLine() is { } line ? message + LineLead + line : message;
    }

    /// <summary>Gives what a callback threw the layer that <paramref name="message"/> names, if it has none.</summary>
    public static void AddLayer(Exception thrown, string message)
    {
        var start = message.IndexOf(LayerLead, StringComparison.Ordinal);
        if (start < 0 || thrown.Message.Contains(LayerLead, StringComparison.Ordinal))
        {
            return;
        }

        var layer = message[(start + LayerLead.Length)..].Split('\n')[0];
        if (thrown is CapstanException ours)
        {
            ours.Ending = LayerLead + layer;
        }
        else if (!thrown.Data.IsReadOnly && !thrown.Data.Contains(LayerKey))
        {
            thrown.Data[LayerKey] = layer;
        }
    }

    [UnconditionalSuppressMessage("Trimming", "IL2026", Justification = "Without the method, an error names no line.")]
    private static MethodBase? MethodOf(StackFrame? frame) => frame?.GetMethod();

    private static bool IsUsers([NotNullWhen(true)] MethodBase? method) =>
        method?.DeclaringType is { } type && type.Assembly != typeof(Tensor).Assembly
        && type.Namespace is not "System" && type.Namespace?.StartsWith("System.", StringComparison.Ordinal) != true;

    [MethodImpl(MethodImplOptions.NoInlining)]
    private static string? UsersLine()
    {
        var stack = new StackTrace();
        s_framesWalked += stack.FrameCount;
        for (var i = 0; i < stack.FrameCount; i++)
        {
            var frame = stack.GetFrame(i)!;
            if (MethodOf(frame) is { } method && IsUsers(method))
            {
                var lines = s_lines.GetOrCreateValue(method);
                var offset = frame.GetILOffset();
                if (!lines.TryGetValue(offset, out var line))
                {
                    s_framesWalked += CostOfSymbols * stack.FrameCount;
                    lines[offset] = line = Describe(new StackFrame(i, needFileInfo: true), method);
                }

                return line;
            }
        }

        return null;
    }

    // The program may have been compiled on a system with other separators, or have no symbols.
    private static string Describe(StackFrame frame, MethodBase method) => frame.GetFileName() is { } path
        ? $"{path[(path.LastIndexOfAny(['/', '\\']) + 1)..]}:{frame.GetFileLineNumber()}"
        : $"{method.DeclaringType}.{method.Name}";

    // An override of Call runs with no word to the library, and the stack shows its class but not the instance.
    private static string? LayerCalledDirectly()
    {
        if (!s_usersLayers.Any())
        {
            return null;
        }

        var methods = new StackTrace().GetFrames().Select(MethodOf)
            .Where(method => method is { Name: nameof(Layer.Call) or nameof(Layer.CallAll) or "Forward" }
                && method.DeclaringType?.IsAssignableTo(typeof(Layer)) == true)
            .Take(2).ToArray();
        if (methods is not [{ Name: nameof(Layer.Call) } call, ..] || !IsUsers(call)
            || (methods is [_, { Name: "Forward" } caller] && !IsUsers(caller)))
        {
            return null;
        }

        var paths = s_usersLayers.Select(each => each.Key).Where(call.DeclaringType!.IsInstanceOfType)
            .Select(PathOf).OfType<string>().Distinct().Take(MostCandidates + 1).ToArray();
        var which = paths.Length is 0 or > MostCandidates ? null : $", called directly as {string.Join(" or ", paths)}";
        return $"\n  in {call.DeclaringType.Name}.Call{which}";
    }

    private static string? PathOf(Layer layer)
    {
        if (!layer.Handle.TryUse(out var handle))
        {
            return null;
        }

        using (handle)
        {
            var path = Capstan_LayerPath(handle, 0);
            return path == 0 ? null : Take.Text(path);
        }
    }
}
