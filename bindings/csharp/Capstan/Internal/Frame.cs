namespace Capstan.Internal;

/// <summary>The tapes, trace, summary writer and cancellation that calls run under, until it is disposed.</summary>
internal sealed unsafe class Frame : IDisposable
{
    // Guards the links from outer frames to inner ones.
    private static readonly object s_lock = new();

    private readonly bool _isInertOnceDisposed;
    private Func<nint, nint>? _derive;
    private volatile NativeHandle _handle;
    private Frame? _outer;
    private HashSet<Frame>? _inner;

    // Weak, since a flow may outlive a forgotten tape.
    private WeakReference<BackwardKeeper>? _keeper;

    private Frame(nint handle, Func<nint, nint>? derive, bool isInertOnceDisposed) =>
        (_handle, _derive, _isInertOnceDisposed) = (Own(handle), derive, isInertOnceDisposed);

    /// <summary>Gets or sets the token that it heeds, besides those of outer frames.</summary>
    public CancellationToken Token { get; set; }

    /// <summary>Gets a value indicating whether it is, or is inside, that of a traced callback.</summary>
    public bool IsWithinTrace { get; private init; }

    private bool IsOfOpenTape => _isInertOnceDisposed && _derive is not null;

    /// <summary>Makes current the native frame that <paramref name="derive"/> makes of the present one.</summary>
    /// <param name="derive">It is called again if an outer frame is disposed before this one.</param>
    /// <param name="isInertOnceDisposed">Whether what it adds stops by itself, as a tape does.</param>
    public static Frame Push(Func<nint, nint> derive, bool isInertOnceDisposed = false)
    {
        var current = FirstOpen(Ambient.Current.Frame);
        using var outer = Use(current);
        return MakeCurrent(
            new Frame(derive(outer), derive, isInertOnceDisposed) { IsWithinTrace = current?.IsWithinTrace == true });
    }

    /// <summary>The same for what watches ops as they run, and so would see nothing of a function's body.</summary>
    public static Frame PushOutsideTraces(string name, Func<nint, nint> derive)
    {
        using var outer = Use(Ambient.Current.Frame);
        return Capstan_FrameIsTracing(outer)
            ? throw new InvalidOperationException(
                $"A {name} is no part of a trace: put it around the call of the traced function.")
            : Push(derive);
    }

    /// <summary>Takes over the native frame that a callback runs under, and makes it the current one.</summary>
    public static Frame PushForCallback(nint handle)
    {
        var frame = MakeCurrent(new Frame(handle, null, true) { IsWithinTrace = Capstan_FrameIsTracing(handle) });
        if (frame.IsWithinTrace && frame._outer?.IsWithinTrace != true)
        {
            ErrorPlace.StartOutermostTrace();
        }

        return frame;
    }

    /// <summary>The first open frame from <paramref name="frame"/> outwards, or NULL.</summary>
    public static NativeHandle.InUse Use(Frame? frame)
    {
        while (frame is not null)
        {
            var handle = frame._handle;
            if (handle.TryUse(out var use))
            {
                return use;
            }

            // Another thread may have just derived it again.
            frame = handle == frame._handle ? frame._outer : frame;
        }

        return default;
    }

    public static Frame? FirstOpen(Frame? frame)
    {
        while (frame is not null && frame._handle.IsDisposed)
        {
            frame = frame._outer;
        }

        return frame;
    }

    /// <summary>The keepers of the current tapes and traced functions.</summary>
    public static IEnumerable<BackwardKeeper> Keepers()
    {
        for (var frame = Ambient.Current.Frame; frame is not null; frame = frame._outer)
        {
            if (frame._keeper is not null && frame._keeper.TryGetTarget(out var keeper))
            {
                yield return keeper;
            }
        }
    }

    /// <summary>A current token that has been cancelled, or null.</summary>
    public static CancellationToken? CancelledToken()
    {
        var frame = Ambient.Current.Frame;
        while (frame is { Token.IsCancellationRequested: false })
        {
            frame = frame._outer;
        }

        return frame?.Token;
    }

    public void KeepBackwardsIn(BackwardKeeper keeper) => _keeper = new(keeper);

    /// <summary>
    /// Ends a callback's frame and goes back to <paramref name="outer"/>. Tapes that the callback left recording go
    /// on there, unless it was traced.
    /// </summary>
    public void EndCallback(Ambient outer)
    {
        var tapes = TapesLeftRecording();
        Dispose();
        Ambient.Current = outer;
        while (tapes is not null && tapes.TryPop(out var tape))
        {
            lock (s_lock)
            {
                if (tape.IsOfOpenTape)
                {
                    tape._outer?._inner?.Remove(tape);
                    MakeCurrent(tape).DeriveAgain();
                }
            }
        }
    }

    public void Dispose()
    {
        lock (s_lock)
        {
            _handle.Dispose();
            _derive = null;
            _outer?._inner?.Remove(this);

            // Frames that overlap without nesting would otherwise form an ever longer chain.
            _outer = FirstOpen(_outer);
            var orphans = _inner;
            _inner = null;
            foreach (var frame in orphans ?? Enumerable.Empty<Frame>())
            {
                frame.LinkTo(_outer);
                if (!_isInertOnceDisposed)
                {
                    frame.DeriveAgain();
                }
            }
        }

        Ambient.LeaveHostIfAllClosed();
    }

    private static NativeHandle Own(nint handle) => new(handle, &Capstan_DeleteFrame, nameof(Frame));

    private static Frame MakeCurrent(Frame frame)
    {
        var ambient = Ambient.Current;
        lock (s_lock)
        {
            frame.LinkTo(FirstOpen(ambient.Frame));
        }

        Ambient.Current = new Ambient(ambient.Scope, frame);
        return frame;
    }

    private Stack<Frame>? TapesLeftRecording()
    {
        Stack<Frame>? tapes = null;
        var frame = Ambient.Current.Frame;
        for (; frame is not null && frame != this; frame = frame._outer)
        {
            if (frame.IsOfOpenTape)
            {
                (tapes ??= new()).Push(frame);
            }
        }

        if (tapes is null || frame is null)
        {
            return null;
        }

        using var own = _handle.Use();
        return Capstan_FrameIsTracing(own) ? null : tapes;
    }

    private void LinkTo(Frame? outer)
    {
        _outer = outer;
        if (outer is not null && _derive is not null)
        {
            (outer._inner ??= []).Add(this);
        }
    }

    private void DeriveAgain()
    {
        var replaced = _handle;
        try
        {
            using var outer = Use(_outer);
            _handle = Own(_derive!(outer));
        }
        catch (ObjectDisposedException)
        {
            // Its tape, graph or writer is gone, so it has nothing left to add.
            Dispose();
            return;
        }

        replaced.Dispose();
        foreach (var frame in _inner?.ToArray() ?? [])
        {
            frame.DeriveAgain();
        }
    }
}
