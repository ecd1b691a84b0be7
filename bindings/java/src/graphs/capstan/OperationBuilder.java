package capstan;

import static capstan.interop.NativeMethods.TF_AddControlInput;
import static capstan.interop.NativeMethods.TF_AddInput;
import static capstan.interop.NativeMethods.TF_AddInputList;
import static capstan.interop.NativeMethods.TF_FinishOperation;
import static capstan.interop.NativeMethods.TF_NewOperation;

import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.function.LongConsumer;

/** Describes a node of any op. Nothing reaches the graph until {@link #build}. */
public final class OperationBuilder {
  private final Graph graph;
  private final String type;
  private final String name;
  private final List<LongConsumer> inputs = new ArrayList<>();
  private final Map<String, Object> attrs = new LinkedHashMap<>();

  OperationBuilder(Graph graph, String type, String name) {
    this.graph = graph;
    this.type = Objects.requireNonNull(type, "type");
    this.name = Objects.requireNonNull(name, "name");
  }

  /** Adds the next input of the op's signature. */
  public OperationBuilder input(Output input) {
    long[] port = graph.ports(List.of(input));
    inputs.add(node -> TF_AddInput(node, port));
    return this;
  }

  /** Adds the next input, where that is a list. */
  public OperationBuilder inputList(List<Output> list) {
    long[] ports = graph.ports(list);
    inputs.add(node -> TF_AddInputList(node, ports, ports.length / 2));
    return this;
  }

  /** Makes another node run before this one. */
  public OperationBuilder controlInput(Operation earlier) {
    long pointer = earlier.pointerIn(graph);
    inputs.add(node -> TF_AddControlInput(node, pointer));
    return this;
  }

  /**
   * Sets an attr to an int, long, float, double, boolean, String, byte[], {@link DataType}, {@link
   * Shape} or {@link Tensor}, or for a list to an array. Those that the inputs imply may be left
   * out.
   */
  public OperationBuilder attr(String name, Object value) {
    attrs.put(Objects.requireNonNull(name, "name"), Attributes.normalize(name, value));
    return this;
  }

  /** Adds the node. If that fails, the graph stays as it was. */
  public Operation build() {
    try (NativeCall call = new NativeCall()) {
      long node = TF_NewOperation(call.pointer(graph.handle), type, name);
      try {
        inputs.forEach(input -> input.accept(node));
        attrs.forEach((attr, value) -> Attributes.setOnNode(call, node, attr, value));
      } catch (RuntimeException error) {
        // Only finishing frees a description, and an input that is no node makes that fail.
        TF_AddInput(node, new long[2]);
        TF_FinishOperation(node, call.status());
        throw error;
      }
      return new Operation(graph, call.check(TF_FinishOperation(node, call.status())));
    }
  }
}
