package capstan;

import static capstan.interop.NativeMethods.TF_DeleteBuffer;
import static capstan.interop.NativeMethods.TF_NewBuffer;
import static capstan.interop.NativeMethods.TF_OperationAllInputs;
import static capstan.interop.NativeMethods.TF_OperationGetAttrValueProto;
import static capstan.interop.NativeMethods.TF_OperationName;
import static capstan.interop.NativeMethods.TF_OperationNumInputs;
import static capstan.interop.NativeMethods.TF_OperationNumOutputs;
import static capstan.interop.NativeMethods.TF_OperationOpType;

import capstan.interop.NativeMemory;
import capstan.interop.NativeMethods;
import java.util.List;
import java.util.function.LongFunction;
import java.util.stream.IntStream;

/** A node of a {@link Graph}, valid until that is closed. */
public final class Operation {
  private final Graph graph;
  private final long pointer;

  Operation(Graph graph, long pointer) {
    this.graph = graph;
    this.pointer = pointer;
  }

  /** The graph that it belongs to. */
  public Graph graph() {
    return graph;
  }

  /** Its name, which is unique in the graph. */
  public String name() {
    return query(NativeMethods::TF_OperationName);
  }

  /** The name of its op, such as {@code MatMul}. */
  public String type() {
    return query(NativeMethods::TF_OperationOpType);
  }

  /** The outputs of other nodes that it reads. */
  public List<Output> inputs() {
    return query(
        node -> {
          int count = TF_OperationNumInputs(node);
          long[] ports = new long[2 * count];
          TF_OperationAllInputs(node, ports, count);
          return graph.outputs(ports);
        });
  }

  /** How many outputs it has. */
  public int outputCount() {
    return query(NativeMethods::TF_OperationNumOutputs);
  }

  /** One of its outputs. */
  public Output output(int index) {
    return new Output(this, index);
  }

  /** All of its outputs. */
  public List<Output> outputs() {
    return IntStream.range(0, outputCount()).mapToObj(this::output).toList();
  }

  /** The value of an attr, as a serialized AttrValue. */
  public byte[] attrValueProto(String name) {
    long buffer = TF_NewBuffer();
    try {
      NativeCall.run(
          graph.handle,
          (pinned, status) -> TF_OperationGetAttrValueProto(pointer, name, buffer, status));
      return NativeMemory.contentsOf(buffer);
    } finally {
      TF_DeleteBuffer(buffer);
    }
  }

  @Override
  public boolean equals(Object other) {
    return other instanceof Operation node && graph == node.graph && pointer == node.pointer;
  }

  @Override
  public int hashCode() {
    return Long.hashCode(pointer);
  }

  /** Its name. */
  @Override
  public String toString() {
    return graph.handle.isClosed() ? "node of a closed graph" : name();
  }

  /** The caller has pinned {@code owner}. */
  long pointerIn(Graph owner) {
    if (owner != graph) {
      throw new IllegalArgumentException(this + " belongs to another graph");
    }
    return pointer;
  }

  <T> T query(LongFunction<T> function) {
    return graph.handle.query(pinned -> function.apply(pointer));
  }
}
