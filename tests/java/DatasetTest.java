package capstan.tests;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertSame;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import capstan.CapstanRuntime;
import capstan.Dataset;
import capstan.Feature;
import capstan.ImageOptions;
import capstan.Images;
import capstan.NumPy;
import capstan.Shape;
import capstan.Tensor;
import java.io.IOException;
import java.lang.ref.WeakReference;
import java.nio.file.Files;
import java.nio.file.NoSuchFileException;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Iterator;
import java.util.List;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import java.util.zip.ZipFile;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class DatasetTest extends ScopedTest {
  private static final Path SAMPLES =
      Path.of(System.getProperty("capstan.models")).resolveSibling("datasets");

  private static List<Tensor> scalar(int value) {
    return List.of(Tensor.scalar(value));
  }

  private static Dataset numbers(int count) {
    return Dataset.fromStreams(() -> IntStream.range(0, count).boxed(), DatasetTest::scalar);
  }

  private static List<Integer> values(Dataset dataset) {
    List<Integer> all = new ArrayList<>();
    for (List<Tensor> element : dataset) {
      Arrays.stream(element.get(0).toIntArray()).forEach(all::add);
    }
    return all;
  }

  @Test
  void stepsChain() {
    Dataset rows = own(Dataset.fromTensors(Tensor.range(10), Tensor.range(10)));
    assertEquals(10, rows.count().getAsLong());
    assertEquals(4, own(rows.zip(rows)).first().size());

    Dataset odd = numbers(10).filter(element -> element.get(0).toInt() % 2 == 1);
    assertTrue(odd.count().isEmpty() && odd.repeat().isEndless());
    assertEquals(
        List.of(3, 7, 3, 7), values(odd.skip(1).take(3).shard(2, 0).repeat(2).batch(3).prefetch()));
    assertEquals(values(odd.shuffle(0, 1)), values(odd.shuffle(0, 1)));
    assertThrows(IllegalArgumentException.class, () -> odd.batch(0));
    var parts = numbers(10).shuffle().split(0.2);
    List<Integer> all = values(parts.validation());
    assertEquals(2, all.size());
    all.addAll(values(parts.training()));
    assertEquals(values(numbers(10)), all.stream().sorted().toList());
    var lists = Dataset.from(List.of(new int[] {1}, new int[] {2, 3}), r -> List.of(Tensor.of(r)));
    assertEquals(List.of(1, 0, 2, 3), values(lists.paddedBatch(2)));
  }

  @Test
  void anElementIsClosedAsTheLoopMovesOnUnlessItIsKept() {
    List<Tensor> seen = new ArrayList<>();
    for (var pair : numbers(3).zip(numbers(3)).map((x, y) -> List.of(x.mul(2), y))) {
      assertTrue(seen.isEmpty() || seen.get(seen.size() - 3).isClosed());
      seen.addAll(
          List.of(pair.get(0), pair.get(1).moveToOuterScope(), pair.get(0).add(pair.get(1))));
    }
    assertTrue(seen.get(6).isClosed());
    assertFalse(seen.get(7).isClosed());
    assertEquals(6, seen.get(8).toInt());
  }

  @Test
  void anExceptionComesBackAsItWasThrownFromAnyThread() {
    var errors = Stream.generate(() -> new NumberFormatException("bad row")).limit(500).toList();
    Dataset mapped =
        numbers(500)
            .parallelMap(
                element -> {
                  if (element.get(0).toInt() >= 3) {
                    throw errors.get(element.get(0).toInt());
                  }
                  return element;
                });
    for (Dataset dataset : List.of(mapped, mapped.prefetch(400))) {
      assertSame(errors.get(3), assertThrows(NumberFormatException.class, () -> values(dataset)));
    }
    var lines = Dataset.fromStreams(() -> Files.lines(Path.of("absent")), line -> scalar(0));
    assertThrows(NoSuchFileException.class, () -> values(lines.prefetch()));
  }

  @Test
  void prefetchReadsAheadOnAnotherThreadAndClosingEndsTheSource() throws InterruptedException {
    var ahead = new CountDownLatch(4);
    var closed = new AtomicBoolean();
    var items = Stream.generate(() -> 1).peek(i -> ahead.countDown());
    try (var dataset =
        Dataset.from(items.onClose(() -> closed.set(true)), DatasetTest::scalar).prefetch()) {
      dataset.iterator().next();
      assertTrue(ahead.await(30, TimeUnit.SECONDS));
    }
    assertTrue(closed.get());
  }

  @Test
  void sourceThatCanBeReadOnceIsAnErrorTheSecondTimeUnlessCached() {
    Iterator<Integer> iterator = List.of(1, 2).iterator();
    Iterable<Integer> disguised = () -> iterator;
    for (Dataset once :
        List.of(
            Dataset.from(Stream.of(1, 2), DatasetTest::scalar),
            Dataset.from(disguised, DatasetTest::scalar))) {
      assertEquals(1, once.first().get(0).toInt());
      var error = assertThrows(IllegalStateException.class, () -> values(once));
      assertTrue(error.getMessage().contains("only once"));
    }
    Dataset cached = own(Dataset.from(Stream.of(1, 2), DatasetTest::scalar).cache());
    assertEquals(List.of(1, 2, 1, 2), values(own(cached.repeat(2))));
  }

  @Test
  void forgottenPassWhoseFunctionRefersToItsDatasetIsCollected() throws InterruptedException {
    long handles = CapstanRuntime.liveHandles();
    WeakReference<Object> owner = startAndForget();
    collectUntil(() -> owner.get() == null && CapstanRuntime.liveHandles() == handles);
  }

  private static WeakReference<Object> startAndForget() {
    Dataset[] holder = new Dataset[1];
    holder[0] = numbers(100).map(element -> List.of(element.get(0).add(holder.length))).prefetch();
    var pass = holder[0].iterator();
    System.gc();
    Tensor first = pass.next().get(0).keep();
    assertEquals(1, first.toInt());
    first.close();
    return new WeakReference<>(holder);
  }

  @Test
  void filesAreSources(@TempDir Path folder) throws IOException {
    Path photo = Files.createDirectory(folder.resolve("roses")).resolve("été.JPG");
    Files.copy(SAMPLES.resolve("images/turned6.jpg"), photo);
    var options = ImageOptions.size(6, 4).channels(1).cropped();
    Dataset images = own(Dataset.fromImageFolder(folder, options));
    assertEquals(List.of("roses"), images.classNames());
    assertArrayEquals(
        Images.decode(Files.readAllBytes(photo), options).toFloatArray(),
        images.first().get(0).toFloatArray());
    assertEquals(Shape.of(12, 8, 3), Images.read(photo, ImageOptions.ownSize()).shape());

    Path pairs = SAMPLES.resolve("pairs.npz");
    Path labels = folder.resolve("y.npy");
    try (var zip = new ZipFile(pairs.toFile())) {
      Files.copy(zip.getInputStream(zip.getEntry("y.npy")), labels);
    }
    assertEquals(values(numbers(10)), values(own(Dataset.fromNpy(labels))));
    assertEquals(values(numbers(20)), values(own(Dataset.fromNpz(pairs, "x"))));
    assertArrayEquals(
        NumPy.readNpy(labels).toLongArray(), NumPy.readNpz(pairs).get("y").toLongArray());

    Dataset examples =
        own(
            Dataset.fromTFRecords(
                SAMPLES.resolve("examples.zlib"),
                Feature.integers("tokens", -1),
                Feature.floats("absent", 2).defaultValue(7),
                Feature.image("image", ImageOptions.size(5))));
    assertEquals(List.of(1, 1, 2, 1, 2, 3), values(examples));
    assertArrayEquals(new float[] {7, 7}, examples.first().get(1).toFloatArray());
    assertEquals(Shape.of(5, 5, 3), examples.first().get(2).shape());
  }
}
