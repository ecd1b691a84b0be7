package capstan;

import static capstan.interop.NativeMethods.Capstan_GraphTensor;
import static capstan.interop.NativeMethods.TF_OperationOutputType;

import java.util.List;
import java.util.Objects;

/**
 * One of the values that a node computes.
 *
 * @param operation the node
 * @param index the position among its outputs
 */
public record Output(Operation operation, int index) {
  /** Checks that the node has such an output. */
  public Output {
    Objects.checkIndex(index, operation.outputCount());
  }

  /** The type of its elements. */
  public DataType dataType() {
    return DataType.fromCode(
        operation.query(node -> TF_OperationOutputType(new long[] {node, index})));
  }

  /** What is known of its shape. */
  public Shape shape() {
    try (Tensor symbolic = toTensor()) {
      return symbolic.shape();
    }
  }

  /** A symbolic tensor for it, to use under {@link Graph#asDefault} or in a gradient function. */
  public Tensor toTensor() {
    Graph graph = operation.graph();
    long[] port = graph.ports(List.of(this));
    return Tensor.adopt(
        NativeCall.get(graph.handle, (owner, status) -> Capstan_GraphTensor(owner, port, status)));
  }

  /** Text such as {@code dense/BiasAdd:0}. */
  @Override
  public String toString() {
    return operation + ":" + index;
  }
}
