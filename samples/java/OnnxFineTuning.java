import capstan.Accuracy;
import capstan.Adam;
import capstan.CapstanException;
import capstan.ChannelsFirst;
import capstan.DataType;
import capstan.Dense;
import capstan.FitOptions;
import capstan.Flatten;
import capstan.ImageNetScaling;
import capstan.Layer;
import capstan.LearningRateSchedule;
import capstan.PixelStyle;
import capstan.Progress;
import capstan.RandomTensors;
import capstan.Resizing;
import capstan.SavedModel;
import capstan.Sequential;
import capstan.SparseCategoricalCrossEntropy;
import capstan.TensorScope;
import capstan.TensorSpec;
import capstan.TracedFunction;
import java.io.IOException;
import java.nio.file.Path;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Set;

/** Teaches a ResNet-18 that was trained on ImageNet to sort Fashion-MNIST, and saves it as ONNX. */
public final class OnnxFineTuning {
  private static final String USAGE =
      """
      Teaches a pretrained ResNet-18 Fashion-MNIST, and saves it as ONNX.
        --model FILE  ResNet18.onnx, of the package Microsoft.ML.DnnImageFeaturizer.ResNet18
        --save FILE   where to write the result, whose name ends in .onnx
        --data DIR    the four IDX files, gzipped or not\
      """;

  private OnnxFineTuning() {}

  /** With no arguments, it lists the options. */
  public static void main(String[] args) {
    Map<String, Path> defaults = Map.of("--data", Examples.FASHION_MNIST);
    Map<String, Path> paths = PathOptions.parse(args, USAGE, Set.of("--model", "--save"), defaults);
    try (var scope = new TensorScope()) {
      Examples training = Examples.read(paths.get("--data"), "train").first(2000);
      Examples test = Examples.read(paths.get("--data"), "t10k").first(2000);
      RandomTensors.setSeed(1);
      run(paths.get("--model"), training, test, paths.get("--save"));
    } catch (IOException | CapstanException error) {
      System.err.println(error.getMessage());
      System.exit(1);
    }
  }

  private static void run(Path source, Examples training, Examples test, Path destination) {
    // The file takes one image of 224 x 224. Without its last pooling, it can take many small ones.
    try (var file = SavedModel.load(source);
        var resnet = file.withInputShape("Input247", -1, 3, 64, 64);
        var beforeLastBlock = resnet.withOutputs("ReLU347_Output_0");
        var backbone = resnet.withOutputs("ReLU393_Output_0");
        var classifier = new Sequential(backbone, new Flatten(), new Dense(10));
        var model =
            new Sequential(
                new Resizing(64),
                new ImageNetScaling(PixelStyle.CAFFE),
                new ChannelsFirst(),
                classifier)) {
      backbone.setTrainable(false);
      train("head", model, training, 1, 1e-3);
      backbone.setTrainable(true);
      beforeLastBlock.setTrainable(false); // They share their variables.
      train("last block", model, training, 3, 2e-4);

      var loss = new SparseCategoricalCrossEntropy();
      var figures = model.evaluate(test.images(), test.labels(), loss, new Accuracy());
      System.out.printf(Locale.ROOT, "test accuracy %.4f%n", figures.get("accuracy"));
      save(classifier, destination);
    }
  }

  /** SavedModel.export does this in one call, if the names do not matter. */
  private static void save(Layer model, Path destination) {
    TensorSpec input = TensorSpec.of(DataType.FLOAT32, -1, 3, 64, 64);
    try (var classify = TracedFunction.builder().signature(input).of(x -> model.call(x));
        var saved = new SavedModel()) {
      saved.add("classify", classify, List.of("images"), List.of("logits")).save(destination);
    }
  }

  private static void train(String part, Layer model, Examples data, int epochs, double rate) {
    System.out.println("training the " + part);
    try (var optimizer = new Adam(rate)) {
      optimizer.setSchedule(LearningRateSchedule.exponential(63, 0.4, false));
      var options = new FitOptions().epochs(epochs).progress(Progress.console());
      var loss = new SparseCategoricalCrossEntropy();
      model.fit(data.images(), data.labels(), optimizer, loss, options);
    }
  }
}
