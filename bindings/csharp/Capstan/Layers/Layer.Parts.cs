using System.Collections.ObjectModel;

namespace Capstan;

// The tree is the library's. This keeps the managed objects of a layer's parts alive, and disposes each with its last
// holder.
public abstract partial class Layer
{
    private readonly object _lock = new();
    private readonly HashSet<object> _held = new(ReferenceEqualityComparer.Instance);
    private int _holders;
    private bool _isSettled;
    private ReadOnlyCollection<Variable> _lastTrainable = ReadOnlyCollection<Variable>.Empty;

    /// <summary>Gets the parts of a layer that the library makes of others, which may be the host's.</summary>
    private protected virtual IReadOnlyList<Layer>? InnerLayers => null;

    private protected void Hold(object part)
    {
        lock (_lock)
        {
            if (_held.Add(part))
            {
                (part as Variable)?.Hold();
                _ = part is Layer layer ? Interlocked.Increment(ref layer._holders) : 0;
            }
        }
    }

    /// <summary>Takes charge of the variables that the library made, so that the collector knows their size.</summary>
    private protected void Settle()
    {
        if (_isSettled || _bodies.Length > 0 || !Handle.TryUse(out var layer))
        {
            GC.KeepAlive(this);
            return;
        }

        using (layer)
        {
            using var status = new Status();
            _isSettled = true;
            if (InnerLayers is { } layers)
            {
                layers.ToList().ForEach(inner => inner.Settle());
            }
            else
            {
                Adopt(Take.Handles(status.Check(Capstan_LayerVariables(layer, false, status))));
            }
        }
    }

    /// <summary>Takes over variables' handles. The objects for them then last as long as this layer.</summary>
    private protected Variable[] Adopt(nint[] handles)
    {
        var variables = Array.ConvertAll(handles, Variable.Own);
        lock (_lock)
        {
            foreach (var variable in variables)
            {
                if (!variable.IsUsersAlone && !Handle.IsDisposed)
                {
                    Hold(variable);
                }
            }
        }

        return variables;
    }

    // A training loop asks at every step, and nearly always gets the same answer.
    private ReadOnlyCollection<Variable> AdoptTrainable(nint[] handles)
    {
        var last = _lastTrainable;
        var isSame = last.Count == handles.Length;
        for (var i = 0; isSame && i < handles.Length; i++)
        {
            isSame = last[i].Has(handles[i]);
        }

        if (!isSame)
        {
            return _lastTrainable = Array.AsReadOnly(Adopt(handles));
        }

        Capstan_DeleteTensors(handles, handles.Length);
        return last;
    }

    private void ReleaseParts()
    {
        object[] parts;
        lock (_lock)
        {
            Handle.Dispose();
            parts = [.. _held];
            _held.Clear();
            _lastTrainable = ReadOnlyCollection<Variable>.Empty;
        }

        foreach (var part in parts)
        {
            (part as Variable)?.Release();
            if (part is Layer layer && Interlocked.Decrement(ref layer._holders) == 0)
            {
                layer.Dispose();
            }
        }
    }

    // An override of Call runs with no word to the library, so only the fields can show a part that was never added.
    private Operand[] Inspect()
    {
        foreach (var (field, found) in FieldScan.PartsOf(this))
        {
            lock (_lock)
            {
                if (_held.Contains(found))
                {
                    continue;
                }
            }

            NativeHandle.InUse layer = default;
            if (found is Layer other ? other.Handle.TryUse(out layer) : found is Variable { IsDisposed: false })
            {
                using var inUse = layer;
                using var variable = (found as Variable)?.Handle.Use() ?? default;
                Tell((self, status) => Capstan_LayerRequireAccountedFor(self, field, inUse, variable, status));
            }
        }

        return [];
    }
}
