namespace Capstan;

/// <summary>Variables and the functions that use them: a TensorFlow SavedModel, or an ONNX model.</summary>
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
        : this(HandleOf(Checked(Capstan_NewModel)))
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

    /// <summary>Gets an ONNX model's inputs, and then its nodes' results in the file's order.</summary>
    /// <exception cref="FailedPreconditionException">The model was not loaded from ONNX.</exception>
    public IReadOnlyList<string> ValueNames
    {
        get
        {
            using var model = _model.Use();
            using var status = new Status();
            return Take.Names(status.Check(Capstan_ModelValueNames(model, status)));
        }
    }

    /// <summary>
    /// Loads a model of either format. An op that the library lacks fails the calls that need it, and not the load.
    /// </summary>
    /// <param name="path">
    /// An ONNX file, a SavedModel's directory or the <c>saved_model.pb</c> in it, or a zip archive with one model.
    /// </param>
    /// <param name="tags">
    /// Which meta graph of a SavedModel to take. By default it is the only one, or else the one tagged <c>serve</c>.
    /// </param>
    public static SavedModel Load(string path, IEnumerable<string>? tags = null) =>
        Wrap(Checked(status => Capstan_LoadModel(path, Joined(tags), status)));

    /// <summary>Loads a model from the contents of an ONNX file, or of a zip archive with one model.</summary>
    /// <param name="bytes">They are not needed afterwards.</param>
    /// <param name="tags">As for a path.</param>
    public static SavedModel Load(ReadOnlySpan<byte> bytes, IEnumerable<string>? tags = null)
    {
        using var status = new Status();
        return Wrap(status.Check(Capstan_LoadModelFromBytes(bytes, (nuint)bytes.Length, Joined(tags), status)));
    }

    /// <summary>Loads a model from the rest of a stream, such as an embedded resource, and leaves that open.</summary>
    /// <param name="stream">An ONNX file or a zip archive with one model, of under 2 GiB. It need not seek.</param>
    /// <param name="tags">As for a path.</param>
    public static SavedModel Load(Stream stream, IEnumerable<string>? tags = null)
    {
        ArgumentNullException.ThrowIfNull(stream);
        using var copy = new MemoryStream();
        stream.CopyTo(copy);
        return Load(copy.GetBuffer().AsSpan(0, (int)copy.Length), tags);
    }

    /// <summary>Saves a built layer for inference, as a model whose one function is <c>predict</c>.</summary>
    /// <param name="layer">Its variables' keys are their paths under <c>model</c>.</param>
    /// <param name="path">The directory of a SavedModel, or else a file whose name ends in <c>.onnx</c>.</param>
    /// <param name="inputs">What the function takes, with -1 for any length.</param>
    public static void Export(Layer layer, string path, params TensorSpec[] inputs)
    {
        ArgumentNullException.ThrowIfNull(layer);
        ArgumentNullException.ThrowIfNull(inputs);
        using var predict = new TracedFunction(x => layer.CallAll(x), signature: inputs);
        using var model = new SavedModel();
        model.AddVariables("model", layer);
        model.AddFunction("predict", predict);
        model.Save(path);
    }

    /// <summary>A model that gives these of an ONNX model's <see cref="ValueNames"/>, as for a new head.</summary>
    /// <remarks>
    /// It has only the nodes, inputs and variables that they need, and shares those variables with this one. Dispose
    /// both, in any order.
    /// </remarks>
    public SavedModel WithOutputs(params string[] names)
    {
        ArgumentNullException.ThrowIfNull(names);
        using var model = _model.Use();
        using var outputs = Names.Lease(names);
        using var status = new Status();
        return Wrap(status.Check(Capstan_ModelWithOutputs(model, outputs, status)));
    }

    /// <summary>An ONNX model whose input has another shape of the same rank, in which -1 is any length.</summary>
    /// <remarks>
    /// It shares this one's variables. Dispose both, in any order. If the graph has the old length written into it, as
    /// in a <c>Reshape</c>, calls with another one fail.
    /// </remarks>
    public SavedModel WithInputShape(string input, Shape shape)
    {
        ArgumentNullException.ThrowIfNull(shape);
        using var model = _model.Use();
        using var status = new Status();
        return Wrap(
            status.Check(Capstan_ModelWithInputShape(model, input, shape.RawDimensions, shape.RawRank, status)));
    }

    /// <summary>An ONNX model that takes any number of examples, where the file fixes that number.</summary>
    /// <remarks>
    /// It shares this one's variables. It is tried on made-up inputs, and refused unless each example gets the result
    /// that it had.
    /// </remarks>
    public SavedModel WithAnyBatch()
    {
        using var model = _model.Use();
        using var status = new Status();
        return Wrap(status.Check(Capstan_ModelWithAnyBatch(model, status)));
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
    /// <param name="directory">The directory of a SavedModel, or else a file whose name ends in <c>.onnx</c>.</param>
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

    private static string? Joined(IEnumerable<string>? tags) => tags is null ? null : string.Join(',', tags);

    private static nint Checked(Func<nint, nint> create)
    {
        using var status = new Status();
        return status.Check(create(status));
    }

    private static NativeHandle HandleOf(nint model) => new(model, &Capstan_DeleteModel, nameof(SavedModel));

    private static SavedModel Wrap(nint pointer)
    {
        var model = new SavedModel(HandleOf(pointer));
        model.Settle();
        return model;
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
