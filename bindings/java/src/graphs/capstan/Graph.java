package capstan;

import static capstan.interop.NativeMethods.Capstan_GraphFrame;
import static capstan.interop.NativeMethods.Capstan_GraphGradients;
import static capstan.interop.NativeMethods.Capstan_GraphOutput;
import static capstan.interop.NativeMethods.Capstan_GraphSetNodeGradient;
import static capstan.interop.NativeMethods.Capstan_GraphSetOpGradient;
import static capstan.interop.NativeMethods.Capstan_InvocationOperation;
import static capstan.interop.NativeMethods.TF_DeleteBuffer;
import static capstan.interop.NativeMethods.TF_DeleteGraph;
import static capstan.interop.NativeMethods.TF_DeleteImportGraphDefOptions;
import static capstan.interop.NativeMethods.TF_GraphImportGraphDef;
import static capstan.interop.NativeMethods.TF_GraphNextOperation;
import static capstan.interop.NativeMethods.TF_GraphOperationByName;
import static capstan.interop.NativeMethods.TF_GraphToGraphDef;
import static capstan.interop.NativeMethods.TF_ImportGraphDefOptionsSetPrefix;
import static capstan.interop.NativeMethods.TF_NewBuffer;
import static capstan.interop.NativeMethods.TF_NewBufferFromString;
import static capstan.interop.NativeMethods.TF_NewGraph;
import static capstan.interop.NativeMethods.TF_NewImportGraphDefOptions;

import capstan.interop.NativeMemory;
import capstan.interop.NativeMethods;
import java.lang.ref.WeakReference;
import java.nio.ByteBuffer;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.stream.IntStream;
import java.util.stream.LongStream;

/**
 * A TensorFlow graph, which a {@link Session} runs. Nodes come from a GraphDef, from {@link
 * #newOperation}, or from ordinary calls under {@link #asDefault}. Threads may share it.
 */
public final class Graph implements AutoCloseable {
  final Handle handle = Handle.of("Graph", TF_NewGraph(), NativeMethods::TF_DeleteGraph);

  /** Native code refers to these weakly, since they often refer to the graph. */
  private final Map<Object, GradientFunction> gradients = new ConcurrentHashMap<>();

  /** An empty graph. */
  public Graph() {}

  /** The gradient of a node, written in Java. */
  @FunctionalInterface
  public interface GradientFunction {
    /**
     * Adds the nodes that compute the gradient. Ops that it calls go into the graph.
     *
     * @param gradients one for each of the node's outputs, zeros where none arrived
     * @return a gradient, or null, for each of the node's inputs
     */
    List<? extends Operand> apply(GradientContext node, List<Tensor> gradients);
  }

  /**
   * The node that is being differentiated.
   *
   * @param operation the node
   * @param inputs its inputs, as symbolic tensors
   * @param outputs its outputs, as symbolic tensors
   */
  public record GradientContext(Operation operation, List<Tensor> inputs, List<Tensor> outputs) {}

  /** In the region, this thread's ops become nodes of the graph and its tensors constants. */
  public Region asDefault() {
    return ThreadState.current()
        .push(outer -> NativeCall.get(handle, NativeMethods::Capstan_GraphFrame));
  }

  /** Starts to describe a node. */
  public OperationBuilder newOperation(String type, String name) {
    return new OperationBuilder(this, type, name);
  }

  /** Adds a node whose value each run must feed. */
  public Output placeholder(String name, TensorSpec spec) {
    return newOperation("Placeholder", name)
        .attr("dtype", spec.dataType())
        .attr("shape", spec.shape())
        .build()
        .output(0);
  }

  /**
   * The output that a symbolic tensor stands for. For a tensor with data, or a variable's {@link
   * Variable#resource}, it is the one constant node that this graph's ops use for it.
   */
  public Output output(Tensor tensor) {
    try (NativeCall call = new NativeCall()) {
      long[] port = Capstan_GraphOutput(call.pointer(handle), call.pointer(tensor), call.status());
      return outputs(call.check(port)).get(0);
    }
  }

  /** The output with a name such as {@code dense/BiasAdd:0}. The index 0 may be left out. */
  public Output output(String name) {
    int colon = name.lastIndexOf(':');
    if (colon < 0) {
      return operation(name).output(0);
    }
    String index = name.substring(colon + 1);
    if (!index.matches("\\d{1,9}")) {
      throw new IllegalArgumentException("'" + name + "' does not end in the number of an output");
    }
    return operation(name.substring(0, colon)).output(Integer.parseInt(index));
  }

  /** The node of this name. If there is none, it throws {@link NotFoundException}. */
  public Operation operation(String name) {
    long found = handle.query(graph -> TF_GraphOperationByName(graph, name));
    if (found == 0) {
      throw new NotFoundException("The graph has no node named '" + name + "'.");
    }
    return new Operation(this, found);
  }

  /** The nodes, in the order that they were added. */
  public List<Operation> operations() {
    long[] position = {0};
    return handle.query(
        graph ->
            LongStream.generate(() -> TF_GraphNextOperation(graph, position))
                .takeWhile(node -> node != 0)
                .mapToObj(node -> new Operation(this, node))
                .toList());
  }

  /** Adds the nodes of a serialized GraphDef. */
  public void importGraphDef(byte[] graphDef) {
    importGraphDef(graphDef, "");
  }

  /** The same, with {@code prefix/} before each name. If it fails, no node is added. */
  public void importGraphDef(byte[] graphDef, String prefix) {
    long bytes = TF_NewBufferFromString(ByteBuffer.wrap(graphDef));
    long options = TF_NewImportGraphDefOptions();
    try {
      TF_ImportGraphDefOptionsSetPrefix(options, prefix);
      NativeCall.run(
          handle, (graph, status) -> TF_GraphImportGraphDef(graph, bytes, options, status));
    } finally {
      TF_DeleteImportGraphDefOptions(options);
      TF_DeleteBuffer(bytes);
    }
  }

  /** The graph as a serialized GraphDef. */
  public byte[] toGraphDef() {
    long buffer = TF_NewBuffer();
    try {
      NativeCall.run(handle, (graph, status) -> TF_GraphToGraphDef(graph, buffer, status));
      return NativeMemory.contentsOf(buffer);
    } finally {
      TF_DeleteBuffer(buffer);
    }
  }

  /** Adds the gradient of the sum of the target for each source, null where it is unconnected. */
  public List<Output> addGradients(Output target, List<Output> sources) {
    return addGradients(List.of(target), sources, null);
  }

  /** The same for several targets, weighted by {@code outputGradients} unless that is null. */
  public List<Output> addGradients(
      List<Output> targets, List<Output> sources, List<Output> outputGradients) {
    if (outputGradients != null && outputGradients.size() != targets.size()) {
      throw new IllegalArgumentException(
          "there are %d targets but %d output gradients"
              .formatted(targets.size(), outputGradients.size()));
    }
    long[] results = new long[2 * sources.size()];
    try (NativeCall call = new NativeCall()) {
      Capstan_GraphGradients(
          call.pointer(handle),
          null,
          ports(targets),
          targets.size(),
          ports(sources),
          sources.size(),
          outputGradients == null ? null : ports(outputGradients),
          call.status(),
          results);
      return outputs(call.check(results));
    }
  }

  /** Replaces an op type's gradient in {@link #addGradients}. Null restores the built-in one. */
  public void setGradient(String opType, GradientFunction gradient) {
    try (NativeCall call = new NativeCall()) {
      long graph = call.pointer(handle);
      Capstan_GraphSetOpGradient(graph, opType, register(call, opType, gradient), call.status());
      call.check();
    }
  }

  /** Replaces the gradient of one node, ahead of that of its type. Null removes the replacement. */
  public void setGradient(Operation node, GradientFunction gradient) {
    try (NativeCall call = new NativeCall()) {
      long graph = call.pointer(handle);
      long pointer = node.pointerIn(this);
      Capstan_GraphSetNodeGradient(graph, pointer, register(call, node, gradient), call.status());
      call.check();
    }
  }

  /** Frees the graph once its sessions are closed too. Its nodes cannot be used afterwards. */
  @Override
  public void close() {
    handle.close();
  }

  long[] ports(List<Output> outputs) {
    return outputs.stream()
        .flatMapToLong(out -> LongStream.of(out.operation().pointerIn(this), out.index()))
        .toArray();
  }

  List<Output> outputs(long[] ports) {
    return IntStream.iterate(0, i -> i < ports.length, i -> i + 2)
        .mapToObj(
            i -> ports[i] == 0 ? null : new Operation(this, ports[i]).output((int) ports[i + 1]))
        .toList();
  }

  private long register(NativeCall call, Object key, GradientFunction gradient) {
    if (gradient == null) {
      gradients.remove(key);
      return 0;
    }
    GradientFunction held = gradient::apply;
    gradients.put(key, held);
    WeakReference<Graph> graph = new WeakReference<>(this);
    WeakReference<GradientFunction> function = new WeakReference<>(held);
    return call.temporary(
        Invocation.callback((at, in) -> differentiate(graph.get(), function.get(), at, in)));
  }

  private static List<? extends Operand> differentiate(
      Graph graph, GradientFunction function, Invocation invocation, List<Tensor> gradients) {
    if (graph == null || function == null) {
      throw new IllegalStateException("the gradient function was replaced while it was needed");
    }
    long node = Capstan_InvocationOperation(invocation.pointer());
    List<Tensor> saved = invocation.saved();
    int inputs = saved.size() - gradients.size();
    return function.apply(
        new GradientContext(
            new Operation(graph, node),
            saved.subList(0, inputs),
            saved.subList(inputs, saved.size())),
        gradients);
  }
}
