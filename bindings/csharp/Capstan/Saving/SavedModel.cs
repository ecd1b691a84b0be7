namespace Capstan;

/// <summary>Variables and the functions that use them, in the format of TensorFlow's <c>tf.saved_model</c>.</summary>
/// <remarks>
/// Load one to run it, train it or save it again; or make an empty one, add to it, and save it. As a layer it runs
/// <c>__call__</c>, or else <c>serving_default</c>, and its variables' paths are their keys.
/// </remarks>
public sealed unsafe class SavedModel : Layer
{
    private readonly NativeHandle _model;
    private readonly object _lock = new();

    // What the model made, and so disposes.
    private readonly List<IDisposable> _owned = [];

    // The library holds a traced function's body only weakly.
    private readonly List<TracedFunction> _added = [];

    private Contents? _contents;

    /// <summary>Makes an empty model.</summary>
    public SavedModel()
        : this(Create(Capstan_NewModel))
    {
    }

    private SavedModel(NativeHandle model)
        : base(status =>
        {
            using var handle = model.Use();
            return Capstan_ModelAsLayer(handle, status);
        }) => _model = model;

    /// <summary>Gets the serving signatures by name. They last as long as the model.</summary>
    public IReadOnlyDictionary<string, ModelFunction> Signatures => Read().Signatures;

    /// <summary>
    /// Gets the functions by their paths, such as <c>encoder/__call__</c>. They last as long as the model.
    /// </summary>
    public IReadOnlyDictionary<string, ModelFunction> Functions => Read().Functions;

    /// <summary>Gets each variable under its key, such as <c>variables/0</c>. Unlike names, keys are unique.</summary>
    public new IReadOnlyList<(string Key, Variable Variable)> NamedVariables => base.NamedVariables;

    /// <summary>Loads a model. An op that the library lacks fails the calls that need it, and not the load.</summary>
    /// <param name="path">The model's directory, or the <c>saved_model.pb</c> in it.</param>
    /// <param name="tags">
    /// Which meta graph to take. By default it is the only one, or else the one tagged <c>serve</c>.
    /// </param>
    public static SavedModel Load(string path, IEnumerable<string>? tags = null)
    {
        var model = new SavedModel(
            Create(status => Capstan_LoadModel(path, tags is null ? null : string.Join(',', tags), status)));
        model.Settle();
        return model;
    }

    /// <summary>The variable with a key, or else with a name that no other has.</summary>
    public Variable GetVariable(string key)
    {
        using var model = _model.Use();
        using var status = new Status();
        return Adopt([status.Check(Capstan_ModelGetVariable(model, key, status))])[0];
    }

    /// <summary>
    /// Gives a key to a variable of a new model. Those that its functions use are saved even without one.
    /// </summary>
    public new void AddVariable(string key, Variable variable)
    {
        ArgumentNullException.ThrowIfNull(variable);
        using var model = _model.Use();
        using var handle = variable.Handle.Use();
        using var status = new Status();
        Capstan_ModelAddVariable(model, key, handle, status);
        status.Check();
    }

    /// <summary>Adds a built layer's variables to a new model, with their paths under <paramref name="key"/>.</summary>
    public void AddVariables(string key, Layer layer)
    {
        ArgumentNullException.ThrowIfNull(layer);
        using var model = _model.Use();
        using var handle = layer.Handle.Use();
        using var status = new Status();
        Capstan_ModelAddLayer(model, key, handle, status);
        GC.KeepAlive(layer);
        status.CheckUsage();
    }

    /// <summary>
    /// Adds a function to a new model, and a signature of the same name. The first is also <c>serving_default</c>.
    /// </summary>
    /// <param name="name">Its name in the model.</param>
    /// <param name="function">A function that has a signature, or else exactly one trace.</param>
    /// <param name="inputNames">By default <c>input_0</c>, <c>input_1</c> and so on.</param>
    /// <param name="outputNames">By default <c>output_0</c>, <c>output_1</c> and so on.</param>
    public void AddFunction(
        string name,
        TracedFunction function,
        IEnumerable<string>? inputNames = null,
        IEnumerable<string>? outputNames = null)
    {
        ArgumentNullException.ThrowIfNull(function);
        using var model = _model.Use();
        using var handle = function.HandleForModel().Use();
        using var inputs = Names.Lease(inputNames);
        using var outputs = Names.Lease(outputNames);
        using var status = new Status();
        Capstan_ModelAddFunction(model, name, handle, inputs, outputs, status);
        status.Check();
        lock (_lock)
        {
            _added.Add(function);
            _contents = null;
        }
    }

    /// <summary>
    /// Writes the model with its variables' present values. If that fails, an earlier save stays readable.
    /// </summary>
    public void Save(string directory)
    {
        using var model = _model.Use();
        using var status = new Status();
        Capstan_SaveModel(model, directory, status);
        GC.KeepAlive(_added);
        status.Check();
    }

    internal ModelFunction Own(nint function)
    {
        var owned = new ModelFunction(this, function);
        lock (_lock)
        {
            _owned.Add(owned.Handle);
            if (_model.IsDisposed)
            {
                owned.Handle.Dispose();
            }
        }

        return owned;
    }

    /// <summary>Frees the model, its functions, and the variables that were loaded with it.</summary>
    /// <param name="disposing">False if a finalizer is calling.</param>
    protected override void Dispose(bool disposing)
    {
        lock (_lock)
        {
            _model.Dispose();
            _owned.ForEach(part => part.Dispose());
            _owned.Clear();
            _added.Clear();
        }

        base.Dispose(disposing);
    }

    private static NativeHandle Create(Func<nint, nint> create)
    {
        using var status = new Status();
        return new NativeHandle(status.Check(create(status)), &Capstan_DeleteModel, nameof(SavedModel));
    }

    private Contents Read()
    {
        using var model = _model.Use();
        lock (_lock)
        {
            return _contents ??= new Contents(
                ReadFunctions(model, Capstan_ModelSignatureNames, Capstan_ModelGetSignature),
                ReadFunctions(model, Capstan_ModelFunctionNames, Capstan_ModelGetFunction));
        }
    }

    private Dictionary<string, ModelFunction> ReadFunctions(
        nint model, Func<nint, nint, nint> list, Func<nint, string, nint, nint> get)
    {
        using var status = new Status();
        var functions = new Dictionary<string, ModelFunction>();
        foreach (var name in Take.Names(status.Check(list(model, status))))
        {
            functions[name] = Own(status.Check(get(model, name, status)));
        }

        return functions;
    }

    private sealed record Contents(
        Dictionary<string, ModelFunction> Signatures,
        Dictionary<string, ModelFunction> Functions);
}
