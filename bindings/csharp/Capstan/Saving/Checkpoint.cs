namespace Capstan;

/// <summary>Variables under keys, saved to and restored from a checkpoint in TensorFlow's format.</summary>
/// <remarks>It owns nothing, and looks for its layers' and optimizers' variables each time that it is used.</remarks>
public sealed class Checkpoint
{
    // Each adds itself to a native checkpoint, given that and a status.
    private readonly List<Action<nint, nint>> _parts = [];

    /// <summary>The sorted keys of the checkpoint whose files start with <paramref name="prefix"/>.</summary>
    public static IReadOnlyList<string> ReadKeys(string prefix)
    {
        using var status = new Status();
        return Take.Names(status.Check(Capstan_CheckpointKeys(prefix, status)));
    }

    /// <summary>One tensor of the checkpoint whose files start with <paramref name="prefix"/>.</summary>
    public static Tensor ReadTensor(string prefix, string key)
    {
        using var call = new NativeCall();
        using var status = new Status();
        return call.Own(status.Check(Capstan_ReadCheckpoint(prefix, key, status)));
    }

    /// <summary>Adds a variable.</summary>
    /// <returns>This checkpoint.</returns>
    public Checkpoint Add(string key, Variable variable)
    {
        ArgumentNullException.ThrowIfNull(variable);
        return AddPart(key, (checkpoint, status) =>
        {
            using var handle = variable.Handle.Use();
            Capstan_CheckpointAddVariable(checkpoint, key, handle, status);
        });
    }

    /// <summary>
    /// Adds a layer's variables, with their paths under <paramref name="key"/>. It must be built before a save or
    /// restore.
    /// </summary>
    /// <returns>This checkpoint.</returns>
    public Checkpoint Add(string key, Layer layer)
    {
        ArgumentNullException.ThrowIfNull(layer);
        return AddPart(key, (checkpoint, status) =>
        {
            using var handle = layer.Handle.Use();
            Capstan_CheckpointAddLayer(checkpoint, key, handle, status);
        });
    }

    /// <summary>
    /// Adds an optimizer's state for a layer's variables, and the random stream's, so that training resumes exactly.
    /// </summary>
    /// <returns>This checkpoint.</returns>
    public Checkpoint Add(string key, Optimizer optimizer, Layer layer) =>
        AddOptimizer(key, optimizer, layer ?? throw new ArgumentNullException(nameof(layer)), []);

    /// <summary>The same for some variables, which must come in the same order when it is restored.</summary>
    /// <returns>This checkpoint.</returns>
    public Checkpoint Add(string key, Optimizer optimizer, IReadOnlyList<Variable> variables) =>
        AddOptimizer(key, optimizer, null, [.. variables]);

    /// <summary>
    /// Writes files whose names start with <paramref name="prefix"/>. If that fails, an earlier save stays readable.
    /// </summary>
    public void Save(string prefix) => Run(Capstan_CheckpointSave, prefix);

    /// <summary>
    /// Assigns every variable, or none if a key is missing, a data type or shape differs, a file is corrupt, or a layer
    /// lacks a variable that was saved for it.
    /// </summary>
    public void Restore(string prefix) => Run(Capstan_CheckpointRestore, prefix);

    private Checkpoint AddOptimizer(string key, Optimizer optimizer, Layer? layer, Variable[] variables)
    {
        ArgumentNullException.ThrowIfNull(optimizer);
        return AddPart(key, (checkpoint, status) =>
        {
            using var call = new NativeCall();
            using var handle = optimizer.Handle.Use();
            using var tree = layer?.Handle.Use() ?? default;
            using var listed = call.LeaseUnread(variables);
            Capstan_CheckpointAddOptimizer(checkpoint, key, handle, tree, listed.Handles, listed.Count, status);
        });
    }

    private Checkpoint AddPart(string key, Action<nint, nint> add)
    {
        ArgumentException.ThrowIfNullOrEmpty(key);
        _parts.Add(add);
        return this;
    }

    private void Run(Action<nint, string, nint> transfer, string prefix)
    {
        using var status = new Status();
        var checkpoint = status.Check(Capstan_NewCheckpoint(status));
        try
        {
            foreach (var add in _parts)
            {
                add(checkpoint, status);
                status.CheckUsage();
            }

            transfer(checkpoint, prefix, status);
            status.Check();
        }
        finally
        {
            Capstan_DeleteCheckpoint(checkpoint);
        }
    }
}
