package capstan;

import static capstan.interop.NativeMethods.Capstan_AllGather;
import static capstan.interop.NativeMethods.Capstan_AllReduce;
import static capstan.interop.NativeMethods.Capstan_Barrier;
import static capstan.interop.NativeMethods.Capstan_Broadcast;
import static capstan.interop.NativeMethods.Capstan_BroadcastVariables;
import static capstan.interop.NativeMethods.Capstan_SetDistributedTimeout;
import static capstan.interop.NativeMethods.Capstan_ShardIndices;

import capstan.interop.NativeMethods;
import java.time.Duration;
import java.time.temporal.ChronoUnit;
import java.util.List;

/**
 * The processes that {@code mpirun} or {@code srun} started together. On its own a program is the
 * only rank, and needs no MPI. To train on all ranks, see {@link Optimizer#distribute} and {@link
 * Batches#sharded}.
 *
 * <p>Every rank must make the same calls in the same order; if they differ, all get an exception.
 * The calls on tensors work in traced functions too, and their gradients are those of the sum of
 * all ranks' targets.
 */
public final class Distributed {
  /** The timeout that never runs out. */
  public static final Duration FOREVER = ChronoUnit.FOREVER.getDuration();

  private Distributed() {}

  /** This process's number, from 0. */
  public static int rank() {
    return NativeCall.get(NativeMethods::Capstan_DistributedRank);
  }

  /** The number of ranks. */
  public static int size() {
    return NativeCall.get(NativeMethods::Capstan_DistributedSize);
  }

  /**
   * How long this rank waits for the others, in its first call too, before the call throws. {@code
   * CAPSTAN_DISTRIBUTED_TIMEOUT} gives the first value in seconds, or else it is 30 minutes.
   */
  public static Duration timeout() {
    double seconds = NativeCall.get(NativeMethods::Capstan_DistributedTimeout);
    return seconds < Long.MAX_VALUE
        ? Duration.ofSeconds((long) seconds, Math.round(seconds % 1 * 1e9))
        : FOREVER;
  }

  /** Sets the {@link #timeout}, which must be positive. */
  public static void setTimeout(Duration timeout) {
    double seconds = timeout.getSeconds() + timeout.getNano() / 1e9;
    try (NativeCall call = new NativeCall()) {
      Capstan_SetDistributedTimeout(seconds, call.status());
      call.check();
    }
  }

  /** The sum of the ranks' numbers, element by element. */
  public static Tensor allReduce(Operand value) {
    return allReduce(value, Combination.SUM);
  }

  /** Combines the ranks' numbers, element by element. */
  public static Tensor allReduce(Operand value, Combination combination) {
    try (NativeCall call = new NativeCall()) {
      return call.tensor(Capstan_AllReduce(call.frame(), call.value(value), combination.code));
    }
  }

  /** The value of rank {@code root}. The others' give only the type and the shape. */
  public static Tensor broadcast(Operand value, int root) {
    try (NativeCall call = new NativeCall()) {
      return call.tensor(Capstan_Broadcast(call.frame(), call.value(value), root));
    }
  }

  /** Joins the ranks' values along the first axis, which may differ. Scalars make a vector. */
  public static Tensor allGather(Operand value) {
    try (NativeCall call = new NativeCall()) {
      return call.tensor(Capstan_AllGather(call.frame(), call.value(value)));
    }
  }

  /** Waits for every rank. */
  public static void barrier() {
    try (NativeCall call = new NativeCall()) {
      Capstan_Barrier(call.frame(), call.status());
      call.check();
    }
  }

  /** Gives variables the values that they have on rank {@code root}, at once even in a trace. */
  public static void broadcastVariables(List<Variable> variables, int root) {
    try (NativeCall call = new NativeCall()) {
      long[] handles = call.pointers(variables);
      Capstan_BroadcastVariables(handles, handles.length, root, call.status());
      call.check();
    }
  }

  /**
   * This rank's int32 share of the numbers below {@code count}. In order, each is dealt once, so
   * shares may differ in length by one, and may be empty. Shuffled, as rank 0 draws them, shares
   * are equally long, and {@code count % size()} numbers sit out.
   */
  public static Tensor shardIndices(int count, boolean shuffle) {
    return Tensor.adopt(NativeCall.get(status -> Capstan_ShardIndices(count, shuffle, status)));
  }
}
