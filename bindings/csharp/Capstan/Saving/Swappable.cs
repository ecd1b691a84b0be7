namespace Capstan;

/// <summary>Holds a model that one thread may replace while others use it.</summary>
/// <remarks>A replaced model is disposed when its last use ends, so no use meets a disposed one.</remarks>
/// <typeparam name="T">A <see cref="SavedModel"/>, a layer, or anything else that has to be disposed.</typeparam>
/// <param name="model">The first model, which it takes over.</param>
public sealed class Swappable<T>(T model) : IDisposable
    where T : class, IDisposable
{
    private readonly object _lock = new();

    // Null once it is disposed.
    private volatile Held? _current = new(model);

    private Held Current => _current ?? throw new ObjectDisposedException(nameof(Swappable<T>));

    /// <summary>Does some work with the present model, which stays alive until that returns.</summary>
    public TResult Use<TResult>(Func<T, TResult> work)
    {
        ArgumentNullException.ThrowIfNull(work);
        var held = Retain();
        try
        {
            return work(held.Model);
        }
        finally
        {
            held.Release();
        }
    }

    /// <summary>Does some work with the present model, which stays alive until its task ends.</summary>
    public async Task<TResult> UseAsync<TResult>(Func<T, Task<TResult>> work)
    {
        ArgumentNullException.ThrowIfNull(work);
        var held = Retain();
        try
        {
            return await work(held.Model).ConfigureAwait(false);
        }
        finally
        {
            held.Release();
        }
    }

    /// <summary>Takes over a model for all later uses. It does not wait for the earlier ones.</summary>
    public void Replace(T model)
    {
        Held replaced;
        lock (_lock)
        {
            replaced = Current;
            if (ReferenceEquals(replaced.Model, model))
            {
                return;
            }

            _current = new Held(model);
        }

        replaced.Retire();
    }

    /// <summary>Disposes the present model once its uses have ended.</summary>
    public void Dispose()
    {
        Held? last;
        lock (_lock)
        {
            (last, _current) = (_current, null);
        }

        last?.Retire();
    }

    private Held Retain()
    {
        while (true)
        {
            var held = Current;
            if (held.TryRetain())
            {
                return held;
            }
        }
    }

    private sealed class Held(T model)
    {
        private UseCount _uses;

        public T Model { get; } = model ?? throw new ArgumentNullException(nameof(model));

        public bool TryRetain() => _uses.TryEnter();

        public void Release()
        {
            if (_uses.Leave())
            {
                Model.Dispose();
            }
        }

        public void Retire()
        {
            if (_uses.Close())
            {
                Model.Dispose();
            }
        }
    }
}
