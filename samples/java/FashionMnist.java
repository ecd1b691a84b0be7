import capstan.Activation;
import capstan.Adam;
import capstan.Batches;
import capstan.CapstanException;
import capstan.Checkpoint;
import capstan.Combination;
import capstan.Conv2D;
import capstan.DataType;
import capstan.Dense;
import capstan.Distributed;
import capstan.Flatten;
import capstan.GradientTape;
import capstan.Layer;
import capstan.Losses;
import capstan.MaxPool2D;
import capstan.Optimizer;
import capstan.RandomTensors;
import capstan.SavedModel;
import capstan.Sequential;
import capstan.Shape;
import capstan.SummaryWriter;
import capstan.Tensor;
import capstan.TensorScope;
import capstan.TensorSpec;
import capstan.TracedFunction;
import capstan.Variable;
import java.io.IOException;
import java.io.OutputStream;
import java.io.PrintStream;
import java.nio.file.Path;
import java.util.List;
import java.util.Locale;

/**
 * Trains a multilayer perceptron or a small convolutional network on Fashion-MNIST. Under mpirun,
 * the ranks share each batch.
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
      if (Distributed.rank() > 0) {
        System.setOut(new PrintStream(OutputStream.nullOutputStream()));
      }
      train(options, Examples.read(options.data, "train"), Examples.read(options.data, "t10k"));
    } catch (IOException | CapstanException error) {
      System.err.println(error.getMessage());
      System.exit(1);
    }
  }

  private static Layer newModel(boolean cnn, int classes) {
    if (cnn) {
      return new Sequential(
          new Conv2D(32, 3, Activation.RELU),
          new MaxPool2D(2),
          new Conv2D(64, 3, Activation.RELU),
          new MaxPool2D(2),
          new Flatten(),
          new Dense(128, Activation.RELU),
          new Dense(classes));
    }
    return new Sequential(
        new Flatten(),
        new Dense(256, Activation.RELU),
        new Dense(128, Activation.RELU),
        new Dense(classes));
  }

  private static Tensor pixels(Tensor images) {
    return images.cast(DataType.FLOAT32).div(255);
  }

  private static void train(TrainingOptions options, Examples training, Examples test) {
    RandomTensors.setSeed(options.seed + Distributed.rank());
    boolean saves = options.save != null && Distributed.rank() == 0;
    int classes = Math.max(LEAST_CLASSES, training.labels().max().toInt() + 1);
    int batchSize = Math.max(1, (options.cnn ? 64 : 128) / Distributed.size());
    var batches = Batches.shuffled(batchSize, training.images(), training.labels()).sharded();
    try (var model = newModel(options.cnn, classes);
        var optimizer = new Adam();
        var epochsDone = new Variable(Tensor.scalar(0));
        var writer = options.logdir == null ? null : new SummaryWriter(options.logdir)) {
      Shape shape = training.images().shape();
      model.build(TensorSpec.of(DataType.FLOAT32, -1, shape.get(1), shape.get(2), 1));
      var checkpoint = new Checkpoint().add("model", model).add("optimizer", optimizer, model);
      checkpoint.add("epochs", epochsDone);
      if (options.resume != null && Distributed.rank() == 0) {
        checkpoint.restore(options.resume.resolve("checkpoint"));
      }
      optimizer.distribute(model.variables());
      int finished = Distributed.broadcast(epochsDone, 0).toInt();
      if (finished >= options.epochs) {
        print("epoch %d is already done, test accuracy %.4f", finished, accuracy(model, test));
      }
      for (int epoch = finished + 1; epoch <= options.epochs; epoch++) {
        String label = "epoch " + epoch + "/" + options.epochs;
        long start = System.nanoTime();
        double loss = trainEpoch(label, model, optimizer, batches);
        double seconds = (System.nanoTime() - start) / 1e9;
        double accuracy = accuracy(model, test);
        if (writer != null) {
          long step = optimizer.iterations();
          writer.scalar("loss", loss, step);
          writer.scalar("test accuracy", accuracy, step);
          for (var weights : model.namedVariables().entrySet()) {
            writer.histogram("weights/" + weights.getKey(), weights.getValue(), step);
          }
        }
        epochsDone.assign(Tensor.scalar(epoch));
        if (saves) {
          checkpoint.save(options.save.resolve("checkpoint"));
        }
        print("%s  %.1f s  loss %.4f  test accuracy %.4f", label, seconds, loss, accuracy);
      }
      if (saves) {
        export(model, shape, options.save.resolve("model"));
      }
    }
  }

  private static void export(Layer model, Shape images, Path directory) {
    TensorSpec batch = TensorSpec.of(DataType.UINT8, -1, images.get(1), images.get(2), 1);
    try (var classify =
            TracedFunction.builder().signature(batch).of(x -> model.call(pixels(x)).softmax());
        var saved = new SavedModel()) {
      saved.add("layers", model);
      saved.add("classify", classify, List.of("images"), List.of("probabilities"));
      saved.save(directory);
    }
  }

  /** Returns the mean loss. */
  private static double trainEpoch(
      String label, Layer model, Optimizer optimizer, Batches batches) {
    List<Variable> variables = model.trainableVariables();
    double total = 0;
    int seen = 0;
    try (var progress = new ProgressBar(label, batches.count())) {
      for (Batches.Batch batch : batches) {
        try (var scope = new TensorScope();
            var tape = new GradientTape()) {
          Tensor logits = model.call(pixels(batch.get(0)), true);
          Tensor loss = Losses.sparseCategoricalCrossEntropy(batch.get(1), logits);
          optimizer.minimize(tape, loss, variables);
          total += loss.toDouble() * batch.size();
          seen += batch.size();
          progress.advance(total / seen);
        }
      }
    }
    return Distributed.allReduce(Tensor.scalar(total / seen), Combination.MEAN).toDouble();
  }

  private static double accuracy(Layer model, Examples test) {
    return test.accuracy(images -> model.call(pixels(images)));
  }

  private static void print(String format, Object... values) {
    System.out.println(String.format(Locale.ROOT, format, values));
  }
}
