import capstan.Batches;
import capstan.DataType;
import capstan.Subscript;
import capstan.Tensor;
import capstan.TensorScope;
import java.io.IOException;
import java.nio.file.Path;
import java.util.function.UnaryOperator;

/** Images [count, height, width, 1] of bytes, and their class numbers. */
record Examples(Tensor images, Tensor labels) {
  static final Path FASHION_MNIST = Path.of("/usr/share/datasets/fashion-mnist");
  private static final int TEST_BATCH_SIZE = 250;

  static Examples read(Path directory, String set) throws IOException {
    String labelFile = set + "-labels-idx1-ubyte";
    Tensor images = IdxFile.read(directory, set + "-images-idx3-ubyte", 3);
    Tensor labels = IdxFile.read(directory, labelFile, 1);
    long count = images.shape().get(0);
    if (labels.elementCount() != count) {
      throw new IOException(
          "%s has %d labels for %d images"
              .formatted(directory.resolve(labelFile), labels.elementCount(), count));
    }
    return new Examples(images.expandDims(-1), labels);
  }

  Examples first(long count) {
    Subscript rows = Subscript.range(0, Math.min(count, labels.elementCount()));
    return new Examples(images.get(rows), labels.get(rows));
  }

  /** The share of the images whose highest score is their label's. */
  double accuracy(UnaryOperator<Tensor> score) {
    long correct = 0;
    for (Batches.Batch batch : Batches.inOrder(TEST_BATCH_SIZE, images, labels)) {
      try (var scope = new TensorScope()) {
        Tensor predicted = score.apply(batch.get(0)).argMax(1);
        Tensor wanted = batch.get(1).cast(DataType.INT64);
        correct += predicted.equal(wanted).cast(DataType.INT32).sum().toInt();
      }
    }
    return (double) correct / labels.elementCount();
  }
}
