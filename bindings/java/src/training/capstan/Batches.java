package capstan;

import static capstan.interop.NativeMethods.Capstan_BatchCount;
import static capstan.interop.NativeMethods.Capstan_DealBatches;

import java.util.Arrays;
import java.util.Iterator;
import java.util.List;
import java.util.stream.IntStream;

/** Rows of some tensors, taken a batch at a time. The last batch may be smaller. */
public final class Batches implements Iterable<Batches.Batch> {
  private final int batchSize;
  private final boolean shuffled;
  private final boolean sharded;
  private final List<Tensor> data;
  private final int count;

  private Batches(int batchSize, boolean shuffled, boolean sharded, List<Tensor> data) {
    this.batchSize = batchSize;
    this.shuffled = shuffled;
    this.sharded = sharded;
    this.data = data;
    try (NativeCall call = new NativeCall()) {
      long[] tensors = call.pointers(data);
      count =
          Capstan_BatchCount(tensors, tensors.length, batchSize, shuffled, sharded, call.status());
      call.checkUsage();
    }
  }

  /** Batches in a new random order on each pass. {@link RandomTensors#setSeed} fixes the orders. */
  public static Batches shuffled(int batchSize, Tensor... data) {
    return new Batches(batchSize, true, false, List.of(data));
  }

  /** Batches in the order of the rows. */
  public static Batches inOrder(int batchSize, Tensor... data) {
    return new Batches(batchSize, false, false, List.of(data));
  }

  /**
   * Batches of the same size from this rank's share of the rows, as {@link
   * Distributed#shardIndices} deals them. Every rank must start each pass, and has the same count.
   */
  public Batches sharded() {
    return new Batches(batchSize, shuffled, true, data);
  }

  /** The number of batches in a pass. */
  public int count() {
    return count;
  }

  /** Starts a pass. */
  @Override
  @SuppressWarnings("try")
  public Iterator<Batch> iterator() {
    try (TensorScope scope = new TensorScope();
        NativeCall call = new NativeCall()) {
      long[] tensors = call.pointers(data);
      List<Tensor> pass =
          call.tensors(
              Capstan_DealBatches(
                  tensors, tensors.length, batchSize, shuffled, sharded, call.status()));
      int[] order = pass.get(0).toIntArray();
      int[] ends = pass.get(1).toIntArray();
      return IntStream.range(0, ends.length)
          .mapToObj(i -> new Batch(Arrays.copyOfRange(order, i > 0 ? ends[i - 1] : 0, ends[i])))
          .iterator();
    }
  }

  /** A choice of rows. It holds no native memory. */
  public final class Batch {
    private final int[] chosen;

    private Batch(int[] chosen) {
      this.chosen = chosen;
    }

    /** The number of rows. */
    public int size() {
      return chosen.length;
    }

    /** Gathers the rows of one of the tensors, into the scope that is open now. */
    public Tensor get(int tensor) {
      try (Tensor indices = Tensor.of(chosen)) {
        return data.get(tensor).gather(indices);
      }
    }
  }
}
