package capstan;

import static capstan.interop.NativeMethods.Capstan_LatestFitCheckpoint;

import java.nio.file.Path;
import java.util.Objects;
import java.util.Optional;

/**
 * Saves a fit after each epoch, and its best model. A fit that finds them goes on from the last.
 * Without a monitor of its own, the best is that of early stopping.
 */
public final class Checkpoints {
  final NamedArguments arguments = new NamedArguments();
  final Path directory;
  String monitor;

  /** In a directory for this run alone. */
  public Checkpoints(Path directory) {
    this.directory = Objects.requireNonNull(directory, "directory");
  }

  /** The figure. By default it is {@code val_loss}, or with no validation {@code loss}. */
  public Checkpoints monitor(String figure) {
    monitor = figure;
    return this;
  }

  /** Which way is better. Only a metric of your own needs it. */
  public Checkpoints higherIsBetter(boolean higher) {
    return arguments.put(this, "higher_is_better", higher ? 1 : 0);
  }

  /** How many are kept, besides the best; 3 by default. */
  public Checkpoints keep(int count) {
    return arguments.put(this, "keep", count);
  }

  /** How often it also saves within an epoch. 0, the default, is never. */
  public Checkpoints everySteps(long steps) {
    return arguments.put(this, "every_steps", steps);
  }

  /** Whether earlier ones are resumed from, as by default. If not, they are replaced. */
  public Checkpoints resume(boolean resume) {
    return arguments.put(this, "resume", resume);
  }

  /** The prefix of the best. A {@link Checkpoint} restores a layer named {@code model} from it. */
  public Path best() {
    return directory.resolve("best");
  }

  /** The prefix of the newest whole one. It has a {@code model} and an {@code optimizer}. */
  public Optional<Path> findLatest() {
    String folder = NativeCall.path(directory);
    String prefix =
        Results.text(NativeCall.get(status -> Capstan_LatestFitCheckpoint(folder, status)));
    return prefix.isEmpty() ? Optional.empty() : Optional.of(Path.of(prefix));
  }
}
