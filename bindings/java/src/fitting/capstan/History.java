package capstan;

import static capstan.interop.NativeMethods.Capstan_HistorySvg;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import java.util.NoSuchElementException;
import java.util.OptionalInt;

/** The figures of each epoch of a fit, those before a resumption included. It holds no tensors. */
public final class History {
  private final List<String> names;
  private final double[] values;
  private final int epochs;
  private final int bestEpoch;
  private final boolean stoppedEarly;

  History(List<Tensor> parts) {
    names = List.of(parts.get(0).toStrings());
    values = parts.get(1).toDoubleArray();
    epochs = (int) parts.get(1).shape().get(1);
    bestEpoch = parts.get(2).toInt();
    stoppedEarly = parts.get(3).toBoolean();
  }

  /** Those of the figures, such as {@code loss}, {@code val_accuracy} and {@code learning_rate}. */
  public List<String> names() {
    return names;
  }

  /** How many epochs were trained. */
  public int epochs() {
    return epochs;
  }

  /** The epoch, counted from 1, that early stopping or else the checkpoints found best. */
  public OptionalInt bestEpoch() {
    return bestEpoch > 0 ? OptionalInt.of(bestEpoch) : OptionalInt.empty();
  }

  /** Whether early stopping or a callback ended the run. */
  public boolean stoppedEarly() {
    return stoppedEarly;
  }

  /** A figure's value in each epoch. */
  public double[] get(String name) {
    int index = names.indexOf(name);
    if (index < 0) {
      throw new NoSuchElementException("there is no figure '" + name + "'; there are " + names);
    }
    return Arrays.copyOfRange(values, index * epochs, (index + 1) * epochs);
  }

  /** A figure's value in the last epoch. */
  public double last(String name) {
    return get(name)[epochs - 1];
  }

  /** Draws the curves, with a chart for each figure and its validation. */
  public String toSvg() {
    try (NativeCall call = new NativeCall()) {
      return Results.text(
          call.check(Capstan_HistorySvg(call.names(names), values, values.length, call.status())));
    }
  }

  /** Writes {@link #toSvg} to a file. */
  public void saveSvg(Path path) {
    try {
      Files.writeString(path, toSvg());
    } catch (IOException error) {
      throw new UncheckedIOException(error);
    }
  }
}
