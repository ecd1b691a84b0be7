import java.nio.file.Path;

/** The command line of {@link FashionMnist}. */
final class TrainingOptions {
  static final String USAGE =
      """
      Trains a classifier on Fashion-MNIST.
        --model mlp|cnn   the network (default mlp)
        --data DIR        the four IDX files, gzipped or not
        --epochs N        the epoch to stop after (default 5 for mlp, 3 for cnn)
        --seed N          fixes the initial weights and the order of the batches (default 1)
        --logdir DIR      writes summaries for TensorBoard
        --save DIR        writes a checkpoint after each epoch, and a SavedModel at the end
        --resume DIR      goes on from the last checkpoint that --save wrote\
      """;

  boolean cnn;
  Path data = Examples.FASHION_MNIST;
  int epochs;
  long seed = 1;
  Path logdir;
  Path save;
  Path resume;

  /** Throws IllegalArgumentException with a message for the user. */
  TrainingOptions(String[] args) {
    for (int i = 0; i < args.length; i += 2) {
      String flag = args[i];
      if (!USAGE.contains("\n  " + flag + " ")) {
        throw new IllegalArgumentException("unknown option " + flag);
      }
      if (i + 1 == args.length || args[i + 1].startsWith("--")) {
        throw new IllegalArgumentException(flag + " needs a value");
      }
      set(flag, args[i + 1]);
    }
    if (epochs == 0) {
      epochs = cnn ? 3 : 5;
    }
  }

  private void set(String flag, String value) {
    switch (flag) {
      case "--model" -> cnn = require(flag, value, "mlp|cnn", "mlp or cnn").equals("cnn");
      case "--data" -> data = Path.of(value);
      case "--epochs" ->
          epochs = Integer.parseInt(require(flag, value, "[1-9]\\d{0,8}", "a positive number"));
      case "--seed" -> seed = Long.parseLong(require(flag, value, "-?\\d{1,18}", "a whole number"));
      case "--logdir" -> logdir = Path.of(value);
      case "--save" -> save = Path.of(value);
      case "--resume" -> resume = Path.of(value);
      default -> throw new IllegalArgumentException("unknown option " + flag);
    }
  }

  private static String require(String flag, String value, String pattern, String expected) {
    if (!value.matches(pattern)) {
      throw new IllegalArgumentException(flag + " takes " + expected + ", not " + value);
    }
    return value;
  }
}
