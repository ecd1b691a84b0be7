namespace Capstan;

/// <summary>
/// What a model's function takes or gives under one name: an <see cref="Operand"/> such as a <see cref="Tensor"/>, a
/// <see cref="SparseTensor"/> or a <see cref="RaggedTensor"/>.
/// </summary>
public interface ITensorValue
{
    /// <summary>Gets the type of the elements.</summary>
    DataType DataType { get; }

    /// <summary>Gets the tensors that it is made of.</summary>
    internal Parts Parts { get; }
}
