import capstan.Subscript;
import capstan.Tensor;
import java.io.IOException;
import java.nio.file.Path;

/** Images [count, height, width, 1] of bytes, and their class numbers. */
record Examples(Tensor images, Tensor labels) {
  static final Path FASHION_MNIST = Path.of("/usr/share/datasets/fashion-mnist");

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
}
