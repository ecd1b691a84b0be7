using System.Collections;

namespace Capstan;

/// <summary>The tensors of one element of a <see cref="Dataset"/>, as in <c>var (x, y) = element</c>.</summary>
public sealed class DatasetElement : IReadOnlyList<Tensor>
{
    private readonly Tensor[] _tensors;

    internal DatasetElement(Tensor[] tensors) => _tensors = tensors;

    /// <summary>Gets the number of components.</summary>
    public int Count => _tensors.Length;

    /// <summary>Gets a component.</summary>
    public Tensor this[int index] => _tensors[index];

    /// <summary>Takes apart an element of two components.</summary>
    public void Deconstruct(out Tensor first, out Tensor second) => (first, second) = (Exactly(2)[0], _tensors[1]);

    /// <summary>Takes apart an element of three components.</summary>
    public void Deconstruct(out Tensor first, out Tensor second, out Tensor third) =>
        (first, second, third) = (Exactly(3)[0], _tensors[1], _tensors[2]);

    /// <summary>Lets its tensors outlive their turn, until they are disposed or collected.</summary>
    /// <returns>This element.</returns>
    public DatasetElement Keep()
    {
        Array.ForEach(_tensors, tensor => tensor.Keep());
        return this;
    }

    /// <inheritdoc/>
    public IEnumerator<Tensor> GetEnumerator() => _tensors.AsEnumerable().GetEnumerator();

    /// <inheritdoc/>
    IEnumerator IEnumerable.GetEnumerator() => GetEnumerator();

    /// <inheritdoc/>
    public override string ToString() => $"({string.Join(", ", _tensors.AsEnumerable())})";

    private Tensor[] Exactly(int count) => Count == count
        ? _tensors
        : throw new InvalidOperationException($"The element has {Count} components, not {count}.");
}
