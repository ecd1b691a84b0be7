package capstan;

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
  private final int allRows;
  private final int rows;

  private Batches(int batchSize, boolean shuffled, boolean sharded, List<Tensor> data) {
    if (batchSize < 1) {
      throw new IllegalArgumentException("the batch size must be positive, not " + batchSize);
    }
    List<Shape> shapes = data.stream().map(Tensor::shape).toList();
    if (shapes.stream().anyMatch(shape -> shape.rawRank() < 1 || !shape.isKnown())
        || shapes.stream().map(shape -> shape.get(0)).distinct().count() != 1) {
      throw new IllegalArgumentException(
          "batches need tensors with the same first dimension, but the shapes are " + shapes);
    }
    this.batchSize = batchSize;
    this.shuffled = shuffled;
    this.sharded = sharded;
    this.data = data;
    allRows = Math.toIntExact(shapes.get(0).get(0));
    rows = sharded ? allRows / Distributed.size() : allRows;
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
   * Distributed#shardIndices} deals them. Every rank must start each pass.
   */
  public Batches sharded() {
    return new Batches(batchSize, shuffled, true, data);
  }

  /** The number of batches in a pass. */
  public int count() {
    return rows == 0 ? 0 : (rows - 1) / batchSize + 1;
  }

  /** Starts a pass. */
  @Override
  public Iterator<Batch> iterator() {
    int[] order = order();
    return IntStream.range(0, count())
        .map(index -> index * batchSize)
        .mapToObj(
            start ->
                new Batch(
                    Arrays.copyOfRange(order, start, start + Math.min(batchSize, rows - start))))
        .iterator();
  }

  private int[] order() {
    if (!shuffled && !sharded) {
      return IntStream.range(0, rows).toArray();
    }
    try (Tensor order =
        sharded ? Distributed.shardIndices(allRows, shuffled) : RandomTensors.permutation(rows)) {
      return order.toIntArray();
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
