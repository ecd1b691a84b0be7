namespace Capstan.Internal;

/// <summary>
/// The innermost scope and frame of one flow of control, which follows <c>await</c> and <c>Task.Run</c>.
/// Closing either need write nothing here, since that would reach only one flow: readers skip the closed ones.
/// </summary>
internal sealed class Ambient(TensorScope? scope, Frame? frame)
{
    private static readonly AsyncLocal<Ambient?> s_current = new();
    private static readonly Ambient s_empty = new(null, null);
    private static readonly bool s_isUnloadable = typeof(Ambient).Assembly.IsCollectible;

    public static Ambient Current
    {
        get => s_current.Value ?? s_empty;
        set => s_current.Value = value == s_empty ? null : value;
    }

    public TensorScope? Scope => scope;

    public Frame? Frame => frame;

    /// <summary>A plug-in cannot be unloaded while a flow of its host's refers to an object of this assembly.</summary>
    public static void LeaveHostIfAllClosed()
    {
        if (s_isUnloadable && s_current.Value is { } current
            && TensorScope.FirstOpen(current.Scope) is null && Frame.FirstOpen(current.Frame) is null)
        {
            s_current.Value = null;
        }
    }
}
