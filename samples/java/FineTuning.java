import capstan.Adam;
import capstan.Batches;
import capstan.CapstanException;
import capstan.DataType;
import capstan.GradientTape;
import capstan.Losses;
import capstan.ModelFunction;
import capstan.RandomTensors;
import capstan.SavedModel;
import capstan.Subscript;
import capstan.Tensor;
import capstan.TensorScope;
import java.nio.file.Path;
import java.util.Locale;
import java.util.Map;
import java.util.Set;

/**
 * Loads a classifier that Keras exported, teaches it a new task, and saves it for {@code
 * tf.saved_model.load}. The task is to say which of the first features is the largest.
 */
public final class FineTuning {
  private static final String USAGE =
      """
      Trains a Keras model further, and saves it for Python.
        --model DIR   a SavedModel that maps rows of features to class probabilities
        --save DIR    where to write the result\
      """;
  private static final String SIGNATURE = "serving_default";

  private FineTuning() {}

  /** With no arguments, it lists the options. */
  public static void main(String[] args) {
    Map<String, Path> paths = PathOptions.parse(args, USAGE, Set.of("--model", "--save"), Map.of());
    try (var scope = new TensorScope()) {
      run(paths.get("--model"), paths.get("--save"));
    } catch (CapstanException error) {
      System.err.println(error.getMessage());
      System.exit(1);
    }
  }

  private static void run(Path source, Path destination) {
    RandomTensors.setSeed(1);
    try (var model = SavedModel.load(source);
        var optimizer = new Adam(0.02)) {
      ModelFunction predict = model.signature(SIGNATURE);
      long width = predict.inputs().get(predict.inputNames().get(0)).shape().get(1);
      Tensor features = RandomTensors.uniform(DataType.FLOAT32, -1, 1, 2048, width);
      long classes = predict.call(features).shape().get(1);
      Tensor labels = features.get(Subscript.ALL, Subscript.range(0, classes)).argMax(1);
      printAccuracy("before", predict, features, labels);

      for (int epoch = 0; epoch < 10; epoch++) {
        for (Batches.Batch batch : Batches.shuffled(64, features, labels)) {
          try (var step = new TensorScope();
              var tape = new GradientTape()) {
            // The logarithms of probabilities are logits.
            Tensor logits = predict.call(batch.get(0)).add(1e-7).log();
            Tensor loss = Losses.sparseCategoricalCrossEntropy(batch.get(1), logits);
            optimizer.minimize(tape, loss, model.trainableVariables());
          }
        }
      }

      model.save(destination);
      try (var saved = SavedModel.load(destination)) {
        printAccuracy("as saved", saved.signature(SIGNATURE), features, labels);
      }
    }
  }

  private static void printAccuracy(
      String when, ModelFunction predict, Tensor features, Tensor labels) {
    Tensor correct = predict.call(features).argMax(1).equal(labels).cast(DataType.FLOAT64);
    System.out.printf(Locale.ROOT, "accuracy %s %.4f%n", when, correct.mean().toDouble());
  }
}
