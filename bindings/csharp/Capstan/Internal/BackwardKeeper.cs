using System.Runtime.CompilerServices;

namespace Capstan.Internal;

/// <summary>What the library holds of a custom gradient's backward function.</summary>
internal sealed class Backward(CallbackBody body)
{
    private readonly WeakReference<CallbackBody> _body = new(body);
    private volatile CallbackBody? _pinned;
    private volatile bool _isReleased;

    /// <summary>Gets the function, or null if its keepers were collected.</summary>
    public CallbackBody? Body => _pinned ?? (_body.TryGetTarget(out var found) ? found : null);

    /// <summary>Gets a value indicating whether the library has let go of it.</summary>
    public bool IsReleased => _isReleased;

    /// <summary>For when something that has no keeper records it.</summary>
    public void Pin() => _pinned = Body;

    public void Release() => _isReleased = true;
}

/// <summary>
/// Keeps alive the backward functions that a tape or function has recorded. The library holds them weakly, so the
/// collector sees the whole cycle if one refers to the keeper's owner.
/// </summary>
internal sealed class BackwardKeeper(bool ofTrace)
{
    private static readonly object s_lock = new();

    // Those of the functions that were added to models.
    private static readonly ConditionalWeakTable<BackwardKeeper, object?> s_inModels = [];

    private readonly bool _ofTrace = ofTrace;
    private volatile Dictionary<Backward, CallbackBody?>? _kept;
    private int _nextSweep;

    /// <summary>Hands functions to whatever records calls under the current <paramref name="frame"/>.</summary>
    public static void GiveToRecorders(nint frame, params ReadOnlySpan<Backward> functions)
    {
        var isTracing = Capstan_FrameIsTracing(frame);
        if (!isTracing && !Capstan_FrameIsRecording(frame))
        {
            return;
        }

        var isOwned = false;
        foreach (var keeper in Frame.Keepers())
        {
            keeper.Add(functions);
            isOwned |= keeper._ofTrace == isTracing;
        }

        foreach (var function in isOwned ? [] : functions)
        {
            function.Pin();
        }
    }

    /// <summary>For a model's function. That cannot tell which of the few on offer it runs, so it keeps all.</summary>
    public static BackwardKeeper ForModelFunction()
    {
        var keeper = new BackwardKeeper(ofTrace: true);
        foreach (var (offered, _) in s_inModels.Where(entry => entry.Key._kept is not null))
        {
            keeper.Add(offered.Copy());
            GC.KeepAlive(offered);
        }

        return keeper;
    }

    /// <summary>After a call of its function: whatever recorded that call needs the same ones.</summary>
    public void ShareWithRecorders(nint frame)
    {
        if (_kept is not null && frame != 0)
        {
            GiveToRecorders(frame, Copy());
            GC.KeepAlive(this);
        }
    }

    /// <summary>For a function that is being added to a model.</summary>
    public void OfferToModels() => s_inModels.AddOrUpdate(this, null);

    private Backward[] Copy()
    {
        lock (s_lock)
        {
            return _kept is null ? [] : [.. _kept.Keys];
        }
    }

    private void Add(ReadOnlySpan<Backward> functions)
    {
        lock (s_lock)
        {
            var kept = _kept ?? [];
            if (kept.Count > _nextSweep)
            {
                kept = kept.Where(entry => !entry.Key.IsReleased).ToDictionary();
                _nextSweep = 2 * kept.Count;
            }

            foreach (var function in functions)
            {
                kept[function] = function.Body;
            }

            _kept = kept;
        }
    }
}
