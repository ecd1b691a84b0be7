package capstan.tests;

import capstan.Activation;
import capstan.Adam;
import capstan.BatchNormalization;
import capstan.Checkpoint;
import capstan.DataType;
import capstan.Dense;
import capstan.Embedding;
import capstan.GradientTape;
import capstan.Initializer;
import capstan.Layer;
import capstan.LayerNormalization;
import capstan.LearningRateSchedule;
import capstan.Losses;
import capstan.Lstm;
import capstan.MultiHeadAttention;
import capstan.RandomTensors;
import capstan.RmsProp;
import capstan.SavedModel;
import capstan.Sequential;
import capstan.Tensor;
import capstan.TensorScope;
import capstan.TensorSpec;
import capstan.TracedFunction;
import capstan.Variable;
import java.nio.file.Path;
import java.util.List;

/**
 * A training run that uses every kind of checkpoint key. It calls only what the first release had,
 * so that any release can write its files; see tests/data/README.md. StoredRun.cs is the same.
 */
final class StoredRun implements AutoCloseable {
  final Checkpoint checkpoint;
  private final Layer model;
  private final Adam adam = new Adam(0.01);
  private final RmsProp rmsProp = new RmsProp(0.05, 0.9, 0.5, 1e-7, true);
  private final Variable offset = new Variable(Tensor.scalar(0.25f));
  private final Variable steps = new Variable(Tensor.scalar(0));

  StoredRun() {
    Layer shared = new Gated();
    model =
        new Sequential(
            new Embedding(5, 4),
            new MultiHeadAttention(2, 2),
            new LayerNormalization(),
            new Lstm(3),
            shared,
            new BatchNormalization(0.5, 0.001),
            shared,
            new Dense(1));
    model.call(words());
    model.variables().get(0).setTrainable(false);
    adam.setSchedule(LearningRateSchedule.exponential(2, 0.5, false));
    checkpoint =
        new Checkpoint()
            .add("model", model)
            .add("adam", adam, model)
            .add("offset", offset)
            .add("rms", rmsProp, List.of(offset))
            .add("steps", steps);
  }

  /** Writes the checkpoints after steps 3 and 4, and then the model, to a directory. */
  public static void main(String[] args) {
    RandomTensors.setSeed(2);
    try (var scope = new TensorScope();
        var run = new StoredRun();
        var predict =
            TracedFunction.builder()
                .signature(TensorSpec.of(DataType.INT32, -1, 2))
                .of(words -> run.predict(words));
        var saved = new SavedModel()) {
      for (int step = 1; step <= 4; step++) {
        run.step();
        if (step >= 3) {
          run.checkpoint.save(Path.of(args[0], "step" + step));
        }
      }
      saved.add("model", run.model).add("predict", predict).save(Path.of(args[0], "saved"));
    }
  }

  static Tensor words() {
    return Tensor.of(new int[] {0, 1, 2, 3, 4, 0, 2, 2}, 4, 2);
  }

  Tensor predict(Tensor words) {
    return model.call(words);
  }

  void step() {
    try (var tape = GradientTape.persistent()) {
      Tensor labels = Tensor.of(new float[] {1, -1, 0.5f, 2}, 4, 1);
      Tensor loss = Losses.meanSquaredError(labels, model.call(words(), true).add(offset));
      adam.minimize(tape, loss, model.trainableVariables());
      rmsProp.minimize(tape, loss, List.of(offset));
      steps.assignAdd(Tensor.scalar(1));
    }
  }

  @Override
  public void close() {
    model.close();
    adam.close();
    rmsProp.close();
    offset.close();
    steps.close();
  }

  private static final class Gated extends Layer {
    private final Dense inner = add("inner", new Dense(3, Activation.TANH));
    private final Variable gain = add("gain", Initializer.ONES, 3);

    @Override
    protected Tensor forward(Tensor input, boolean training) {
      return input.add(inner.call(input).mul(gain));
    }
  }
}
