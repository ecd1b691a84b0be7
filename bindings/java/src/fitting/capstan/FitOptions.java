package capstan;

import java.nio.file.Path;
import java.util.List;

/** How to fit. Evaluate and predict take the same options, and heed those that concern them. */
public final class FitOptions {
  final NamedArguments arguments = new NamedArguments();
  FitData validation;
  Metric[] metrics = {};
  double[] classWeights = {};
  EarlyStopping earlyStopping;
  Plateau plateau;
  Checkpoints checkpoints;
  Path resumeFrom;
  boolean allowChanges;
  TensorBoard tensorBoard;
  List<FitCallback> callbacks = List.of();
  Progress progress;

  /** One epoch, with nothing printed or saved. */
  public FitOptions() {}

  /** How many epochs to train in all, those before a resumption included. */
  public FitOptions epochs(int epochs) {
    return arguments.put(this, "epochs", epochs);
  }

  /**
   * Each rank's batch size, for tensors or a dataset with no batches; 32 by default. Without it,
   * the elements of a dataset that runs your code are taken to be batches.
   */
  public FitOptions batchSize(int size) {
    return arguments.put(this, "batch_size", size);
  }

  /** Whether the examples that fit batches are shuffled for each epoch, as by default. */
  public FitOptions shuffle(boolean shuffle) {
    return arguments.put(this, "shuffle", shuffle);
  }

  /** The length of an epoch, if not one pass. The data goes on where the last epoch left it. */
  public FitOptions stepsPerEpoch(long steps) {
    return arguments.put(this, "steps_per_epoch", steps);
  }

  /** How many tensors of a dataset's element are inputs. By default, all before the labels. */
  public FitOptions inputCount(int count) {
    return arguments.put(this, "input_count", count);
  }

  /** How many batches make one step, whose gradient is that of all of them as one batch. */
  public FitOptions accumulationSteps(int batches) {
    return arguments.put(this, "accumulation_steps", batches);
  }

  /** What is evaluated after each epoch. The names of its figures start with {@code val_}. */
  public FitOptions validation(FitData data) {
    validation = data;
    return this;
  }

  /** The same, from a dataset. */
  public FitOptions validation(Dataset data) {
    validation = FitData.of(data);
    return this;
  }

  /** The same, from tensors. */
  public FitOptions validation(Operand x, Operand y) {
    validation = FitData.of(x, y);
    return this;
  }

  /** The share of the examples that is set aside for validation, spread evenly over them. */
  public FitOptions validationSplit(double share) {
    return arguments.put(this, "validation_split", share);
  }

  /** What is measured besides the loss. Afterwards each holds what the last pass counted. */
  public FitOptions metrics(Metric... metrics) {
    this.metrics = metrics.clone();
    return this;
  }

  /** Whether the examples' weights apply to the metrics too. */
  public FitOptions weighMetrics(boolean weigh) {
    return arguments.put(this, "weigh_metrics", weigh);
  }

  /** A factor on the training loss of each class's examples. */
  public FitOptions classWeights(double... weights) {
    classWeights = weights.clone();
    return this;
  }

  /** Whether it runs under {@link Bfloat16Products}. */
  public FitOptions bfloat16(boolean enabled) {
    return arguments.put(this, "bfloat16", enabled);
  }

  /** Whether nothing is traced, so that layers may read their tensors. */
  public FitOptions eager(boolean eager) {
    return arguments.put(this, "eager", eager);
  }

  /** Whether this rank works alone, with no word to the others. */
  public FitOptions local(boolean local) {
    return arguments.put(this, "local", local);
  }

  /** Whether each rank was given its own part of the data. */
  public FitOptions sharded(boolean sharded) {
    return arguments.put(this, "sharded", sharded);
  }

  /** When to stop before the last epoch. */
  public FitOptions earlyStopping(EarlyStopping earlyStopping) {
    this.earlyStopping = earlyStopping;
    return this;
  }

  /** When to lower the learning rate. */
  public FitOptions plateau(Plateau plateau) {
    this.plateau = plateau;
    return this;
  }

  /** Where the run is saved, and resumed from if it was saved there before. */
  public FitOptions checkpoints(Checkpoints checkpoints) {
    this.checkpoints = checkpoints;
    return this;
  }

  /** Another directory to resume from, which must have a checkpoint. */
  public FitOptions resumeFrom(Path directory) {
    resumeFrom = directory;
    return this;
  }

  /** Whether a run with other data or settings may be resumed. */
  public FitOptions allowChanges(boolean allow) {
    allowChanges = allow;
    return this;
  }

  /** Where figures are written for TensorBoard. */
  public FitOptions tensorBoard(TensorBoard tensorBoard) {
    this.tensorBoard = tensorBoard;
    return this;
  }

  /** Code of your own, which every rank runs. */
  public FitOptions callbacks(FitCallback... callbacks) {
    this.callbacks = List.of(callbacks);
    return this;
  }

  /** Who is told of progress, such as {@link Progress#console}. */
  public FitOptions progress(Progress progress) {
    this.progress = progress;
    return this;
  }
}
