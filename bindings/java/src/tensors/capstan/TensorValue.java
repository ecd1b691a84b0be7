package capstan;

/**
 * What a model's function takes or gives under one name: an {@link Operand} such as a tensor, a
 * {@link SparseTensor} or a {@link RaggedTensor}. No other class may implement it.
 */
public interface TensorValue {
  /** The type of the elements. */
  DataType dataType();
}
