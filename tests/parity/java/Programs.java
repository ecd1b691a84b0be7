import capstan.CapstanException;
import capstan.Operand;
import capstan.RandomTensors;
import capstan.Subscript;
import capstan.Tensor;
import capstan.TensorScope;
import java.io.PrintStream;
import java.lang.reflect.Method;
import java.lang.reflect.Modifier;
import java.nio.charset.StandardCharsets;
import java.nio.file.Path;
import java.util.List;

/** Runs the programs of its subclasses, and prints what they report for run_both.py. */
abstract class Programs {
  private static final List<Class<?>> PROGRAMS =
      List.of(
          TensorPrograms.class,
          GradientPrograms.class,
          TrainingPrograms.class,
          FitPrograms.class,
          DebuggingPrograms.class);
  private static final int LARGEST_SHOWN_WHOLE = 100;
  private static final PrintStream OUT = new PrintStream(System.out, true, StandardCharsets.UTF_8);

  public static void main(String[] args) throws ReflectiveOperationException {
    for (Class<?> type : PROGRAMS) {
      for (Method program : type.getDeclaredMethods()) {
        if (Modifier.isPublic(program.getModifiers())
            && program.getName().startsWith("load") == args[0].equals("load")) {
          run(program, Path.of(args[1]));
        }
      }
    }
  }

  private static void run(Method program, Path directory) throws ReflectiveOperationException {
    OUT.println("\f" + program.getName());
    RandomTensors.setSeed(1);
    try (var scope = new TensorScope()) {
      Object[] arguments = program.getParameterCount() == 0 ? null : new Object[] {directory};
      program.invoke(null, arguments);
    }
  }

  /** Reports each value, or each item of a list. Tensors are shown to the last bit. */
  static void show(Object... values) {
    for (Object value : values) {
      if (value instanceof Operand large && large.elementCount() > LARGEST_SHOWN_WHOLE) {
        Tensor flat = large.reshape(-1);
        show(large.shape(), flat.get(Subscript.until(LARGEST_SHOWN_WHOLE)));
        show(flat.get(Subscript.from(LARGEST_SHOWN_WHOLE)));
      } else if (value instanceof Iterable<?> items) {
        items.forEach(item -> show(new Object[] {item}));
      } else {
        OUT.println(value);
      }
    }
  }

  /** Reports the error of each call, which must fail. */
  static void refuse(Runnable... calls) {
    for (int i = 0; i < calls.length; i++) {
      try {
        calls[i].run();
        throw new AssertionError("call " + i + " worked");
      } catch (CapstanException error) {
        OUT.println(error.code().name().replace("_", "") + ": " + error.getMessage());
      } catch (IllegalArgumentException | IndexOutOfBoundsException error) {
        OUT.println("bad argument: " + error.getMessage());
      } catch (IllegalStateException error) {
        OUT.println("bad state: " + error.getMessage());
      }
    }
  }
}
