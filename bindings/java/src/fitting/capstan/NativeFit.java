package capstan;

import static capstan.interop.NativeMethods.Capstan_FitAddCallback;
import static capstan.interop.NativeMethods.Capstan_FitAddObjective;
import static capstan.interop.NativeMethods.Capstan_FitEvaluate;
import static capstan.interop.NativeMethods.Capstan_FitPredict;
import static capstan.interop.NativeMethods.Capstan_FitSetCheckpoints;
import static capstan.interop.NativeMethods.Capstan_FitSetCleanup;
import static capstan.interop.NativeMethods.Capstan_FitSetConsole;
import static capstan.interop.NativeMethods.Capstan_FitSetDataset;
import static capstan.interop.NativeMethods.Capstan_FitSetEarlyStopping;
import static capstan.interop.NativeMethods.Capstan_FitSetPlateau;
import static capstan.interop.NativeMethods.Capstan_FitSetProgress;
import static capstan.interop.NativeMethods.Capstan_FitSetResumption;
import static capstan.interop.NativeMethods.Capstan_FitSetTensorBoard;
import static capstan.interop.NativeMethods.Capstan_FitSetTensors;
import static capstan.interop.NativeMethods.Capstan_FitTrain;
import static capstan.interop.NativeMethods.Capstan_NewFit;

import capstan.interop.NativeMethods;
import java.lang.ref.Reference;
import java.util.ArrayList;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.function.Consumer;
import java.util.function.Function;
import java.util.function.LongSupplier;

/** One run of one of the library's loops. */
@SuppressWarnings("try")
final class NativeFit {
  private final Layer model;
  private final FitData data;
  private final FitOptions options;
  private final List<Objective> objectives = new ArrayList<>();

  /** The library holds their callbacks only weakly. */
  private final List<Object> kept = new ArrayList<>();

  private final NativeCall call = new NativeCall();
  private long fit;

  /** A layer of the user's makes its tensors in its caller's scope, which is this one. */
  private TensorScope layersScope;

  NativeFit(Layer model, FitData data, FitOptions options) {
    this.model = model;
    this.data = Objects.requireNonNull(data, "data");
    this.options = Objects.requireNonNull(options, "options");
  }

  NativeFit(Layer model, FitData data, Loss loss, FitOptions options) {
    this(model, data, options);
    objectives.add(
        new Objective("", loss).metrics(options.metrics).classWeights(options.classWeights));
  }

  NativeFit(Layer model, FitData data, List<Objective> objectives, FitOptions options) {
    this(model, data, options);
    if (options.metrics.length + options.classWeights.length > 0) {
      throw new IllegalArgumentException("with objectives, metrics and class weights go in those");
    }
    this.objectives.addAll(objectives);
  }

  static Map<String, Double> figures(Tensor names, Tensor values) {
    Map<String, Double> figures = new LinkedHashMap<>();
    double[] numbers = values.toDoubleArray();
    for (String name : names.toStrings()) {
      figures.put(name, numbers[figures.size()]);
    }
    return Collections.unmodifiableMap(figures);
  }

  History train(Optimizer optimizer) {
    kept.add(Objects.requireNonNull(optimizer, "optimizer"));
    try (TensorScope scope = new TensorScope()) {
      return new History(
          run(
              () ->
                  Capstan_FitTrain(
                      call.frame(), fit, call.pointer(optimizer.handle), call.status())));
    }
  }

  Map<String, Double> evaluate() {
    try (TensorScope scope = new TensorScope()) {
      List<Tensor> parts = run(() -> Capstan_FitEvaluate(call.frame(), fit, call.status()));
      return figures(parts.get(0), parts.get(1));
    }
  }

  List<Tensor> predict() {
    return run(() -> Capstan_FitPredict(call.frame(), fit, call.status()));
  }

  private List<Tensor> run(LongSupplier loop) {
    long results;
    layersScope = new TensorScope();
    try (call) {
      String arguments = options.arguments.text();
      long made = call.check(Capstan_NewFit(call.pointer(model.handle), arguments, call.status()));
      fit = call.temporary(Handle.of("fit", made, NativeMethods::Capstan_DeleteFit));
      setData(data, false);
      if (options.validation != null) {
        setData(options.validation, true);
      }
      objectives.forEach(this::add);
      setWatchesAndFiles();
      setListeners();
      results = call.check(loop.getAsLong());
    } finally {
      layersScope.close();
      Reference.reachabilityFence(this);
    }
    List<Tensor> tensors = Results.tensors(results);
    model.settle();
    return tensors;
  }

  private void setData(FitData given, boolean isValidation) {
    kept.add(given);
    if (given.dataset != null) {
      Capstan_FitSetDataset(fit, isValidation, call.pointer(given.dataset.handle), call.status());
    } else {
      long[] x = call.values(given.inputs);
      long[] y = call.values(given.labels);
      long[] weights = call.values(given.weights);
      Capstan_FitSetTensors(
          fit, isValidation, x, x.length, y, y.length, weights, weights.length, call.status());
    }
    call.check();
  }

  private void add(Objective objective) {
    kept.add(objective.metrics);
    long[] metrics = NativeCall.map(objective.metrics, metric -> call.pointer(metric.handle));
    Capstan_FitAddObjective(
        fit,
        objective.name,
        call.pointer(objective.loss.handle),
        objective.weight,
        metrics,
        metrics.length,
        objective.classWeights,
        objective.classWeights.length,
        call.status());
    call.check();
  }

  private void setWatchesAndFiles() {
    EarlyStopping stopping = options.earlyStopping;
    if (stopping != null) {
      Capstan_FitSetEarlyStopping(fit, stopping.monitor, stopping.arguments.text(), call.status());
      call.check();
    }
    Plateau plateau = options.plateau;
    if (plateau != null) {
      Capstan_FitSetPlateau(fit, plateau.monitor, plateau.arguments.text(), call.status());
      call.check();
    }
    Checkpoints saved = options.checkpoints;
    if (saved != null) {
      String folder = NativeCall.path(saved.directory);
      Capstan_FitSetCheckpoints(fit, folder, saved.monitor, saved.arguments.text(), call.status());
      call.check();
    }
    TensorBoard board = options.tensorBoard;
    if (board != null) {
      String folder = NativeCall.path(board.directory);
      Capstan_FitSetTensorBoard(fit, folder, board.arguments.text(), call.status());
      call.check();
    }
    String resumed = options.resumeFrom == null ? null : NativeCall.path(options.resumeFrom);
    Capstan_FitSetResumption(fit, resumed, options.allowChanges, call.status());
    call.check();
  }

  private void setListeners() {
    for (FitCallback callback : options.callbacks) {
      Capstan_FitAddCallback(
          fit,
          answering(report -> Tensor.scalar(tell(callback, new FitContext(report)))),
          hearsSteps(callback),
          answering(none -> Tensor.scalar(callback.saveState())),
          hearing(state -> callback.restoreState(state.get(0).toStrings()[0])),
          call.status());
      call.check();
    }
    Progress progress = options.progress;
    if (progress instanceof Printer printer) {
      long write = hearing(text -> printer.write(text.get(0).toStrings()[0]));
      Capstan_FitSetConsole(fit, write, printer.columns(), call.status());
    } else if (progress != null) {
      long hear = hearing(report -> progress.report(new FitProgress(report)));
      Capstan_FitSetProgress(fit, hear, call.status());
    }
    call.check();
    long cleanup = call.temporary(Invocation.callbackInCallersScope(none -> renewLayersScope()));
    Capstan_FitSetCleanup(fit, cleanup, call.status());
    call.check();
  }

  private List<Tensor> renewLayersScope() {
    layersScope.close();
    layersScope = new TensorScope();
    return List.of();
  }

  private long answering(Function<List<Tensor>, Tensor> body) {
    return call.temporary(Invocation.callback(inputs -> List.of(body.apply(inputs))));
  }

  private long hearing(Consumer<List<Tensor>> body) {
    return call.temporary(
        Invocation.callback(
            inputs -> {
              body.accept(inputs);
              return List.of();
            }));
  }

  /** Returns whether it asked to stop. */
  private static boolean tell(FitCallback callback, FitContext context) {
    switch (context.stage()) {
      case BEGIN -> callback.onBegin(context);
      case EPOCH_BEGIN -> callback.onEpochBegin(context);
      case TRAINING -> callback.onStepEnd(context);
      case EPOCH_END -> callback.onEpochEnd(context);
      default -> callback.onEnd(context);
    }
    return context.stops;
  }

  private static boolean hearsSteps(FitCallback callback) {
    try {
      return callback.getClass().getMethod("onStepEnd", FitContext.class).getDeclaringClass()
          != FitCallback.class;
    } catch (NoSuchMethodException renamedByShrinker) {
      return true;
    }
  }
}
