import capstan.Accuracy;
import capstan.Adam;
import capstan.Checkpoints;
import capstan.Dense;
import capstan.Dropout;
import capstan.EarlyStopping;
import capstan.FitOptions;
import capstan.Plateau;
import capstan.RandomTensors;
import capstan.Sequential;
import capstan.SparseCategoricalCrossEntropy;
import capstan.Tensor;
import java.nio.file.Path;

final class FitPrograms extends Programs {
  public static void saveFit(Path directory) {
    fit(new FitOptions().epochs(2).checkpoints(new Checkpoints(directory.resolve("fit"))));
    show(fit(new FitOptions().epochs(4)));
  }

  public static void loadFit(Path directory) {
    show(fit(new FitOptions().epochs(4).resumeFrom(directory.resolve("fit"))));
  }

  private static Tensor fit(FitOptions options) {
    RandomTensors.setSeed(1);
    Tensor x = RandomTensors.normal(50, 3);
    options.validationSplit(0.2).metrics(new Accuracy());
    options.earlyStopping(new EarlyStopping()).plateau(new Plateau());
    try (var model = new Sequential(new Dropout(0.2), new Dense(3));
        var optimizer = new Adam(0.1)) {
      var loss = new SparseCategoricalCrossEntropy();
      return Tensor.of(model.fit(x, x.argMax(1), optimizer, loss, options).get("val_loss"));
    }
  }
}
