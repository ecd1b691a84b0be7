namespace Capstan.Internal;

/// <summary>Owns a native object other than a tensor.</summary>
internal sealed unsafe class NativeHandle(nint handle, delegate*<nint, void> delete, string ownerName) : IDisposable
{
    private readonly nint _handle = handle;
    private UseCount _uses;

    ~NativeHandle() => Close();

    public bool IsDisposed => _uses.IsClosed;

    /// <summary>Owns what <paramref name="create"/> makes, given a status.</summary>
    public static NativeHandle Create(Func<nint, nint> create, delegate*<nint, void> delete, string ownerName)
    {
        using var status = new Status();
        return new NativeHandle(status.Check(create(status)), delete, ownerName);
    }

    public bool TryUse(out InUse use)
    {
        var entered = _uses.TryEnter();
        use = entered ? new InUse(this) : default;
        return entered;
    }

    public InUse Use() => TryUse(out var use) ? use : throw new ObjectDisposedException(ownerName);

    /// <summary>A function of one handle, which passes this object as the second.</summary>
    public Func<nint, nint> Bind(Func<nint, nint, nint> function) => first =>
    {
        using var second = Use();
        return function(first, second);
    };

    public void Dispose()
    {
        Close();
        GC.SuppressFinalize(this);
    }

    private void Close()
    {
        if (_uses.Close())
        {
            delete(_handle);
        }
    }

    private void Leave()
    {
        if (_uses.Leave())
        {
            delete(_handle);
        }
    }

    /// <summary>Keeps the object alive until it is disposed. The default value is NULL.</summary>
    public readonly struct InUse(NativeHandle owner) : IDisposable
    {
        private readonly NativeHandle? _owner = owner;

        public static implicit operator nint(InUse use) => use._owner?._handle ?? 0;

        public void Dispose() => _owner?.Leave();
    }
}
