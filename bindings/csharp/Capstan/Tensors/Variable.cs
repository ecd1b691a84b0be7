namespace Capstan;

/// <summary>A tensor that can be assigned, such as a model's weights.</summary>
/// <remarks>
/// Tapes watch a trainable variable as soon as it is read. A read is a snapshot, which later writes leave alone.
/// A variable belongs to no scope: it lives until it is disposed or collected.
/// </remarks>
public sealed class Variable : Operand, IDisposable
{
    // So that a tape or a model that reports a variable gives the very object that its user knows.
    private static readonly Dictionary<ulong, WeakReference<Variable>> s_byId = [];

    private readonly Tensor _handle;
    private readonly ulong _id;
    private readonly PreparedOp _read;
    private readonly WeakReference<Variable> _entry;
    private readonly bool _isUsers;
    private MemoryPressure _pressure;
    private int _holders;

    /// <summary>Makes a variable.</summary>
    /// <param name="initialValue">
    /// Its first value, which must have data: in a trace, see <see cref="TracedFunction.Suspend"/>.
    /// </param>
    /// <param name="name">A name for messages and saved models.</param>
    /// <param name="trainable">
    /// Whether tapes watch it by themselves. Only floating-point variables have gradients.
    /// </param>
    public Variable(Operand initialValue, string? name = null, bool trainable = true)
        : this(NewHandle(initialValue, name, trainable)) => _isUsers = true;

    private Variable(Tensor handle)
    {
        _handle = handle;
        using var resource = handle.Use();
        _id = Capstan_TensorId(resource);
        DataType = (DataType)Capstan_VariableDataType(resource);
        _read = Ops.PrepareRead(DataType);
        _pressure = new MemoryPressure(
            Shape.IsFullyKnown ? ElementCount * (long)TF_DataTypeSize((TF_DataType)DataType) : 0);
        _entry = new WeakReference<Variable>(this);
        lock (s_byId)
        {
            s_byId[_id] = _entry;
        }
    }

    /// <summary>Frees a variable that was never disposed.</summary>
    ~Variable() => Close();

    /// <inheritdoc/>
    public override DataType DataType { get; }

    /// <inheritdoc/>
    public override Shape Shape
    {
        get
        {
            using var resource = Handle.Use();
            return Shape.Read<nint>(resource, Capstan_VariableShape);
        }
    }

    /// <summary>Gets the name that it was made or saved with.</summary>
    public string Name
    {
        get
        {
            using var resource = Handle.Use();
            using var status = new Status();
            return Take.Text(status.Check(Capstan_VariableName(resource, status)));
        }
    }

    /// <summary>
    /// Gets or sets a value indicating whether tapes watch it by themselves. It stays false for state that is never
    /// trained, such as moving statistics.
    /// </summary>
    public bool Trainable
    {
        get
        {
            using var resource = Handle.Use();
            return Capstan_VariableIsTrainable(resource);
        }

        set
        {
            using var resource = Handle.Use();
            using var status = new Status();
            Capstan_VariableSetTrainable(resource, value, status);
            status.Check();
        }
    }

    internal override Operand Unread => Handle;

    internal bool IsDisposed => _handle.IsDisposed;

    /// <summary>Gets a value indicating whether the user made it, and has given it to no layer.</summary>
    internal bool IsUsersAlone => _isUsers && Volatile.Read(ref _holders) == 0;

    internal Tensor Handle => _handle.IsDisposed ? throw new ObjectDisposedException(nameof(Variable)) : _handle;

    /// <inheritdoc cref="this[ReadOnlySpan{Subscript}]"/>
    public new Tensor this[params Subscript[] subscripts]
    {
        get => base[subscripts];
        set => AssignAt(value, subscripts);
    }

    /// <summary>Gets or assigns a part, as NumPy's indexing does. See also <see cref="AssignAt"/>.</summary>
    public new Tensor this[params ReadOnlySpan<Subscript> subscripts]
    {
        get => base[subscripts];
        set => AssignAt(value, subscripts.ToArray());
    }

    /// <summary>The present value.</summary>
    public Tensor Read() => Dispatch.Call(_read, Handle);

    /// <summary>Replaces the value with one of the same data type and shape.</summary>
    public void Assign(Operand value) => Ops.AssignVariableOp(this, Literal.As(value, DataType), validateShape: true);

    /// <summary>Assigns to a part, in one step: <c>w.AssignAt(0, w &lt; 0)</c>. The value broadcasts.</summary>
    public void AssignAt(Operand value, params Subscript[] subscripts)
    {
        ArgumentNullException.ThrowIfNull(subscripts);
        var words = Subscript.Flatten(subscripts, out var tensors);
        using var call = new NativeCall();
        using var resource = Handle.Use();
        using var leases = call.Lease(tensors);
        using var given = call.Lease(Literal.As(value, DataType), nameof(value));
        Status.Unwrap(
            Capstan_AssignPart(call.Frame, resource, words, subscripts.Length, leases.Handles, leases.Count, given));
    }

    /// <summary>Adds to the value, in one step that other threads cannot come between.</summary>
    public void AssignAdd(Operand value) => Ops.AssignAddVariableOp(this, Literal.As(value, DataType));

    /// <summary>Subtracts from the value, in one step that other threads cannot come between.</summary>
    public void AssignSub(Operand value) => Ops.AssignSubVariableOp(this, Literal.As(value, DataType));

    /// <inheritdoc/>
    public override Tensor Gather(Operand indices, int axis = 0) =>
        axis == 0 ? Ops.ResourceGather(this, indices, DataType) : base.Gather(indices, axis);

    /// <summary>
    /// Lets go of the variable. A traced function, tape or optimizer that uses it keeps its value alive.
    /// </summary>
    public void Dispose()
    {
        Close();
        GC.SuppressFinalize(this);
    }

    /// <summary>The name, if any, and the present value.</summary>
    public override string ToString()
    {
        if (_handle.IsDisposed)
        {
            return "disposed variable";
        }

        // Under no frame, so that printing is not seen by a tape or a trace.
        using var value = Tensor.Unmanaged(Lease(frame: 0));
        return Name is { Length: > 0 } name ? $"{name}: {value}" : value.ToString();
    }

    /// <summary>Takes over a <c>Capstan_TensorList</c> of variables' handles.</summary>
    internal static Variable[] OwnList(nint list) => Array.ConvertAll(Take.Handles(list), Own);

    /// <summary>Takes over a variable's handle, and returns the object that stands for that variable.</summary>
    internal static Variable Own(nint handle)
    {
        Variable? known;
        lock (s_byId)
        {
            if (!s_byId.TryGetValue(Capstan_TensorId(handle), out var entry) || !entry.TryGetTarget(out known))
            {
                return new Variable(Tensor.Unmanaged(handle));
            }
        }

        TFE_DeleteTensorHandle(handle);
        return known;
    }

    internal bool Has(nint handle) => !IsDisposed && Capstan_TensorId(handle) == _id;

    /// <summary>Counts a layer that has it. The last to release it disposes it.</summary>
    internal void Hold() => Interlocked.Increment(ref _holders);

    internal void Release()
    {
        if (Interlocked.Decrement(ref _holders) == 0)
        {
            Dispose();
        }
    }

    // The snapshot goes as soon as its op returns. Left to a scope, it would make the next write copy the variable.
    internal override Lease Lease(nint frame)
    {
        using var resource = Handle.Use();
        var result = Capstan_Call1(frame, _read.Handle, resource);
        GC.KeepAlive(this);
        return new Lease(Status.Unwrap(result));
    }

    private static Tensor NewHandle(Operand initialValue, string? name, bool trainable)
    {
        using var call = new NativeCall();
        using var value = call.Lease(initialValue);
        using var status = new Status();
        return Tensor.Unmanaged(status.Check(Capstan_NewVariable(value, name, trainable, status)));
    }

    private void Close()
    {
        lock (s_byId)
        {
            if (s_byId.TryGetValue(_id, out var entry) && entry == _entry)
            {
                s_byId.Remove(_id);
            }
        }

        // It is null here if the constructor failed.
        _handle?.Dispose();
        _pressure.Remove();
    }
}
