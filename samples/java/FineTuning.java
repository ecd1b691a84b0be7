import capstan.Accuracy;
import capstan.Adam;
import capstan.CapstanException;
import capstan.DataType;
import capstan.FitOptions;
import capstan.Loss;
import capstan.Losses;
import capstan.ModelFunction;
import capstan.RandomTensors;
import capstan.Reduction;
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
      ModelFunction predict = model.signature("serving_default");
      long width = predict.inputs().get(predict.inputNames().get(0)).shape().get(1);
      Tensor features = RandomTensors.uniform(DataType.FLOAT32, -1, 1, 2048, width);
      long classes = predict.call(features).shape().get(1);
      Tensor labels = features.get(Subscript.ALL, Subscript.range(0, classes)).argMax(1);

      // The logarithms of probabilities are logits.
      Loss loss =
          Loss.of(
              (wanted, p) ->
                  Losses.sparseCategoricalCrossEntropy(wanted, p.add(1e-7).log(), Reduction.NONE));
      print("before", model.evaluate(features, labels, loss, new Accuracy()));
      model.fit(features, labels, optimizer, loss, new FitOptions().epochs(10).batchSize(64));
      model.save(destination);
      try (var saved = SavedModel.load(destination)) {
        print("as saved", saved.evaluate(features, labels, loss, new Accuracy()));
      }
    }
  }

  private static void print(String when, Map<String, Double> figures) {
    System.out.printf(Locale.ROOT, "accuracy %s %.4f%n", when, figures.get("accuracy"));
  }
}
