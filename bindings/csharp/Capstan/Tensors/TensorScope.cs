namespace Capstan;

/// <summary>Owns the tensors that are made while it is open, and frees them when it is disposed.</summary>
/// <remarks>
/// Scopes nest, and follow <c>await</c> and <c>Task.Run</c>. A tensor outlives its scope by
/// <see cref="Tensor.MoveToOuterScope"/> or <see cref="Tensor.Keep"/>. A scope never owns a <see cref="Variable"/>.
/// </remarks>
public sealed class TensorScope : IDisposable
{
    private const int BatchSize = 64;

    // Null once the scope is closed. Tensors that were disposed or have left stay until it is full.
    private Tensor[]? _tensors = new Tensor[16];
    private int _count;
    private int _locked;

    /// <summary>Opens a scope inside the current one.</summary>
    public TensorScope()
    {
        var ambient = Ambient.Current;
        Outer = FirstOpen(ambient.Scope);
        Ambient.Current = new Ambient(this, ambient.Frame);
    }

    /// <summary>Frees the tensors of a forgotten scope. Each refers to it, so none can still be in use.</summary>
    ~TensorScope() => Close();

    internal TensorScope? Outer { get; private set; }

    /// <summary>Frees the tensors that the scope still owns.</summary>
    public void Dispose()
    {
        Close();
        Ambient.LeaveHostIfAllClosed();
        GC.SuppressFinalize(this);
    }

    /// <summary>Moves a result to the outer scope, unless it did not come from this one.</summary>
    internal Tensor Escape(Tensor tensor) => tensor.Scope == this ? tensor.MoveToOuterScope() : tensor;

    /// <summary>Takes ownership, unless the scope is closed.</summary>
    internal bool TryAdd(Tensor tensor)
    {
        Lock();
        try
        {
            if (_tensors is null)
            {
                return false;
            }

            if (_count == _tensors.Length)
            {
                _tensors = MakeRoom(_tensors);
            }

            tensor.Scope = this;
            _tensors[_count++] = tensor;
            return true;
        }
        finally
        {
            Unlock();
        }
    }

    internal static TensorScope? FirstOpen(TensorScope? scope)
    {
        while (scope is not null && Volatile.Read(ref scope._tensors) is null)
        {
            scope = scope.Outer;
        }

        return scope;
    }

    private Tensor[] MakeRoom(Tensor[] tensors)
    {
        _count = 0;
        foreach (var tensor in tensors)
        {
            if (tensor.Scope == this && !tensor.IsDisposed)
            {
                tensors[_count++] = tensor;
            }
        }

        if (_count > tensors.Length / 2)
        {
            Array.Resize(ref tensors, 4 * tensors.Length);
        }

        return tensors;
    }

    private void Close()
    {
        Lock();
        var tensors = _tensors is null ? [] : _tensors.AsSpan(0, _count);
        _tensors = null;
        Unlock();
        Outer = FirstOpen(Outer);

        Span<nint> batch = stackalloc nint[BatchSize];
        while (!tensors.IsEmpty)
        {
            var size = Math.Min(BatchSize, tensors.Length);
            for (var i = 0; i < size; i++)
            {
                batch[i] = tensors[i].Scope == this ? tensors[i].Surrender() : 0;
            }

            Capstan_DeleteTensors(batch, size);
            tensors = tensors[size..];
        }
    }

    // Every op takes this lock and it is hardly ever contended, so one atomic exchange beats a monitor.
    private void Lock()
    {
        var wait = default(SpinWait);
        while (Interlocked.Exchange(ref _locked, 1) != 0)
        {
            wait.SpinOnce();
        }
    }

    private void Unlock() => Volatile.Write(ref _locked, 0);
}
