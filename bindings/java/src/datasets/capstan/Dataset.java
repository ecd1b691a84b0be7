package capstan;

import static capstan.interop.NativeMethods.Capstan_DatasetBatch;
import static capstan.interop.NativeMethods.Capstan_DatasetFilter;
import static capstan.interop.NativeMethods.Capstan_DatasetFromCallback;
import static capstan.interop.NativeMethods.Capstan_DatasetFromImageFolder;
import static capstan.interop.NativeMethods.Capstan_DatasetFromNpy;
import static capstan.interop.NativeMethods.Capstan_DatasetFromNpz;
import static capstan.interop.NativeMethods.Capstan_DatasetFromTFRecords;
import static capstan.interop.NativeMethods.Capstan_DatasetFromTensors;
import static capstan.interop.NativeMethods.Capstan_DatasetMap;
import static capstan.interop.NativeMethods.Capstan_DatasetPaddedBatch;
import static capstan.interop.NativeMethods.Capstan_DatasetPrefetch;
import static capstan.interop.NativeMethods.Capstan_DatasetRepeat;
import static capstan.interop.NativeMethods.Capstan_DatasetShard;
import static capstan.interop.NativeMethods.Capstan_DatasetShuffle;
import static capstan.interop.NativeMethods.Capstan_DatasetSkip;
import static capstan.interop.NativeMethods.Capstan_DatasetSplit;
import static capstan.interop.NativeMethods.Capstan_DatasetTake;
import static capstan.interop.NativeMethods.Capstan_DatasetZip;

import capstan.interop.NativeMethods;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import java.util.Objects;
import java.util.OptionalLong;
import java.util.function.BiFunction;
import java.util.function.BiPredicate;
import java.util.function.Consumer;
import java.util.function.Function;
import java.util.function.Predicate;
import java.util.function.ToLongBiFunction;
import java.util.function.ToLongFunction;
import java.util.stream.Stream;

/**
 * A sequence of elements, each of which is a list of tensors. It can be read any number of times.
 *
 * <p>A dataset never changes: each step gives a new one, which does not need the old one to stay
 * open. A loop closes an element's tensors when it moves on, unless {@link Tensor#keep} keeps them.
 */
public final class Dataset implements Iterable<List<Tensor>>, AutoCloseable {
  final DatasetHandle handle;

  private Dataset(long pointer, Object... needs) {
    handle = new DatasetHandle("Dataset", pointer, NativeMethods::Capstan_DeleteDataset, needs);
  }

  /** Opens a stream anew for each pass, which then closes it. */
  @FunctionalInterface
  public interface Source<T> {
    /** What it throws reaches whoever reads the dataset, as it is. */
    Stream<? extends T> open() throws Exception;
  }

  /** The two parts of a split. */
  public record Split(Dataset training, Dataset validation) implements AutoCloseable {
    /** Closes both. */
    @Override
    public void close() {
      training.close();
      validation.close();
    }
  }

  /** The rows of tensors that have equally many. It shares their memory. */
  public static Dataset fromTensors(Operand... tensors) {
    try (NativeCall call = new NativeCall()) {
      long[] values = call.values(List.of(tensors));
      long pointer = Capstan_DatasetFromTensors(values, values.length, call.status());
      call.checkUsage();
      Collector.account(Arrays.stream(values).map(NativeMethods::Capstan_TensorByteSize).sum());
      return new Dataset(pointer);
    }
  }

  /** An element for each item, whose tensors {@code convert} makes in a scope of its own. */
  public static <T> Dataset from(
      Iterable<? extends T> items, Function<T, ? extends List<? extends Operand>> convert) {
    return fromStreams(DatasetCallbacks.sourceOf(items), convert);
  }

  /** The same for a stream. It can be read only once, so a second pass is an error. */
  public static <T> Dataset from(
      Stream<? extends T> items, Function<T, ? extends List<? extends Operand>> convert) {
    return fromStreams(DatasetCallbacks.sourceOf(items), convert);
  }

  /** The same for a new stream in each pass, such as {@code () -> Files.lines(path)}. */
  public static <T> Dataset fromStreams(
      Source<T> source, Function<T, ? extends List<? extends Operand>> convert) {
    DatasetCallbacks.Body body = DatasetCallbacks.opening(source, convert);
    return read(
        call -> Capstan_DatasetFromCallback(DatasetCallbacks.weak(call, body), call.status()),
        body);
  }

  /** Square colour images with int32 labels, from a folder with a subfolder for each class. */
  public static Dataset fromImageFolder(Path folder, int size) {
    return fromImageFolder(folder, ImageOptions.size(size));
  }

  /** Images as {@link Images#read} gives them. The classes are the sorted subfolders. */
  public static Dataset fromImageFolder(Path folder, ImageOptions options) {
    return fromImageFolder(folder, options, List.of());
  }

  /** The same, with these classes in the order of their labels. */
  public static Dataset fromImageFolder(Path folder, ImageOptions options, List<String> classes) {
    return read(
        call ->
            Capstan_DatasetFromImageFolder(
                NativeCall.path(folder), options.height(), options.width(), options.channels(),
                options.crop(), call.names(classes), call.status()));
  }

  /** The rows of .npy files that have equally many: a component from each, read as needed. */
  public static Dataset fromNpy(Path... files) {
    List<String> paths = Arrays.stream(files).map(NativeCall::path).toList();
    return read(call -> Capstan_DatasetFromNpy(call.names(paths), call.status()));
  }

  /** The same for the named arrays of a .npz file, or for all of them in the file's order. */
  public static Dataset fromNpz(Path file, String... names) {
    String path = NativeCall.path(file);
    return read(call -> Capstan_DatasetFromNpz(path, call.names(List.of(names)), call.status()));
  }

  /**
   * Those features of each Example in a TFRecord file, which may be compressed with GZIP or ZLIB.
   * With none, an element is a record's bytes.
   */
  public static Dataset fromTFRecords(Path file, Feature... features) {
    return fromTFRecords(List.of(file), features);
  }

  /** The same for several files, one after another. */
  public static Dataset fromTFRecords(List<Path> files, Feature... features) {
    return ofRecords(files.stream().map(NativeCall::path).toList(), features);
  }

  /** The same for the files that a pattern with wildcards matches. */
  public static Dataset fromTFRecords(String pattern, Feature... features) {
    return ofRecords(List.of(pattern), features);
  }

  private static Dataset ofRecords(List<String> paths, Feature[] features) {
    return read(
        call ->
            Capstan_DatasetFromTFRecords(
                call.names(paths), Feature.listOf(call, features), call.status()));
  }

  /** The number of elements, unless they are endless or only reading them can tell. */
  public OptionalLong count() {
    long count = handle.query(NativeMethods::Capstan_DatasetCount);
    return count >= 0 ? OptionalLong.of(count) : OptionalLong.empty();
  }

  /** Whether it repeats for ever. */
  public boolean isEndless() {
    return handle.query(NativeMethods::Capstan_DatasetCount) == -1;
  }

  /** The classes of its image folder, in the order of their labels. Other datasets have none. */
  public List<String> classNames() {
    return Results.names(NativeCall.get(handle, NativeMethods::Capstan_DatasetClassNames));
  }

  /**
   * Changes each element. The function runs eagerly, in a scope of its own, and not for elements
   * that later steps leave out by their place.
   */
  public Dataset map(Function<List<Tensor>, ? extends List<? extends Operand>> function) {
    return mapped(function, 0);
  }

  /** Changes each element, which is a pair such as features and a label. */
  public Dataset map(BiFunction<Tensor, Tensor, ? extends List<? extends Operand>> function) {
    return mapped(DatasetCallbacks.ofPair(function), 0);
  }

  /** As {@code map}, on a thread for each core. The order is kept. */
  public Dataset parallelMap(Function<List<Tensor>, ? extends List<? extends Operand>> function) {
    return mapped(function, -1);
  }

  /** The same for pairs. */
  public Dataset parallelMap(
      BiFunction<Tensor, Tensor, ? extends List<? extends Operand>> function) {
    return mapped(DatasetCallbacks.ofPair(function), -1);
  }

  private Dataset mapped(
      Function<List<Tensor>, ? extends List<? extends Operand>> function, int threads) {
    Objects.requireNonNull(function, "the function is null");
    DatasetCallbacks.Body body = (invocation, inputs) -> function.apply(inputs);
    return then(
        (self, call) ->
            Capstan_DatasetMap(
                self, DatasetCallbacks.weak(call, body), threads,
                DatasetCallbacks.threadStarter(call), call.status()),
        body);
  }

  /** Keeps the elements that a function accepts. */
  public Dataset filter(Predicate<List<Tensor>> predicate) {
    Objects.requireNonNull(predicate, "the predicate is null");
    DatasetCallbacks.Body body =
        (invocation, inputs) -> List.of(Tensor.scalar(predicate.test(inputs)));
    return then(
        (self, call) ->
            Capstan_DatasetFilter(self, DatasetCallbacks.weak(call, body), call.status()),
        body);
  }

  /** Keeps the pairs that a function accepts. */
  public Dataset filter(BiPredicate<Tensor, Tensor> predicate) {
    Function<List<Tensor>, Boolean> test = DatasetCallbacks.ofPair(predicate::test);
    return filter(element -> test.apply(element));
  }

  /**
   * Gives each pass a new order, which follows the process's random seed. Tensors, arrays and image
   * folders are shuffled whole, unread. A source that is read in order is mixed in a buffer of
   * 100,000 elements or 128 MiB, whichever is less.
   */
  public Dataset shuffle() {
    return shuffle(0);
  }

  /** The same, with a buffer of that many elements if it needs one. 0 is the usual one. */
  public Dataset shuffle(long bufferSize) {
    return then((self, call) -> Capstan_DatasetShuffle(self, false, 0, bufferSize, call.status()));
  }

  /** The same, with orders that follow this seed. */
  public Dataset shuffle(long bufferSize, long seed) {
    return then(
        (self, call) -> Capstan_DatasetShuffle(self, true, seed, bufferSize, call.status()));
  }

  /** Stacks elements along a new first axis. The last batch may be smaller. */
  public Dataset batch(int size) {
    return batch(size, false);
  }

  /** The same, and it may leave out a smaller last batch. */
  public Dataset batch(int size, boolean dropRemainder) {
    return then((self, call) -> Capstan_DatasetBatch(self, size, dropRemainder, call.status()));
  }

  /** Stacks elements, and pads each component with zeros to the largest shape in the batch. */
  public Dataset paddedBatch(int size) {
    return paddedBatch(size, false, new double[0], new long[0]);
  }

  /**
   * The same in full. Each array is empty, or has an item for each component: the value to pad
   * with, and a fixed length for the first axis or -1 for the longest.
   */
  public Dataset paddedBatch(int size, boolean dropRemainder, double[] paddings, long[] lengths) {
    return then(
        (self, call) ->
            Capstan_DatasetPaddedBatch(
                self, size, dropRemainder, paddings, paddings.length, lengths, lengths.length,
                call.status()));
  }

  /** Keeps the elements once they have been read: in memory, and past that on disk. */
  public Dataset cache() {
    return then((self, call) -> NativeMethods.Capstan_DatasetCache(self, call.status()));
  }

  /** Runs the earlier steps, your functions included, on another thread and ahead of their use. */
  public Dataset prefetch() {
    return prefetch(0);
  }

  /** The same, that many elements ahead. 0 is 16 or 128 MiB, whichever is less. */
  public Dataset prefetch(int count) {
    return then(
        (self, call) ->
            Capstan_DatasetPrefetch(
                self, count, DatasetCallbacks.threadStarter(call), call.status()));
  }

  /** The first elements. To hold some back for validation, use {@link #split}. */
  public Dataset take(long count) {
    return then((self, call) -> Capstan_DatasetTake(self, count, call.status()));
  }

  /** All but the first elements. After a shuffle it is an error: use {@link #split}. */
  public Dataset skip(long count) {
    return then((self, call) -> Capstan_DatasetSkip(self, count, call.status()));
  }

  /** The elements for ever. An earlier shuffle is new each time. */
  public Dataset repeat() {
    return then((self, call) -> Capstan_DatasetRepeat(self, -1, call.status()));
  }

  /** The elements that many times. */
  public Dataset repeat(long times) {
    if (times < 0) {
      throw new IllegalArgumentException("a dataset cannot be repeated " + times + " times");
    }
    return then((self, call) -> Capstan_DatasetRepeat(self, times, call.status()));
  }

  /** Of every {@code count} elements, number {@code index}. */
  public Dataset shard(int count, int index) {
    return then((self, call) -> Capstan_DatasetShard(self, count, index, call.status()));
  }

  /** Elements with the components of both datasets, until either ends. */
  public Dataset zip(Dataset other) {
    return then(
        (self, call) -> Capstan_DatasetZip(self, call.pointer(other.handle), call.status()),
        other.handle.needs);
  }

  /**
   * Two parts that never share an element, and are the same in every pass and every process. The
   * validation part's share is taken evenly from start to end.
   */
  public Split split(double validationFraction) {
    return split(validationFraction, 0);
  }

  /** The same, with the elements that this seed chooses. */
  public Split split(double validationFraction, long seed) {
    return new Split(part(validationFraction, seed, false), part(validationFraction, seed, true));
  }

  private Dataset part(double fraction, long seed, boolean held) {
    return then((self, call) -> Capstan_DatasetSplit(self, fraction, seed, held, call.status()));
  }

  /** The first element of a new pass. Its tensors belong to the scope that is open now. */
  public List<Tensor> first() {
    try (DatasetPass pass = iterator()) {
      return pass.detachNext();
    }
  }

  /** Starts a pass. It is closed at its end, at an error, or with this dataset. */
  @Override
  public DatasetPass iterator() {
    return new DatasetPass(handle);
  }

  /** Runs an action on each element, and closes the pass even if that throws. */
  @Override
  public void forEach(Consumer<? super List<Tensor>> action) {
    try (DatasetPass pass = iterator()) {
      pass.forEachRemaining(action);
    }
  }

  /** Closes it and its passes. Datasets that were made from it go on. */
  @Override
  public void close() {
    handle.close();
  }

  private static Dataset read(ToLongFunction<NativeCall> source, Object... needs) {
    try (NativeCall call = new NativeCall()) {
      return new Dataset(call.check(source.applyAsLong(call)), needs);
    }
  }

  private Dataset then(ToLongBiFunction<Long, NativeCall> step, Object... needs) {
    try (NativeCall call = new NativeCall()) {
      long pointer = step.applyAsLong(call.pointer(handle), call);
      call.checkUsage();
      return new Dataset(pointer, handle.needs, needs);
    }
  }
}
