import capstan.Accuracy;
import capstan.Activation;
import capstan.Adam;
import capstan.CapstanException;
import capstan.Checkpoints;
import capstan.Conv2D;
import capstan.DataType;
import capstan.Dense;
import capstan.Distributed;
import capstan.FitOptions;
import capstan.Flatten;
import capstan.Layer;
import capstan.LearningRateSchedule;
import capstan.MaxPool2D;
import capstan.Progress;
import capstan.RandomTensors;
import capstan.Rescaling;
import capstan.SavedModel;
import capstan.Sequential;
import capstan.Shape;
import capstan.SparseCategoricalCrossEntropy;
import capstan.TensorBoard;
import capstan.TensorScope;
import capstan.TensorSpec;
import capstan.TracedFunction;
import java.io.IOException;
import java.nio.file.Path;
import java.util.List;
import java.util.Locale;

/**
 * Trains a multilayer perceptron or a small convolutional network on Fashion-MNIST. Under mpirun,
 * the ranks share each step.
 */
public final class FashionMnist {
  private static final int LEAST_CLASSES = 10;

  private FashionMnist() {}

  /** {@code --help} lists the options. */
  public static void main(String[] args) {
    if (List.of(args).contains("--help")) {
      System.out.println(TrainingOptions.USAGE);
      return;
    }
    TrainingOptions options;
    try {
      options = new TrainingOptions(args);
    } catch (IllegalArgumentException error) {
      System.err.println(error.getMessage() + "\n\n" + TrainingOptions.USAGE);
      System.exit(2);
      return;
    }
    try (var scope = new TensorScope()) {
      train(options, Examples.read(options.data, "train"), Examples.read(options.data, "t10k"));
    } catch (IOException | CapstanException error) {
      System.err.println(error.getMessage());
      System.exit(1);
    }
  }

  private static Layer newModel(boolean cnn, int classes) {
    if (cnn) {
      return new Sequential(
          new Rescaling(1 / 255.0),
          new Conv2D(32, 3, Activation.RELU),
          new MaxPool2D(2),
          new Conv2D(64, 3, Activation.RELU),
          new MaxPool2D(2),
          new Flatten(),
          new Dense(128, Activation.RELU),
          new Dense(classes));
    }
    return new Sequential(
        new Rescaling(1 / 255.0),
        new Flatten(),
        new Dense(256, Activation.RELU),
        new Dense(128, Activation.RELU),
        new Dense(classes));
  }

  private static void train(TrainingOptions options, Examples training, Examples test) {
    RandomTensors.setSeed(options.seed);
    int classes = Math.max(LEAST_CLASSES, training.labels().max().toInt() + 1);
    int batchSize = options.cnn ? 64 : 128;
    FitOptions fitting =
        new FitOptions()
            .epochs(options.epochs)
            .batchSize(Math.max(1, batchSize / Distributed.size()))
            .validation(test.images(), test.labels())
            .metrics(new Accuracy())
            .progress(Progress.console())
            .resumeFrom(options.resume);
    if (options.save != null) {
      fitting.checkpoints(new Checkpoints(options.save).resume(false));
    }
    if (options.logdir != null) {
      fitting.tensorBoard(new TensorBoard(options.logdir).histograms(true));
    }

    try (var model = newModel(options.cnn, classes);
        var optimizer = new Adam(0.002)) {
      optimizer.setSchedule(LearningRateSchedule.exponential(60_000 / batchSize, 0.6, false));
      var loss = new SparseCategoricalCrossEntropy();
      model.fit(training.images(), training.labels(), optimizer, loss, fitting);

      var figures = model.evaluate(test.images(), test.labels(), loss, new Accuracy());
      if (Distributed.rank() > 0) {
        return;
      }
      if (options.save != null) {
        export(model, training.images().shape(), options.save.resolve("model"));
      }
      System.out.printf(Locale.ROOT, "test accuracy %.4f%n", figures.get("accuracy"));
    }
  }

  private static void export(Layer model, Shape images, Path directory) {
    TensorSpec batch = TensorSpec.of(DataType.UINT8, -1, images.get(1), images.get(2), 1);
    try (var classify = TracedFunction.builder().signature(batch).of(x -> model.call(x).softmax());
        var saved = new SavedModel()) {
      saved.add("layers", model);
      saved.add("classify", classify, List.of("images"), List.of("probabilities"));
      saved.save(directory);
    }
  }
}
