import capstan.Accuracy;
import capstan.Adam;
import capstan.ChannelsFirst;
import capstan.DataType;
import capstan.Dataset;
import capstan.Dense;
import capstan.FitOptions;
import capstan.Flatten;
import capstan.History;
import capstan.ImageNetScaling;
import capstan.PixelStyle;
import capstan.Progress;
import capstan.RandomFlip;
import capstan.RandomTensors;
import capstan.SavedModel;
import capstan.Sequential;
import capstan.SparseCategoricalCrossEntropy;
import capstan.TensorSpec;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Locale;

/** Teaches a pretrained ResNet-18 the classes of a folder of images, saves it, and uses that. */
public final class ImageClassifier {
  private ImageClassifier() {}

  /** With no arguments, it lists them. */
  public static void main(String[] args) throws IOException {
    if (args.length != 3) {
      System.err.println("Usage: ImageClassifier FOLDER ResNet18.onnx RESULT.onnx");
      System.exit(2);
    }
    Thread.currentThread().setUncaughtExceptionHandler((main, error) -> System.err.println(error));
    RandomTensors.setSeed(1);
    try (var images = Dataset.fromImageFolder(Path.of(args[0]), 224);
        var parts = images.split(0.2);
        var file = SavedModel.load(Path.of(args[1]));
        var resnet = file.withAnyBatch();
        var model =
            new Sequential(
                new RandomFlip(),
                new ImageNetScaling(PixelStyle.CAFFE),
                new ChannelsFirst(),
                resnet,
                new Flatten(),
                new Dense(images.classNames().size()));
        var optimizer = new Adam(0.003)) {
      resnet.setTrainable(false);
      var loss = new SparseCategoricalCrossEntropy();
      var options = new FitOptions().epochs(3).batchSize(16).validation(parts.validation());
      options.metrics(new Accuracy()).progress(Progress.console());
      History history = model.fit(parts.training(), optimizer, loss, options);

      // The file takes images as Images.read gives them. The labels go beside it.
      Path destination = Path.of(args[2]);
      SavedModel.export(model, destination, TensorSpec.of(DataType.FLOAT32, -1, 224, 224, 3));
      String stem = args[2].replaceFirst("\\.onnx$", "");
      Files.write(Path.of(stem + ".txt"), images.classNames());
      history.saveSvg(Path.of(stem + ".svg"));

      try (var saved = SavedModel.load(destination)) {
        var figures = saved.evaluate(parts.validation().batch(16), loss, new Accuracy());
        System.out.printf(
            Locale.ROOT, "validation accuracy as saved %.4f%n", figures.get("accuracy"));
      }
    }
  }
}
