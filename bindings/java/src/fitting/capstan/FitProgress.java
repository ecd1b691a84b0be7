package capstan;

import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.OptionalLong;

/** How far fit, evaluate or predict has come. It holds no tensors, and may be kept. */
public class FitProgress {
  private final double[] numbers;
  private final Map<String, Double> figures;
  private final String line;

  FitProgress(List<Tensor> report) {
    numbers = report.get(0).toDoubleArray();
    figures = NativeFit.figures(report.get(1), report.get(2));
    line = report.get(3).toStrings()[0];
  }

  /** What it is doing. */
  public final FitStage stage() {
    return FitStage.values()[(int) numbers[0]];
  }

  /** The epoch, counted from 1. It is 0 outside a fit. */
  public final int epoch() {
    return (int) numbers[1];
  }

  /** How many epochs were asked for. */
  public final int epochs() {
    return (int) numbers[2];
  }

  /** The steps that this epoch or pass has taken. */
  public final long step() {
    return (long) numbers[3];
  }

  /** The steps that it has in all, if that is known. */
  public final OptionalLong steps() {
    return numbers[4] >= 0 ? OptionalLong.of((long) numbers[4]) : OptionalLong.empty();
  }

  /** Of all ranks together. It is NaN before the first step. */
  public final double examplesPerSecond() {
    return numbers[5];
  }

  /** How long this epoch or pass has taken. */
  public final Duration elapsed() {
    return duration(numbers[6]);
  }

  /** An estimate of the time that the whole call has left, if there is one. */
  public final Optional<Duration> remaining() {
    return Double.isNaN(numbers[7]) ? Optional.empty() : Optional.of(duration(numbers[7]));
  }

  /** The loss and the metrics: within an epoch, of this rank's examples so far. */
  public final Map<String, Double> figures() {
    return figures;
  }

  /** All of it as one line. */
  @Override
  public final String toString() {
    return line;
  }

  private static Duration duration(double seconds) {
    return Duration.ofNanos((long) (seconds * 1e9));
  }
}
