package capstan;

import java.nio.file.Path;
import java.util.Objects;

/** Writes each epoch's figures for TensorBoard, under their names in the history. */
public final class TensorBoard {
  final NamedArguments arguments = new NamedArguments();
  final Path directory;

  /** In the directory of the run's event files. */
  public TensorBoard(Path directory) {
    this.directory = Objects.requireNonNull(directory, "directory");
  }

  /** How often the running figures are written too, under {@code step/}. 0 is never. */
  public TensorBoard everySteps(long steps) {
    return arguments.put(this, "every_steps", steps);
  }

  /** Whether each trainable variable's histogram is written too. */
  public TensorBoard histograms(boolean write) {
    return arguments.put(this, "histograms", write);
  }
}
