import capstan.Activation;
import capstan.Adam;
import capstan.AdamW;
import capstan.AveragePool2D;
import capstan.BatchNormalization;
import capstan.Checkpoint;
import capstan.Clipping;
import capstan.Conv2D;
import capstan.CustomOptimizer;
import capstan.DataType;
import capstan.Dense;
import capstan.Dropout;
import capstan.Embedding;
import capstan.Flatten;
import capstan.GlobalAveragePool;
import capstan.GradientTape;
import capstan.Initializer;
import capstan.Layer;
import capstan.LayerNormalization;
import capstan.LearningRateSchedule;
import capstan.Losses;
import capstan.Lstm;
import capstan.MaxPool2D;
import capstan.ModelFunction;
import capstan.MultiHeadAttention;
import capstan.Optimizer;
import capstan.RandomTensors;
import capstan.Reduction;
import capstan.RmsProp;
import capstan.SavedModel;
import capstan.Sequential;
import capstan.Sgd;
import capstan.Tensor;
import capstan.TensorSpec;
import capstan.TracedFunction;
import capstan.Variable;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.Comparator;
import java.util.List;

final class TrainingPrograms extends Programs {
  private static Tensor features() {
    return Tensor.of(new float[] {1, -2, 0.5f, 3, 0, -1}, 2, 3);
  }

  private static Tensor labels() {
    return Tensor.of(1, 0);
  }

  public static void layerDefaults() {
    Tensor images = RandomTensors.normal(2, 4, 4, 1);
    Tensor sequences = RandomTensors.normal(2, 3, 2);
    showLayer(new Dense(2), features());
    showLayer(new Dropout(0.5), features());
    showLayer(new BatchNormalization(), features());
    showLayer(new LayerNormalization(), features());
    showLayer(new Embedding(3, 2), labels());
    showLayer(new Conv2D(2, 3, Activation.RELU), images);
    showLayer(new MaxPool2D(2), images);
    showLayer(new AveragePool2D(2), images);
    showLayer(new GlobalAveragePool(), images);
    showLayer(new Flatten(), images);
    showLayer(new Lstm(2), sequences);
    showLayer(new MultiHeadAttention(2, 2), sequences);

    try (var dense = new Dense(2)) {
      dense.call(features());
      refuse(() -> new Dense(0), () -> new Dropout(2), () -> dense.call(sequences));
    }
  }

  public static void everyActivationAndInitializer() {
    for (Activation activation : byName(Activation.values())) {
      show(nameOf(activation));
      showLayer(new Dense(2, activation), features());
    }
    for (Initializer initializer : byName(Initializer.values())) {
      show(nameOf(initializer));
      showLayer(new Dense(2, Activation.NONE, false, initializer), features());
    }
  }

  public static void everyLoss() {
    Tensor x = features();
    Tensor y = x.softmax();
    show(Losses.meanSquaredError(y, x), Losses.sparseCategoricalCrossEntropy(labels(), x));
    for (Reduction how : List.of(Reduction.MEAN, Reduction.SUM, Reduction.NONE)) {
      show(Losses.meanSquaredError(y, x, how), Losses.meanAbsoluteError(y, x, how));
      show(Losses.huber(y, x, 0.5, how));
      show(Losses.binaryCrossEntropy(y, x, how), Losses.categoricalCrossEntropy(y, x, how));
      show(Losses.sparseCategoricalCrossEntropy(labels(), x, how));
    }
    refuse(
        () -> Losses.meanSquaredError(labels(), x),
        () -> Losses.sparseCategoricalCrossEntropy(labels().add(5), x));
  }

  public static void everyOptimizer() {
    showSteps(new Sgd(0.1));
    showSteps(new Sgd(0.1, 0.9, true));
    showSteps(new Adam());
    showSteps(new AdamW(0.1, 0.01));
    showSteps(new RmsProp(0.1));
    for (Clipping clipping : List.of(Clipping.VALUE, Clipping.NORM, Clipping.GLOBAL_NORM)) {
      var optimizer = new Sgd(0.1);
      optimizer.setClipping(clipping, 0.1);
      showSteps(optimizer);
    }
    for (LearningRateSchedule schedule :
        List.of(
            LearningRateSchedule.cosine(4, 1, 0.5),
            LearningRateSchedule.exponential(2, 0.5, true),
            LearningRateSchedule.piecewise(new long[] {0}, new double[] {1, 0.1}))) {
      var optimizer = new Sgd(0.1);
      optimizer.setSchedule(schedule);
      showSteps(optimizer);
    }
    refuse(() -> new Sgd(-1), () -> new Adam(0.1, 2, 0.9, 1e-7));
  }

  public static void freezingAndSharing() {
    Layer shared = new Dense(3);
    try (var model = new Sequential(shared, new BatchNormalization(), shared, new Dense(2));
        var optimizer = new Adam(0.1)) {
      try {
        show(model.trainableVariables().size());
      } catch (IllegalStateException error) {
        show(error.getMessage());
      }
      model.build(TensorSpec.of(DataType.FLOAT32, -1, 3));
      for (String path : List.of("1", "2", "3/bias")) {
        model.setTrainable(path, false);
        step(model, optimizer);
        show(model.namedVariables().keySet(), model.variables(), model.trainableVariables().size());
      }
      List<Variable> outdated = model.trainableVariables();
      model.setTrainable(true);
      refuse(() -> optimizer.apply(outdated, outdated));
    }
  }

  public static void customOptimizerAndWeightedLosses() {
    showSteps(new Summing());
    show(Losses.huber(features(), features().mul(3), labels()));
    refuse(() -> Losses.meanSquaredError(features(), features(), features()));
  }

  public static void saveCheckpoint(Path directory) {
    Path prefix = directory.resolve("checkpoint");
    try (var model = newModel();
        var optimizer = new Adam(0.1)) {
      step(model, optimizer);
      new Checkpoint().add("model", model).add("optimizer", optimizer, model).save(prefix);
      showCheckpointAndNextStep(prefix, model, optimizer);
    }
  }

  public static void loadCheckpoint(Path directory) {
    Path prefix = directory.resolve("checkpoint");
    try (var model = newModel();
        var optimizer = new Adam()) {
      model.call(features());
      new Checkpoint().add("model", model).add("optimizer", optimizer, model).restore(prefix);
      showCheckpointAndNextStep(prefix, model, optimizer);
    }
  }

  public static void saveModel(Path directory) {
    try (var model = newModel();
        var optimizer = new Adam(0.1);
        var predict =
            TracedFunction.builder()
                .signature(TensorSpec.of(DataType.FLOAT32, -1, 3))
                .of(x -> model.call(x).div(x.size(0, DataType.FLOAT32)));
        var saved = new SavedModel()) {
      step(model, optimizer);
      saved.add("model", model).add("predict", predict, List.of("features"), List.of("scores"));
      saved.save(directory.resolve("model"));
      show(predict.call(features()));
      showModel(directory.resolve("model"));
    }
  }

  public static void loadModel(Path directory) {
    try (var loaded = SavedModel.load(directory.resolve("model"))) {
      show(loaded.signature("predict").call(features()));
      showModel(directory.resolve("model"));
    }
  }

  private static String nameOf(Enum<?> value) {
    return value.name().replace("_", "");
  }

  private static <T extends Enum<T>> List<T> byName(T[] values) {
    return Arrays.stream(values).sorted(Comparator.comparing(TrainingPrograms::nameOf)).toList();
  }

  private static Layer newModel() {
    return new Sequential(new Dense(4, Activation.TANH), new BatchNormalization(), new Dense(2));
  }

  private static void step(Layer model, Optimizer optimizer) {
    try (var tape = new GradientTape()) {
      Tensor loss = Losses.sparseCategoricalCrossEntropy(labels(), model.call(features(), true));
      optimizer.minimize(tape, loss, model.trainableVariables());
    }
  }

  private static void showLayer(Layer layer, Tensor input) {
    try (layer) {
      show(layer.call(input, true), layer.call(input));
      show(layer.namedVariables().keySet(), layer.variables(), layer.trainableVariables().size());
    }
  }

  private static void showSteps(Optimizer optimizer) {
    try (optimizer;
        var model = new Dense(2)) {
      for (int i = 0; i < 3; i++) {
        step(model, optimizer);
      }
      show(model.variables(), optimizer.iterations(), Tensor.scalar(optimizer.scheduledRate()));
    }
  }

  private static void showCheckpointAndNextStep(Path prefix, Layer model, Optimizer optimizer) {
    for (String key : Checkpoint.keys(prefix)) {
      show(key, Checkpoint.read(prefix, key));
    }
    step(model, optimizer);
    show(model.variables());
  }

  private static void showModel(Path path) {
    try (var loaded = SavedModel.load(path)) {
      ModelFunction predict = loaded.signature("predict");
      show(loaded.signatureNames().stream().sorted().toList(), predict.inputNames());
      show(predict.inputs().values(), predict.outputNames(), loaded.namedVariables().keySet());
      show(loaded.variables(), loaded.trainableVariables().size());
      refuse(() -> predict.call(labels()));
    }
  }

  private static final class Summing extends CustomOptimizer {
    Summing() {
      super(0.1, "total");
    }

    @Override
    protected List<Tensor> update(Update update) {
      show(update.name(), update.step());
      Tensor total = update.slots().get(0).add(update.gradient());
      return List.of(update.value().sub(update.learningRate().mul(total)), total);
    }
  }
}
