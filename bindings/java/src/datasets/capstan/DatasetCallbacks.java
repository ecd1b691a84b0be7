package capstan;

import static capstan.interop.NativeMethods.Capstan_InvocationAttach;
import static capstan.interop.NativeMethods.Capstan_RunJob;

import java.lang.ref.WeakReference;
import java.util.Iterator;
import java.util.List;
import java.util.Objects;
import java.util.Spliterators;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicReference;
import java.util.function.BiFunction;
import java.util.function.Function;
import java.util.stream.Stream;
import java.util.stream.StreamSupport;

/** The Java code that a dataset's passes call. See capstan/dataset.h. */
final class DatasetCallbacks {
  private static final String READ_ONCE =
      "the dataset's source can be read only once, and an earlier pass has done so. Use"
          + " Dataset.fromStreams with a function that opens it anew, or cache the dataset";

  private DatasetCallbacks() {}

  interface Body {
    List<? extends Operand> run(Invocation invocation, List<Tensor> inputs) throws Throwable;
  }

  /** A callback for this call to pass on, whose body a {@link DatasetHandle} keeps alive. */
  static long weak(NativeCall call, Body body) {
    WeakReference<Body> reference = new WeakReference<>(body);
    return call.temporary(guarded((invocation, inputs) -> reference.get().run(invocation, inputs)));
  }

  static long threadStarter(NativeCall call) {
    return call.temporary(
        Invocation.callback(
            inputs -> {
              long ticket = inputs.get(0).toLong();
              Thread thread = new Thread(() -> Capstan_RunJob(ticket), "capstan-data");
              thread.setDaemon(true);
              thread.start();
              return List.of();
            }));
  }

  static <T> Dataset.Source<T> sourceOf(Stream<? extends T> items) {
    Objects.requireNonNull(items, "the stream is null");
    AtomicBoolean isUsed = new AtomicBoolean();
    return () -> {
      if (isUsed.getAndSet(true)) {
        throw new IllegalStateException(READ_ONCE);
      }
      return items;
    };
  }

  static <T> Dataset.Source<T> sourceOf(Iterable<? extends T> items) {
    Objects.requireNonNull(items, "the items are null");
    AtomicReference<Object> lastUsed = new AtomicReference<>();
    return () -> {
      Iterator<? extends T> iterator = items.iterator();
      // Every empty collection may have the same iterator.
      if (iterator.hasNext() && lastUsed.getAndSet(iterator) == iterator) {
        throw new IllegalStateException(READ_ONCE);
      }
      Stream<T> stream =
          StreamSupport.stream(Spliterators.spliteratorUnknownSize(iterator, 0), false);
      return iterator instanceof DatasetPass pass ? stream.onClose(pass::close) : stream;
    };
  }

  static <T> Body opening(
      Dataset.Source<T> source, Function<T, ? extends List<? extends Operand>> convert) {
    Objects.requireNonNull(source, "the source is null");
    Objects.requireNonNull(convert, "the function is null");
    return (opening, none) -> {
      Stream<? extends T> stream = source.open();
      Iterator<? extends T> items = stream.iterator();
      Body next =
          (call, inputs) -> items.hasNext() ? notEmpty(convert.apply(items.next())) : List.of();
      attach(opening, guarded(next));
      attach(
          opening,
          Invocation.callback(
              inputs -> {
                stream.close();
                return List.of();
              }));
      return List.of();
    };
  }

  static <R> Function<List<Tensor>, R> ofPair(BiFunction<Tensor, Tensor, R> function) {
    Objects.requireNonNull(function, "the function is null");
    return element -> {
      if (element.size() != 2) {
        throw new IllegalStateException("the element has " + element.size() + " components, not 2");
      }
      return function.apply(element.get(0), element.get(1));
    };
  }

  /** What it throws, on any thread, is thrown again to whoever asks for the element. */
  private static Handle guarded(Body body) {
    return Invocation.callback(
        (invocation, inputs) -> {
          try {
            return Objects.requireNonNull(body.run(invocation, inputs), "a function returned null");
          } catch (Throwable thrown) {
            attach(invocation, Invocation.callback(none -> rethrow(thrown)));
            return rethrow(thrown);
          }
        });
  }

  private static List<Operand> rethrow(Throwable thrown) {
    Results.<RuntimeException>rethrow(thrown);
    return List.of();
  }

  private static void attach(Invocation invocation, Handle callback) {
    try (NativeCall call = new NativeCall()) {
      Capstan_InvocationAttach(invocation.pointer(), call.temporary(callback));
    }
  }

  /** The library would take an empty one for the end. */
  private static List<? extends Operand> notEmpty(List<? extends Operand> element) {
    if (element.isEmpty()) {
      throw new IllegalStateException("an element has no tensors");
    }
    return element;
  }
}
