namespace Capstan;

/// <summary>An immutable array of any rank in native memory, or inside a trace a stand-in for one.</summary>
/// <remarks>
/// A tensor belongs to the <see cref="TensorScope"/> that it was made in. Outside one it lives until it is disposed
/// or collected. Any thread may use or dispose it; a use after that throws <see cref="ObjectDisposedException"/>.
/// </remarks>
public sealed partial class Tensor : Operand, IDisposable
{
    private readonly nint _handle;
    private UseCount _uses;

    // A TensorScope, a Collectable, or null if other code here disposes the tensor.
    private object? _owner;

    internal Tensor(nint handle, TensorScope? scope)
    {
        _handle = handle;
        GiveTo(scope);
    }

    private Tensor(nint handle) => _handle = handle;

    /// <inheritdoc/>
    public override DataType DataType
    {
        get
        {
            using var self = Use();
            return (DataType)TFE_TensorHandleDataType(self);
        }
    }

    /// <inheritdoc/>
    public override Shape Shape
    {
        get
        {
            using var self = Use();
            return Shape.Read<nint>(self, Capstan_TensorShape);
        }
    }

    /// <summary>
    /// Gets a value indicating whether it stands for a value in a trace or graph, and so has no data.
    /// </summary>
    public bool IsSymbolic
    {
        get
        {
            using var self = Use();
            return Capstan_TensorIsSymbolic(self);
        }
    }

    /// <summary>Gets a value indicating whether it, or its scope, was disposed.</summary>
    public bool IsDisposed => _uses.IsClosed;

    internal TensorScope? Scope
    {
        get => _owner as TensorScope;
        set => _owner = value;
    }

    /// <summary>Takes the tensor out of every scope: it then lives until it is disposed or collected.</summary>
    /// <returns>This tensor.</returns>
    public Tensor Keep() => LeaveScopeFor(null);

    /// <summary>Hands the tensor to the scope around its own, or keeps it if there is none.</summary>
    /// <returns>This tensor.</returns>
    public Tensor MoveToOuterScope() => LeaveScopeFor(Scope?.Outer);

    /// <summary>Frees the tensor now. A tape or variable that needs its data keeps that alive.</summary>
    public void Dispose()
    {
        if (_uses.Close())
        {
            TFE_DeleteTensorHandle(_handle);
        }

        (_owner as Collectable)?.Dispose();
    }

    /// <summary>Text such as <c>float32[2] [12, 30]</c>, with a line for each row. It may be abridged.</summary>
    public override string ToString()
    {
        if (!_uses.TryEnter())
        {
            return "disposed tensor";
        }

        using var self = new Lease(_handle, this);
        using var status = new Status();
        return Take.Text(status.Check(Capstan_FormatTensor(self, status)));
    }

    /// <summary>A tensor that neither a scope nor the collector frees.</summary>
    internal static Tensor Unmanaged(nint handle) => new(handle);

    internal override Lease Lease(nint frame) => Use();

    internal Lease Use() => _uses.TryEnter() ? new Lease(_handle, this) : throw Disposed();

    internal void EndUse()
    {
        if (_uses.Leave())
        {
            TFE_DeleteTensorHandle(_handle);
        }
    }

    /// <summary>
    /// Disposes the tensor, but returns the handle for the caller to delete. It is NULL if someone else will.
    /// </summary>
    internal nint Surrender() => _uses.Close() ? _handle : 0;

    private static ObjectDisposedException Disposed() => new(
        nameof(Tensor),
        $"The tensor, or the scope that owned it, was disposed. {nameof(Keep)}() lets a tensor outlive its scope.");

    private Tensor LeaveScopeFor(TensorScope? scope)
    {
        using var self = Use();
        if (_owner is TensorScope)
        {
            GiveTo(scope);
        }

        return this;
    }

    private void GiveTo(TensorScope? scope)
    {
        for (; scope is not null; scope = scope.Outer)
        {
            if (scope.TryAdd(this))
            {
                return;
            }
        }

        _owner = new Collectable(this, Capstan_TensorByteSize(_handle));
    }

    /// <summary>The finalizer of a tensor outside any scope. The others are spared the cost of one.</summary>
    private sealed class Collectable(Tensor tensor, long bytes) : IDisposable
    {
        private MemoryPressure _pressure = new(bytes);

        ~Collectable() => tensor.Dispose();

        public void Dispose()
        {
            _pressure.Remove();
            GC.SuppressFinalize(this);
        }
    }
}
