using System.Diagnostics.CodeAnalysis;

namespace Capstan;

/// <summary>
/// A function with variables. To write your own, add its parts in the constructor, and override
/// <see cref="Forward(Tensor, bool)"/>, or <see cref="Forward(Tensor[], bool)"/> for several inputs or outputs.
/// </summary>
/// <remarks>
/// A built-in layer makes its variables in its first call. One of your own that does so should make them under
/// <see cref="TracedFunction.Suspend"/>, and override <see cref="IsBuilt"/>. A layer owns its parts. One that is a part
/// of several is freed with the last of them.
/// </remarks>
[DynamicallyAccessedMembers(FieldScan.Members)]
public abstract unsafe partial class Layer : IDisposable
{
    [ThreadStatic]
    private static Layer? s_forwarding;

    // The library holds these only weakly. There are none for its own layers.
    private readonly CallbackBody[] _bodies = [];

    /// <summary>Makes a layer with no parts yet.</summary>
    protected Layer()
    {
        _bodies =
        [
            (_, inputs) => Forward(inputs[..^1], inputs[^1].ToScalar<bool>()),
            (_, _) => [Tensor.Scalar(IsBuilt)],
            (_, _) => Inspect(),
        ];
        using Callback forward = Callback.Weak(_bodies[0]), isBuilt = Callback.Weak(_bodies[1]),
            inspect = Callback.Weak(_bodies[2]);
        Handle = Create(status => Capstan_NewHostLayer(GetType().Name, forward, isBuilt, inspect, status));
        ErrorPlace.Register(this);
    }

    private protected Layer(string kind, string arguments)
        : this(status => Capstan_NewLayer(kind, arguments, status))
    {
    }

    private protected Layer(Func<nint, nint> create) => Handle = Create(create);

    /// <summary>
    /// Gets a value indicating whether it has all of its variables. Most layers must be called once for that.
    /// </summary>
    public virtual bool IsBuilt => Ask(Capstan_LayerIsBuilt);

    /// <summary>
    /// Gets or sets a value indicating whether it is trained. Setting it freezes or unfreezes every layer and weight in
    /// it, those that are made later included.
    /// </summary>
    public bool Trainable
    {
        get => Ask(Capstan_LayerIsTrainable);
        set => Tell((layer, status) => Capstan_LayerSetTrainable(layer, null, value, status));
    }

    /// <summary>Gets each of <see cref="Variables"/> under a path such as <c>0/kernel</c>.</summary>
    public IReadOnlyList<(string Path, Variable Variable)> NamedVariables
    {
        get
        {
            var handles = Take.Handles(Ask(Capstan_LayerNamedVariables));
            return [.. Take.Names(handles[0]).Zip(Adopt(handles[1..]))];
        }
    }

    /// <summary>Gets each variable once, those of inner layers included.</summary>
    /// <exception cref="InvalidOperationException">A layer is not built, or has one that it did not add.</exception>
    public IReadOnlyList<Variable> Variables =>
        Adopt(Take.Handles(Ask((layer, status) => Capstan_LayerVariables(layer, false, status))));

    /// <summary>Gets those of <see cref="Variables"/> that are trainable now.</summary>
    public IReadOnlyList<Variable> TrainableVariables =>
        AdoptTrainable(Take.Handles(Ask((layer, status) => Capstan_LayerVariables(layer, true, status))));

    internal NativeHandle Handle { get; }

    /// <summary>Applies the layer to one input, and gives its first output.</summary>
    /// <param name="input">A batch, with its examples along the first axis.</param>
    /// <param name="training">Whether to drop out and to update batch statistics.</param>
    [SuppressMessage("Naming", "CA1716", Justification = "It is Keras's word, and Visual Basic can escape it.")]
    public virtual Tensor Call(Operand input, bool training = false)
    {
        if (s_forwarding == this)
        {
            throw new InvalidOperationException($"{GetType().Name} must override Call or Forward.");
        }

        using var layer = Handle.Use();
        using var call = new NativeCall();
        using var value = call.Lease(input);
        var output = call.Own(Capstan_LayerCall(call.Frame, layer, value, training));
        Settle();
        return output;
    }

    /// <summary>Applies the layer to any number of inputs, of which an optional one may be null.</summary>
    public Tensor[] CallAll(IReadOnlyList<Operand?> inputs, bool training = false)
    {
        using var layer = Handle.Use();
        using var call = new NativeCall();
        using var values = call.LeaseOrNull(inputs);
        using var status = new Status();
        var outputs = call.OwnList(
            status.Check(Capstan_LayerCallAll(call.Frame, layer, values.Handles, values.Count, training, status)));
        Settle();
        return outputs;
    }

    /// <inheritdoc cref="Build(IReadOnlyList{TensorSpec})"/>
    public void Build(params TensorSpec[] inputs) => Build((IReadOnlyList<TensorSpec>)inputs);

    /// <summary>
    /// Makes the variables now, by a call on zeros. It is traced if more than the batch size is unknown.
    /// </summary>
    public void Build(IReadOnlyList<TensorSpec> inputs)
    {
        var (dataTypes, ranks, dims) = TensorSpec.Flatten(inputs);
        using var layer = Handle.Use();
        using var status = new Status();
        Capstan_LayerBuild(layer, dataTypes, ranks, ranks.Length, dims, dims.Length, status);
        status.Check();
        Settle();
    }

    /// <summary>
    /// Freezes or unfreezes the layer at a path, or else the weights whose paths or names start with it.
    /// </summary>
    public void SetTrainable(string path, bool trainable)
    {
        ArgumentNullException.ThrowIfNull(path);
        Tell((layer, status) => Capstan_LayerSetTrainable(layer, path, trainable, status));
    }

    /// <summary>Frees the layer and its parts, unless another layer has it as a part and so will.</summary>
    public void Dispose()
    {
        if (Volatile.Read(ref _holders) == 0)
        {
            Dispose(disposing: true);
            GC.SuppressFinalize(this);
        }
    }

    /// <summary>Frees the layer, and the parts that no other has.</summary>
    /// <param name="disposing">False if a finalizer is calling.</param>
    protected virtual void Dispose(bool disposing)
    {
        if (disposing)
        {
            ReleaseParts();
        }
    }

    /// <summary>Computes the output of a layer that takes and gives one tensor.</summary>
    /// <remarks>It runs in a scope of its own. By default it is an override of <see cref="Call"/>.</remarks>
    protected virtual Tensor Forward(Tensor input, bool training)
    {
        var outer = s_forwarding;
        s_forwarding = this;
        try
        {
            return Call(input, training);
        }
        finally
        {
            s_forwarding = outer;
        }
    }

    /// <summary>Computes any outputs from any inputs. By default it is <see cref="Forward(Tensor, bool)"/>.</summary>
    /// <remarks>It runs in a scope of its own. An input is null where <see cref="CallAll"/> was given null.</remarks>
    protected virtual IReadOnlyList<Operand> Forward(Tensor[] inputs, bool training)
    {
        if (inputs is not [not null])
        {
            throw new InvalidArgumentException($"{GetType().Name} takes one input, but got {inputs?.Length}");
        }

        return [Forward(inputs[0], training)];
    }

    /// <summary>Makes a layer part of this one, under a name that checkpoints will know it by.</summary>
    /// <returns><paramref name="layer"/>.</returns>
    protected TLayer AddLayer<TLayer>(string name, TLayer layer)
        where TLayer : Layer
    {
        ArgumentNullException.ThrowIfNull(layer);
        using var part = layer.Handle.Use();
        Tell((self, status) => Capstan_LayerAddLayer(self, name, part, status));
        Hold(layer);
        return layer;
    }

    /// <summary>Makes a variable part of this layer, under a name that checkpoints will know it by.</summary>
    /// <returns><paramref name="variable"/>.</returns>
    protected Variable AddVariable(string name, Variable variable) => Add(name, variable, isState: false);

    /// <summary>The same for a variable that must never be trained, such as a moving average.</summary>
    /// <returns><paramref name="variable"/>.</returns>
    protected Variable AddState(string name, Variable variable) => Add(name, variable, isState: true);

    private Variable Add(string name, Variable variable, bool isState)
    {
        ArgumentNullException.ThrowIfNull(variable);
        using var part = variable.Handle.Use();
        Tell((self, status) => Capstan_LayerAddVariable(self, name, part, isState, status));
        Hold(variable);
        return variable;
    }

    private NativeHandle Create(Func<nint, nint> create)
    {
        using var status = new Status();
        return new NativeHandle(status.Check(create(status)), &Capstan_DeleteLayer, GetType().Name);
    }

    private T Ask<T>(Func<nint, nint, T> question)
    {
        using var layer = Handle.Use();
        using var status = new Status();
        var answer = question(layer, status);
        GC.KeepAlive(this);
        status.CheckUsage();
        return answer;
    }

    private void Tell(Action<nint, nint> command) => Ask((layer, status) =>
    {
        command(layer, status);
        return true;
    });
}
