import capstan.CapstanRuntime;
import capstan.Dense;
import capstan.GradientTape;
import capstan.Sequential;
import capstan.Tensor;
import capstan.TensorScope;
import capstan.TracedFunction;
import capstan.Variable;
import java.util.ArrayList;
import java.util.List;
import java.util.function.LongSupplier;

/** Uses what a host is likeliest to break: callbacks, and objects that are never closed. */
public final class App implements LongSupplier {
  private static final List<Object> FORGOTTEN = new ArrayList<>();

  /** Runs once. */
  public static void main(String[] args) {
    new App().getAsLong();
    System.out.println("the app ran");
  }

  /** Returns the bytes of the whole process's tensors, of which it leaves 4 MiB. */
  @Override
  public long getAsLong() {
    List<String> messages = new ArrayList<>();
    CapstanRuntime.setLogCallback((level, message) -> messages.add(message));
    var weight = new Variable(Tensor.scalar(2f));
    var model = new Sequential(new Dense(2));
    var function = TracedFunction.of(x -> x.mul(weight));
    FORGOTTEN.addAll(List.of(weight, model, function, Tensor.of(new float[1 << 20])));
    try (var scope = new TensorScope();
        var tape = new GradientTape()) {
      model.call(Tensor.ones(1, 3));
      Tensor gradient = tape.gradient(function.call(Tensor.scalar(3f)), weight);
      if (gradient.toFloat() != 3 || messages.isEmpty()) {
        throw new AssertionError("the gradient is " + gradient + ", and the log " + messages);
      }
    }
    return CapstanRuntime.liveBytes();
  }
}
