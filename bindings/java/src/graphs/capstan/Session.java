package capstan;

import static capstan.interop.NativeMethods.Capstan_GraphCheckFeed;
import static capstan.interop.NativeMethods.Capstan_SessionOptionsSetTimeout;
import static capstan.interop.NativeMethods.Capstan_SessionRun;
import static capstan.interop.NativeMethods.TFE_NewTensorHandle;
import static capstan.interop.NativeMethods.TF_DeleteSession;
import static capstan.interop.NativeMethods.TF_DeleteSessionOptions;
import static capstan.interop.NativeMethods.TF_DeleteTensor;
import static capstan.interop.NativeMethods.TF_NewSession;
import static capstan.interop.NativeMethods.TF_NewSessionOptions;

import capstan.interop.NativeMethods;
import java.time.Duration;
import java.util.Arrays;
import java.util.List;
import java.util.Map;

/** Runs parts of a {@link Graph}, which may go on growing, and holds its variables. */
public final class Session implements AutoCloseable {
  private final Graph graph;
  private final Handle handle;

  /** A session on this graph. */
  public Session(Graph graph) {
    this(graph, 0);
  }

  /** A session whose runs throw {@link DeadlineExceededException} if they take longer than this. */
  public Session(Graph graph, Duration timeout) {
    this(graph, Cancellation.milliseconds(timeout));
  }

  private Session(Graph graph, long timeoutMilliseconds) {
    this.graph = graph;
    long options = TF_NewSessionOptions();
    try {
      Capstan_SessionOptionsSetTimeout(options, timeoutMilliseconds);
      long session =
          NativeCall.get(graph.handle, (owner, status) -> TF_NewSession(owner, options, status));
      handle = Handle.of("Session", session, Session::delete);
    } finally {
      TF_DeleteSessionOptions(options);
    }
  }

  /** Computes one output. */
  public Tensor run(Map<Output, ? extends Operand> feeds, Output fetch) {
    return run(feeds, List.of(fetch)).get(0);
  }

  /** Computes these outputs, with the fed values in place of theirs. */
  public List<Tensor> run(Map<Output, ? extends Operand> feeds, List<Output> fetches) {
    return run(feeds, fetches, List.of());
  }

  /** The same, and runs the targets for their side effects. */
  public List<Tensor> run(
      Map<Output, ? extends Operand> feeds, List<Output> fetches, List<Operation> targets) {
    List<Output> fed = List.copyOf(feeds.keySet());
    long[] results = new long[fetches.size()];
    try (NativeCall call = new NativeCall()) {
      Capstan_SessionRun(
          call.frame(),
          call.pointer(handle),
          graph.ports(fed),
          NativeCall.map(fed, output -> checkedFeed(call, output, feeds.get(output))),
          fed.size(),
          graph.ports(fetches),
          results,
          results.length,
          NativeCall.map(targets, target -> target.pointerIn(graph)),
          targets.size(),
          call.status());
      call.check();
      return Arrays.stream(results)
          .mapToObj(result -> Tensor.adopt(call.check(TFE_NewTensorHandle(result, call.status()))))
          .toList();
    } finally {
      Arrays.stream(results).forEach(NativeMethods::TF_DeleteTensor);
    }
  }

  /** Frees its variables. */
  @Override
  public void close() {
    handle.close();
  }

  @SuppressWarnings("try")
  private long checkedFeed(NativeCall call, Output output, Operand value) {
    long tensor;
    // So that a variable gives data even while the graph is the default.
    try (Region eager = CapstanRuntime.runEagerly()) {
      tensor = call.resolved(value);
    }
    long[] port = graph.ports(List.of(output));
    Capstan_GraphCheckFeed(call.pointer(graph.handle), port, tensor, call.status());
    return call.check(tensor);
  }

  private static void delete(long session) {
    NativeCall.run(status -> TF_DeleteSession(session, status));
  }
}
