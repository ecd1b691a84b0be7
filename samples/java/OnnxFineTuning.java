import capstan.Adam;
import capstan.Batches;
import capstan.CapstanException;
import capstan.DataType;
import capstan.Dense;
import capstan.Flatten;
import capstan.GradientTape;
import capstan.Layer;
import capstan.LearningRateSchedule;
import capstan.Losses;
import capstan.Ops;
import capstan.RandomTensors;
import capstan.SavedModel;
import capstan.Sequential;
import capstan.Tensor;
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
    TensorSpec input = TensorSpec.of(DataType.FLOAT32, -1, 3, 64, 64);
    // The file takes one image of 224 x 224. Without its last pooling, it can take many small ones.
    try (var file = SavedModel.load(source);
        var resnet = file.withInputShape("Input247", -1, 3, 64, 64);
        var beforeLastBlock = resnet.withOutputs("ReLU347_Output_0");
        var backbone = resnet.withOutputs("ReLU393_Output_0");
        var model = new Sequential(backbone, new Flatten(), new Dense(10));
        var classify = TracedFunction.builder().signature(input).of(x -> model.call(x));
        var saved = new SavedModel()) {
      backbone.setTrainable(false);
      train("head", model, training, 1, 1e-3);
      backbone.setTrainable(true);
      beforeLastBlock.setTrainable(false); // They share their variables.
      train("last block", model, training, 3, 2e-4);
      double accuracy = test.accuracy(images -> model.call(prepare(images)));
      System.out.printf(Locale.ROOT, "test accuracy %.4f%n", accuracy);
      saved.add("classify", classify, List.of("images"), List.of("logits")).save(destination);
    }
  }

  /** The network wants planes of blue, green and red from 0 to 255, less ImageNet's means. */
  private static Tensor prepare(Tensor images) {
    var options = new Ops.ResizeBilinearOptions().halfPixelCenters(true);
    Tensor plane = Ops.resizeBilinear(images, Tensor.of(64, 64), options).transpose(0, 3, 1, 2);
    return plane.sub(Tensor.of(new float[] {103, 116, 123}, 3, 1, 1));
  }

  private static void train(String part, Layer model, Examples data, int epochs, double rate) {
    try (var optimizer = new Adam(rate)) {
      optimizer.setSchedule(LearningRateSchedule.exponential(63, 0.4, false));
      for (int epoch = 1; epoch <= epochs; epoch++) {
        System.out.println("training the " + part + ", epoch " + epoch + "/" + epochs);
        for (Batches.Batch batch : Batches.shuffled(32, data.images(), data.labels())) {
          try (var step = new TensorScope(); var tape = new GradientTape()) {
            Tensor logits = model.call(prepare(batch.get(0)), true);
            Tensor loss = Losses.sparseCategoricalCrossEntropy(batch.get(1), logits);
            optimizer.minimize(tape, loss, model.trainableVariables());
          }
        }
      }
    }
  }
}
