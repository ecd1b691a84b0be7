import capstan.BatchNormalization;
import capstan.DataType;
import capstan.Dense;
import capstan.NanCheck;
import capstan.Sequential;
import capstan.Tensor;
import capstan.TensorSpec;
import capstan.TracedFunction;

final class DebuggingPrograms extends Programs {
  public static void summariesAndPlaces() {
    try (var model = new Sequential(new Dense(3), new BatchNormalization());
        var traced = TracedFunction.of((Tensor x) -> model.call(x).sub(1f).log());
        var check = NanCheck.use()) {
      show(model.summary(TensorSpec.of(DataType.FLOAT32, -1, 2)));
      refuse(
          () -> model.call(Tensor.zeros(1, 5)),
          () -> traced.call(Tensor.zeros(1, 5)),
          () -> traced.call(Tensor.zeros(1, 2)));
    }
  }
}
